"""Ops that join strings and split them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import reduce
from itertools import chain, dropwhile, pairwise
from operator import not_
from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.arrays import Array
from tensorlet.core.definition import op
from tensorlet.core.errors import InvalidArgumentError, OutOfRangeError
from tensorlet.core.facts import Fact
from tensorlet.core.shapes import Shape
from tensorlet.ops import host_arrays as host
from tensorlet.ops.host_arrays import VECTOR, encoded, items, scalar, strings
from tensorlet.ops.shortcuts import shortcut


@op("StringJoin(inputs: N * string; separator: str = '') -> output: string", differentiable=False)
def join(inputs: list[Array], *, separator: str) -> Array:
    shape = next((part.shape for part in inputs if part.ndim), ())
    if any(part.shape not in ((), shape) for part in inputs):
        raise InvalidArgumentError("The inputs must be scalars or have one shape")
    columns = [part.ravel() if part.ndim else part.repeat(math.prod(shape)) for part in inputs] or [
        strings([b""])
    ]
    return host.joined_columns(columns[0], columns[1:], encoded(separator)).reshape(shape)


@join.shape
def _(inputs: list[Fact]) -> Shape:
    others = [fact.shape for fact in inputs if fact.shape != ()]
    return reduce(shapes.merge, others) if others else ()


def _joined_axes(axes: list[int], rank: int) -> list[int]:
    if not all(-rank <= axis < rank for axis in axes):
        raise ValueError(f"Invalid reduction axes {axes} for an input of rank {rank}")
    axes = [axis % rank for axis in axes]
    if len(set(axes)) < len(axes):
        raise ValueError(f"Duplicate reduction axes in {axes}")
    return axes


def _reduced(shape: tuple[Any, ...], axes: list[int], keep_dims: bool) -> tuple[Any, ...]:
    return tuple(
        1 if axis in axes else size for axis, size in enumerate(shape) if keep_dims or axis not in axes
    )


@op(
    "ReduceJoin(inputs: string, reduction_indices: int32; keep_dims: bool = False, separator: str = '')"
    " -> output: string",
    differentiable=False,
)
def reduce_join(texts: Array, indices: Array, *, keep_dims: bool, separator: str) -> Array:
    if not all(-texts.ndim <= axis < texts.ndim for axis in items(indices)):
        raise OutOfRangeError(f"Invalid reduction axes {items(indices)} for an input of rank {texts.ndim}")
    axes = _joined_axes(items(indices), texts.ndim)
    shape = _reduced(texts.shape, axes, keep_dims)
    # The axis that is named first varies fastest.
    moved = texts.transpose([axis for axis in range(texts.ndim) if axis not in axes] + axes[::-1])
    rows = moved.reshape(math.prod(shape), math.prod(texts.shape[axis] for axis in axes))
    return host.joined_rows(rows, encoded(separator)).reshape(shape)


@reduce_join.shape
def _(texts: Fact, indices: Fact, *, keep_dims: bool) -> Shape:
    axes = indices.ints()
    if texts.shape is None or axes is None:
        return (None,) * len(texts.shape) if keep_dims and texts.shape is not None else None
    return _reduced(texts.shape, _joined_axes(axes, len(texts.shape)), keep_dims)


@op(
    "UnsortedSegmentJoin(inputs: string, segment_ids: Tindices, num_segments: Tnumsegments;"
    " separator: str = '', Tindices: indices, Tnumsegments: indices = int32) -> output: string"
)
def unsorted_segment_join(texts: Array, ids: Array, num_segments: Array, *, separator: str) -> Array:
    count = scalar(num_segments, "num_segments")
    if count < 0 or texts.shape[: ids.ndim] != ids.shape:
        raise InvalidArgumentError(
            "The inputs' shape must start with the ids', and num_segments must be >= 0"
        )
    inner, ids = texts.shape[ids.ndim :], ids.ravel()
    host.check_range(ids, count, "segment_ids")
    columns = texts.reshape(ids.size, math.prod(inner))[ids.argsort(kind="stable")].T.tolist()
    bounds = pairwise(host.splits_of(np.bincount(ids, minlength=count)).tolist())
    glue = encoded(separator)
    # As in TensorFlow, no separator follows the empty strings that start a segment.
    joined = strings(
        glue.join(dropwhile(not_, column[start:end])) for start, end in bounds for column in columns
    )
    return joined.reshape(count, *inner)


@unsorted_segment_join.shape
def _(texts: Fact, ids: Fact, num_segments: Fact) -> Shape:
    if texts.shape is None or ids.rank is None:
        return None
    return ((num_segments.items() or VECTOR)[0], *texts.shape[ids.rank :])


def _token_shapes(texts: Fact, separator: Fact) -> list[Any]:
    [count] = shapes.with_rank(texts.shape, 1)
    shapes.with_rank(separator.shape, 0)
    return [(None, 2), VECTOR, Fact(None, (2,), entries=(count, None))]


def _tokens(rows: list[list[bytes]]) -> tuple[Array, Array, Array]:
    indices, shape = host.left_aligned(host.lengths_of(rows))
    return indices, np.fromiter(chain.from_iterable(rows), object, len(indices)), shape


_BYTES = [bytes([code]) for code in range(256)]
_TOKENS = " -> indices: int64, values: string, shape: int64"


@op(
    "StringSplit(input: string, delimiter: string; skip_empty: bool = True)" + _TOKENS,
    shape=_token_shapes,
    differentiable=False,
)
def split_on_bytes(texts: Array, delimiter: Array, *, skip_empty: bool) -> tuple[Array, Array, Array]:
    host.check_rank(texts, 1, "input")
    return _split_on_bytes(texts, scalar(delimiter, "delimiter"), skip_empty)


@shortcut("cutting.split_on_bytes", each=1e-6)
def _split_on_bytes(texts: Array, delimiters: bytes, skip_empty: bool) -> tuple[Array, Array, Array]:
    lines = texts.tolist()
    if not delimiters:
        return _tokens([list(map(_BYTES.__getitem__, line)) for line in lines])
    first = delimiters[:1]
    if len(delimiters) > 1:
        table = bytes.maketrans(delimiters, first * len(delimiters))
        lines = [line.translate(table) for line in lines]
    rows: list[Any] = [line.split(first) if line else [] for line in lines]
    return _tokens([list(filter(None, row)) for row in rows] if skip_empty else rows)


@op("StringSplitV2(input: string, sep: string; maxsplit: int = -1)" + _TOKENS, shape=_token_shapes)
def split(texts: Array, sep: Array, *, maxsplit: int) -> tuple[Array, Array, Array]:
    host.check_rank(texts, 1, "input")
    return _split(texts, scalar(sep, "sep"), maxsplit)


@shortcut("cutting.split", each=1e-6)
def _split(texts: Array, sep: bytes, maxsplit: int) -> tuple[Array, Array, Array]:
    separator = sep or None
    rows = [line.split(separator, maxsplit) if maxsplit else [line] for line in texts.tolist()]
    if separator is None and maxsplit > 0:
        # What is left after the last split counts even if it is empty.
        rows = [[*row, b""] if len(row) == maxsplit else row for row in rows]
    return _tokens(rows)


@op(
    "StringNGrams(data: string, data_splits: Tsplits; separator: str, ngram_widths: [int], left_pad: str,"
    " right_pad: str, pad_width: int, preserve_short_sequences: bool, Tsplits: indices = int64)"
    " -> ngrams: string, ngrams_splits: Tsplits",
    shape=lambda data, splits: [VECTOR, shapes.with_rank(splits.shape, 1)],
)
def ngrams(
    data: Array,
    splits: Array,
    *,
    separator: str,
    ngram_widths: tuple[int, ...],
    left_pad: str,
    right_pad: str,
    pad_width: int,
    preserve_short_sequences: bool,
) -> tuple[Array, Array]:
    if min(ngram_widths, default=1) < 1:
        raise InvalidArgumentError(f"ngram_widths must be positive, but are {list(ngram_widths)}")
    host.check_rank(data, 1, "data")
    if splits.size:
        host.row_lengths(splits, len(data), "data_splits")
    if not data.size or not splits.size:
        return data[:0], np.zeros_like(splits)
    texts = encoded(separator), encoded(left_pad), encoded(right_pad)
    return _ngrams(data, splits, ngram_widths, pad_width, preserve_short_sequences, *texts)


@shortcut("joining.ngrams", each=3e-7)
def _ngrams(
    data: Array, splits: Array, widths: tuple[int, ...], pad_width: int, keeps_short: bool, *texts: bytes
) -> tuple[Array, Array]:
    glue, before, after = texts[0].join, [texts[1]], [texts[2]]

    def windows(row: list[bytes], width: int) -> Iterable[bytes]:
        padding = width - 1 if pad_width < 0 else min(pad_width, width - 1)
        row = before * padding + row + after * padding
        if width == 1 or width > len(row):
            return row if width == 1 else ()
        return map(glue, zip(*[row[start:] for start in range(width)]))

    tokens, found, ends = data.tolist(), list[bytes](), [0]
    for start, end in pairwise(splits.tolist()):
        row = tokens[start:end]
        for width in widths:
            found += windows(row, width)
        if keeps_short and row and len(found) == ends[-1]:
            if pad_width < 0:
                raise InvalidArgumentError("A short sequence can only be kept with a pad_width of 0 or more")
            found += windows(row, len(row) + 2 * pad_width)
        ends.append(len(found))
    return np.fromiter(found, object, len(found)), np.array(ends)
