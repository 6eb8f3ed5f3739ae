"""Prepared weights. Programs for other shapes share them for as long as the variables keep their values."""

from __future__ import annotations

import math
import mmap
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tensorlet.compiler.recipes import Recipe, evaluate
from tensorlet.core import errors
from tensorlet.core.arrays import aligned_empty
from tensorlet.core.resources import VariableState

_HUGE_PAGE = 2 << 20
_prepared: weakref.WeakValueDictionary[Any, Weight] = weakref.WeakValueDictionary()


def allocate(size: int) -> Any:
    """Uninitialised bytes. Huge pages save TLB misses and page faults, and spread evenly over the caches."""
    if size < _HUGE_PAGE // 8:
        return aligned_empty((size,), np.uint8)
    try:
        region = mmap.mmap(-1, size + -size % _HUGE_PAGE + _HUGE_PAGE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    except (OSError, OverflowError):
        raise MemoryError(f"Cannot allocate {size} bytes") from None
    with suppress(AttributeError, OSError):
        region.madvise(mmap.MADV_HUGEPAGE)
    whole = np.frombuffer(region, np.uint8)
    start = -whole.ctypes.data % _HUGE_PAGE
    return whole[start : start + size]


class Weight:
    __slots__ = ("__weakref__", "address", "array", "recipe")

    def __init__(self, array: Any, recipe: Recipe) -> None:
        # The recipe keeps alive the constants that this weight is found by.
        self.array, self.address, self.recipe = array, array.ctypes.data, recipe


def _identity(recipe: Recipe, versions: Sequence[int]) -> Any:
    def leaf(item: Any) -> Any:
        if item.op == "variable":
            return versions[item.params[0]]
        return item.params.tobytes() if item.params.size <= 4096 else id(item.params)

    return tuple(item if item.arguments else item._replace(params=leaf(item)) for item in recipe)


def _size(recipe: Recipe) -> int:
    size = math.prod(recipe[-1].shape) * np.dtype(recipe[-1].dtype).itemsize
    return size + -size % 64


def prepare(
    recipes: Sequence[Recipe], states: Sequence[VariableState], versions: Sequence[int]
) -> list[Weight]:
    keys = [_identity(recipe, versions) for recipe in recipes]
    found = {key: weight for key in keys if (weight := _prepared.get(key))}
    missing = {key: recipe for key, recipe in zip(keys, recipes) if key not in found}
    # A large variable or constant that is used as it is, such as an embedding table, is not copied.
    as_is = {key for key, recipe in missing.items() if len(recipe) == 1 and _size(recipe) > 1 << 16}
    slab, start = allocate(sum(_size(recipe) for key, recipe in missing.items() if key not in as_is)), 0
    for key, recipe in missing.items():
        last = recipe[-1]
        if any(item.op == "variable" and states[item.params[0]].value_shape != item.shape for item in recipe):
            raise errors.AbortedError("Another thread changed the shape of a variable as a call began.")
        if key in as_is:
            array = np.require(
                states[last.params[0]].read() if last.op == "variable" else last.params, requirements="CA"
            )
        else:
            array = np.ndarray(last.shape, last.dtype, slab, start)
            array[...] = evaluate(recipe, states)
            start += _size(recipe)
            for item in recipe:
                if item.op == "variable" and _size((item,)) > 1 << 14:
                    states[item.params[0]].release()
        found[key] = _prepared[key] = Weight(array, recipe)
    return [found[key] for key in keys]
