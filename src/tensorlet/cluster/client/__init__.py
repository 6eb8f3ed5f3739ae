"""Devices in other processes."""
