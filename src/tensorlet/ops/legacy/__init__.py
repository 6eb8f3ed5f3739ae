"""Ops that only TensorFlow 1 graphs hold."""
