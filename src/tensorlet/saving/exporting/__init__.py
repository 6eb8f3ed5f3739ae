"""From objects and functions to a SavedModel."""
