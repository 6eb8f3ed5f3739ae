"""Rewrites that turn a part of a TensorFlow 1 graph into a function. See `pipeline`."""
