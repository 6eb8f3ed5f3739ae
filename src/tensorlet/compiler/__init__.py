"""From kernels traced on symbolic arrays to machine code."""
