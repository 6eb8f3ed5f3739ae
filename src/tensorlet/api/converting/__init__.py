"""Turns a loaded model into another kind of file."""
