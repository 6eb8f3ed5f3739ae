"""Handles in both forms: a resource, or the pair of strings that older ops pass."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np

from tensorlet.core import errors
from tensorlet.core.arrays import Array, box

_Resource = TypeVar("_Resource")


class _Name(bytes):
    """A name that leads to its resource, which so lives exactly as long as a handle does."""

    resource: Any


def handle_of(resource: Any, as_strings: bool, container: str = "", name: str = "") -> Array:
    if not as_strings:
        return box(resource)
    handle = np.empty(2, object)
    handle[0], handle[1] = container.encode(errors="replace"), _Name(name.encode(errors="replace"))
    handle[1].resource = resource
    return handle


def behind(handle: Any, kind: type[_Resource]) -> _Resource:
    if isinstance(handle, np.ndarray) and handle.shape == (2,):
        handle = getattr(handle[1], "resource", None)
    if not isinstance(handle, kind):
        raise errors.InvalidArgumentError(f"The handle is not that of a {kind.__name__}")
    return handle
