"""Decides which callables are converted."""

from __future__ import annotations

from typing import Any


def converted(function: Any) -> Any:
    return function
