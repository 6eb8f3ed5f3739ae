"""Dtypes, shapes, errors, tensors, the op registry and the dispatch point."""
