"""The compiled kernels. Each module chooses tiles for a step, and emits the code that runs it."""
