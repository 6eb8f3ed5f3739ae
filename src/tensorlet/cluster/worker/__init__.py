"""Runs what remote clients ask for."""
