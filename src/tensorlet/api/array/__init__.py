"""The public functions that measure, make, rearrange, select from and search tensors."""
