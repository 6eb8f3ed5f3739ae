"""Filesystems by URI scheme."""
