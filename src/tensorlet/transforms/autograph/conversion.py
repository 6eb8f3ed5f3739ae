"""Decides which callables are converted."""

from __future__ import annotations

from typing import Any


def converted(function: Any) -> Any:
    return function


def converted_if_enabled(function: Any) -> Any:
    return function
