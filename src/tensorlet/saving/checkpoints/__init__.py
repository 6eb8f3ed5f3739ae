"""Object-based checkpoints."""
