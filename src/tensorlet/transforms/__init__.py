"""Gradients, tracing and control flow."""
