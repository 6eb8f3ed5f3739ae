"""Ops on the components of ragged tensors."""
