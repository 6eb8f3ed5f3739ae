"""The immutable objects that variant tensors hold: lists of arrays, and optional tuples of arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tensorlet.core import dtypes, errors, shapes
from tensorlet.core.arrays import Array
from tensorlet.core.dtypes import DType
from tensorlet.core.shapes import Shape

_BITS = 5
_WIDTH = 1 << _BITS
#: A list of `_WIDTH` nodes or items, or None if nothing beneath it is set.
_Node = Any


def zeros(shape: tuple[int, ...], dtype: DType) -> Array:
    if dtype is dtypes.string:
        return np.full(shape, b"", object)
    return np.empty(shape, object) if dtype.numpy.hasobject else np.zeros(shape, dtype.numpy)


def _each(function: Callable[..., Any], *arrays: Array) -> Array:
    return np.frompyfunc(function, len(arrays), 1)(*arrays, out=np.empty(arrays[0].shape, object))


def _zeros_like(array: Array) -> Array:
    if not array.dtype.hasobject:
        return np.zeros_like(array)
    return _each(lambda item: b"" if isinstance(item, bytes) else item and item.zeros_like(), array)


def _add(first: Array, second: Array) -> Array:
    if first.shape != second.shape:
        raise errors.InvalidArgumentError(
            f"Cannot add items of shapes {list(first.shape)} and {list(second.shape)}"
        )
    if not first.dtype.hasobject:
        total = first + second
        return np.asarray(total) if isinstance(total, np.generic) else total
    return _each(lambda a, b: a + b if a is not None and b is not None else a or b, first, second)


def _replaced(node: _Node, shift: int, index: int, item: Array) -> _Node:
    children = [None] * _WIDTH if node is None else node.copy()
    slot = index >> shift & (_WIDTH - 1)
    children[slot] = _replaced(children[slot], shift - _BITS, index, item) if shift else item
    return children


def _summed(first: _Node, second: _Node, shift: int) -> _Node:
    if first is None or second is None:
        return second if first is None else first
    if shift < 0:
        return _add(first, second)
    return [a if b is None else _summed(a, b, shift - _BITS) for a, b in zip(first, second)]


def _shift_for(size: int) -> int:
    return max((size - 1).bit_length() - 1, 0) // _BITS * _BITS


class TensorList:
    """A list of arrays, with None for an item that was never set and reads as zeros.

    The items are the leaves of a tree that versions share, so a change copies one short path.
    """

    __slots__ = ("_root", "_shift", "dtype", "max_size", "shape", "size")

    def __init__(self, dtype: DType, shape: Shape, items: Iterable[Array] = (), max_size: int = -1) -> None:
        level = list(items)
        #: `shape` describes each item.
        self.dtype, self.shape, self.max_size, self.size = dtype, shape, max_size, len(level)
        self._shift = _shift_for(self.size)
        for _ in range(0, self._shift + 1, _BITS):
            level += [None] * (-len(level) % _WIDTH)
            level = [level[start : start + _WIDTH] for start in range(0, len(level), _WIDTH)]
        self._root: _Node = level[0] if level else None

    def _version(self, root: _Node, size: int) -> TensorList:
        """This list with another tree and size. Items beyond the size must be unset."""
        other = object.__new__(TensorList)
        other.dtype, other.shape, other.max_size, other.size = self.dtype, self.shape, self.max_size, size
        shift = self._shift
        wanted = shift if size == self.size else _shift_for(size)
        while shift != wanted:
            if root is not None:
                root = root[0] if shift > wanted else [root] + [None] * (_WIDTH - 1)
            shift += _BITS if shift < wanted else -_BITS
        other._root, other._shift = root, shift
        return other

    @property
    def items(self) -> list[Array]:
        level, blank = [self._root], [None] * _WIDTH
        for shift in range(self._shift, -1, -_BITS):
            level = [child for node in level for child in node or blank][: ((self.size - 1) >> shift) + 1]
        return level

    def get(self, index: int) -> Array:
        """The item at an index that is in range, or None."""
        node, shift = self._root, self._shift
        while shift >= 0 and node is not None:
            node = node[index >> shift & (_WIDTH - 1)]
            shift -= _BITS
        return node

    def set(self, index: int, item: Array) -> TensorList:
        """A list with one item replaced. It grows to hold the index."""
        base = self if index < self.size else self.resized(index + 1)
        return base._version(_replaced(base._root, base._shift, index, item), base.size)

    def resized(self, size: int) -> TensorList:
        if size >= self.size:
            return self._version(self._root, size)
        if size == self.size - 1:
            return self._version(_replaced(self._root, self._shift, size, None), size)
        return TensorList(self.dtype, self.shape, self.items[:size], self.max_size)

    def zeros_like(self) -> TensorList:
        if shapes.is_known(self.shape) and self.dtype is not dtypes.variant:
            return self._version(None, self.size)
        items = [None if item is None else _zeros_like(item) for item in self.items]
        return TensorList(self.dtype, self.shape, items, self.max_size)

    def __add__(self, other: TensorList) -> TensorList:
        """The sum, item by item. It takes time only for items that are set in both."""
        if not isinstance(other, TensorList) or (self.dtype, self.size) != (other.dtype, other.size):
            raise errors.InvalidArgumentError(f"Cannot add {self!r} and {other!r}")
        total = self._version(_summed(self._root, other._root, self._shift), self.size)
        total.shape = shapes.merge(self.shape, other.shape)
        return total

    def __repr__(self) -> str:
        return (
            f"<TensorList of {self.size} {self.dtype.name} items, shape {shapes.TensorShape.of(self.shape)}>"
        )


class Optional:
    """A tuple of arrays with their dtypes, or nothing."""

    __slots__ = ("dtypes", "values")

    def __init__(self, values: tuple[Array, ...] | None = None, dtypes: tuple[DType, ...] = ()) -> None:
        self.values, self.dtypes = values, dtypes

    def zeros_like(self) -> Optional:
        return self if self.values is None else Optional(tuple(map(_zeros_like, self.values)), self.dtypes)

    def __add__(self, other: Optional) -> Optional:
        if not isinstance(other, Optional) or self.dtypes != other.dtypes:
            raise errors.InvalidArgumentError("Cannot add optionals that hold different things")
        if self.values is None or other.values is None:
            return self
        return Optional(tuple(map(_add, self.values, other.values)), self.dtypes)
