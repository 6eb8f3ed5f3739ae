"""The coordination service: task states, barriers and a key-value store."""
