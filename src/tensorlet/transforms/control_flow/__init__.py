"""Conditionals and loops in graphs, and what is built on them."""
