"""From a SavedModel to objects and functions."""
