"""Devices, and how ops and functions are placed on them."""
