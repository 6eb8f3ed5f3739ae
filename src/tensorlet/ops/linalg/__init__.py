"""Ops on matrices and on batches of them."""
