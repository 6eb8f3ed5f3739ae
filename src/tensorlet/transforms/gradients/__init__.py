"""Reverse and forward mode, over eager ops and graphs."""
