"""What the host kernels for strings, tables, sparse and ragged tensors share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from tensorlet.core.arrays import Array
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.facts import Fact
from tensorlet.core.shapes import Shape
from tensorlet.ops.shortcuts import shortcut

VECTOR = (None,)
_RANK_NAMES = ("a scalar", "a vector", "a matrix")


def first_shape(first: Fact, *others: Any) -> Shape:
    """The shape rule of an op that works on each element of its first input."""
    return first.shape


def check_rank(array: Array, rank: int, name: str) -> None:
    if array.ndim != rank:
        raise InvalidArgumentError(f"{name} must be {_RANK_NAMES[rank]}, but has shape {list(array.shape)}")


def scalar(array: Array, name: str) -> Any:
    check_rank(array, 0, name)
    return array.item()


def items(array: Array) -> list[Any]:
    return array.ravel().tolist()


def strings(values: Iterable[bytes]) -> Array:
    return np.fromiter(values, object)


def each(function: Callable[[Any], Any], array: Array, storage: Any = object) -> Array:
    return np.fromiter(map(function, array.ravel().tolist()), storage, array.size).reshape(array.shape)


@shortcut("joining.joined_rows", each=5e-8)
def joined_rows(rows: Array, separator: bytes) -> Array:
    return strings(map(separator.join, rows.tolist()))


@shortcut("joining.joined_columns", each=1e-7)
def joined_columns(first: Array, others: Sequence[Array], separator: bytes) -> Array:
    """Joins the elements of vectors, place by place."""
    return strings(map(separator.join, zip(first.tolist(), *[column.tolist() for column in others])))


@shortcut("numerals.plain_numerals", each=2e-7, least=32)
def plain_numerals(values: Array, decimals: int) -> Array:
    """Integers, or floats with this many decimals."""
    if values.dtype.kind in "iu":
        return each(b"%d".__mod__, values)
    return each((b"%%.%df" % decimals).__mod__, values.astype(float))


def encoded(attribute: str) -> bytes:
    """The bytes that a string attribute holds."""
    return attribute.encode("utf-8", "surrogateescape")


def shown(value: bytes) -> str:
    """A string from the data, as a message quotes it."""
    return repr(value[:100].decode("utf-8", "replace"))


def blank(shape: Sequence[int], storage: Any) -> Array:
    """Zeros, or empty strings."""
    return np.full(shape, b"", object) if np.dtype(storage).hasobject else np.zeros(shape, storage)


def lengths_of(rows: Sequence[Any]) -> Array:
    return np.fromiter(map(len, rows), np.int64, len(rows))


def splits_of(lengths: Any) -> Array:
    """Where rows of these lengths start, and where the last one ends."""
    splits = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, out=splits[1:], dtype=np.int64)
    return splits


def row_ids(lengths: Array) -> Array:
    return np.arange(len(lengths)).repeat(lengths)


def ranges(starts: Any, lengths: Array) -> Array:
    """A run of consecutive integers for each start and length, end to end."""
    shifts = (starts + lengths - lengths.cumsum()).repeat(lengths)
    return shifts + np.arange(len(shifts))


@shortcut("cutting.left_aligned", each=5e-8)
def left_aligned(lengths: Array) -> tuple[Array, Array]:
    """The indices and shape of the sparse matrix whose rows start with this many values each."""
    rows, longest = row_ids(lengths), np.maximum.reduce(lengths, initial=0)
    indices = np.zeros((len(rows), 2), np.int64)
    indices[:, 0] = rows
    if longest > 1:
        indices[:, 1] = ranges(0, lengths)
    return indices, np.array([len(lengths), longest])


def row_lengths(splits: Array, count: int, name: str = "The row splits") -> Array:
    """The lengths of the rows that cut up `count` values."""
    check_rank(splits, 1, name)
    lengths = splits[1:] - splits[:-1]
    if not splits.size or splits[0] != 0 or splits[-1] != count or lengths.min(initial=0) < 0:
        raise InvalidArgumentError(f"{name} must be sorted, start at 0 and end at {count}, but are {splits}")
    return lengths


def all_below(values: Array, limit: int) -> bool:
    """Whether `0 <= values < limit`. On small arrays, `argmax` costs a fraction of what `max` does."""
    return not values.size or (values.item(values.argmin()) >= 0 and values.item(values.argmax()) < limit)


def coordinates_of(positions: Array, sizes: Sequence[int]) -> Array:
    """A row of coordinates for each position in a flattened tensor."""
    if len(sizes) == 1:
        return positions[:, None]
    found = np.zeros((len(positions), len(sizes)), np.int64)
    axes = [axis for axis, size in enumerate(sizes) if size > 1]
    for axis in axes[:0:-1]:
        outer = positions // sizes[axis]
        found[:, axis], positions = positions - outer * sizes[axis], outer
    if axes:
        found[:, axes[0]] = positions
    return found


def check_range(values: Array, limit: Any, name: str) -> None:
    """Checks that `0 <= values < limit`, where the limit is one number or one for each column."""
    bad = (values < 0) | (values >= limit)
    if np.count_nonzero(bad):
        place = int(np.nonzero(bad)[0][0])
        raise InvalidArgumentError(
            f"{name}[{place}] = {values[place].tolist()} is out of bounds: "
            f"need 0 <= index < {np.asarray(limit).tolist()}"
        )
