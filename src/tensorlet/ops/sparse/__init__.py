"""Ops on the components of sparse tensors."""
