"""Ops on strings. Their kernels run on the host, over object arrays of bytes."""
