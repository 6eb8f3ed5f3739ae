"""Generates and compiles the library and its headers."""
