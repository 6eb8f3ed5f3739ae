"""Frees dropped models in time.

A graph's nodes refer to each other, so only the cycle collector frees a model. That counts objects and not
bytes, and would let hundreds of dropped models keep their weights.
"""

from __future__ import annotations

import gc

_BYTES_BETWEEN_COLLECTIONS = 64 << 20
_taken = 0


def note(size: int) -> None:
    """Counts memory that a model will hold."""
    global _taken
    _taken += size


def collect_if_due() -> None:
    """For the start of a load. The first one of a process never waits."""
    global _taken
    if _taken >= _BYTES_BETWEEN_COLLECTIONS and gc.isenabled():
        _taken = 0
        gc.collect()
