"""Strings, parsing, tables, sparse and ragged tensors."""
