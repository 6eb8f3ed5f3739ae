"""Op definitions, one family to a module."""
