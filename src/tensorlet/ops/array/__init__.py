"""Ops that measure, make, rearrange, select from and search tensors."""
