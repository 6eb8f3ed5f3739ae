"""Collective ops, and the transport that joins their members."""
