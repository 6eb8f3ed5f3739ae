"""Ops that carry a ragged tensor, or each of its rows, as a variant. `map_fn` over ragged rows uses them."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.arrays import Array, box
from tensorlet.core.definition import op
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.facts import Fact
from tensorlet.core.gradients import Like
from tensorlet.core.registry import raw
from tensorlet.core.shapes import Shape
from tensorlet.ops import host_arrays as host
from tensorlet.ops.host_arrays import VECTOR
from tensorlet.ops.ragged.rows import nested_lengths


class RaggedVariant:
    def __init__(self, nested_splits: list[Array], values: Array) -> None:
        self.nested_splits, self.values = nested_splits, values

    def rows(self, start: int, end: int) -> RaggedVariant:
        found = []
        for splits in self.nested_splits:
            found.append(splits[start : end + 1] - splits[start])
            start, end = splits[start], splits[end]
        return RaggedVariant(found, self.values[start:end])

    def row_count(self) -> int:
        return len(self.nested_splits[0]) - 1 if self.nested_splits else len(self.values)

    def zeros_like(self) -> RaggedVariant:
        return RaggedVariant(self.nested_splits, np.zeros_like(self.values))

    def __add__(self, other: RaggedVariant) -> RaggedVariant:
        """The sum of two gradients."""
        if not isinstance(other, RaggedVariant) or self.values.shape != other.values.shape:
            raise InvalidArgumentError("Cannot add ragged tensors of different shapes")
        return RaggedVariant(self.nested_splits, np.asarray(self.values + other.values))


@op(
    "RaggedTensorToVariant(rt_nested_splits: RAGGED_RANK * Tsplits, rt_dense_values: Tvalues;"
    " Tsplits: indices = int64, batched_input: bool) -> encoded_ragged: variant"
)
def to_variant(nested_splits: list[Array], values: Array, *, batched_input: bool) -> Array:
    if nested_splits or batched_input:
        nested_lengths(nested_splits, values)
    if not batched_input:
        return box(RaggedVariant(nested_splits, values))
    if not nested_splits:
        return np.fromiter((RaggedVariant([], values[row, ...]) for row in range(len(values))), object)
    inner = RaggedVariant(nested_splits[1:], values)
    return np.fromiter((inner.rows(*bounds) for bounds in pairwise(nested_splits[0].tolist())), object)


@to_variant.shape
def _(nested_splits: list[Fact], values: Fact, *, batched_input: bool) -> Shape:
    count = ((nested_splits[0] if nested_splits else values).shape or VECTOR)[0]
    return (count and count - bool(nested_splits),) if batched_input else ()


@to_variant.gradient("rt_dense_values")
def _(
    grad: Any, rt_nested_splits: Any, rt_dense_values_like: Like, batched_input: bool, Tvalues: DType
) -> Any:
    sizes = rt_dense_values_like.sizes()
    splits = (
        rt_nested_splits[0] if rt_nested_splits else raw.Range(0, sizes[0] + 1, 1) if batched_input else [0]
    )
    for inner in rt_nested_splits[1:]:
        splits = raw.GatherV2(inner, splits, 0)
    return raw.RaggedTensorToVariantGradient(
        grad, splits, raw.Cast(sizes, DstT=dtypes.int32), Tvalues=Tvalues
    )


def _decoded(encoded: Any, dtype: DType) -> list[RaggedVariant]:
    parts = host.items(encoded) if isinstance(encoded, np.ndarray) else [encoded]
    if not all(isinstance(part, RaggedVariant) and part.values.dtype == dtype.numpy for part in parts):
        raise InvalidArgumentError(f"The variants must be ragged tensors of {dtype.name}")
    return parts


@op(
    "RaggedTensorToVariantGradient(encoded_ragged_grad: variant, row_splits: Tsplits,"
    " dense_values_shape: int32; Tsplits: indices = int64) -> dense_values_grad: Tvalues",
    shape=lambda grad, splits, shape: shape.as_shape(),
)
def to_variant_gradient(encoded: Any, splits: Array, shape: Array, *, Tvalues: DType) -> Array:
    grad = np.zeros(shape.tolist(), Tvalues.numpy)
    is_batch = isinstance(encoded, np.ndarray)
    places: Any = [slice(*bounds) for bounds in pairwise(splits.tolist())] if is_batch else [...]
    for part, place in zip(host.items(encoded) if is_batch else [encoded], places, strict=True):
        # A row that no gradient reached holds nothing.
        if part is not None:
            grad[place] = _decoded(part, Tvalues)[0].values.reshape(grad[place].shape)
    return grad


@op(
    "RaggedTensorFromVariant(encoded_ragged: variant; input_ragged_rank: int >= -1, Tsplits: indices = int64)"
    " -> output_nested_splits: output_ragged_rank * Tsplits, output_dense_values: Tvalues",
    shape=lambda encoded, *, output_ragged_rank: [[VECTOR] * output_ragged_rank, None],
)
def from_variant(
    encoded: Any, *, input_ragged_rank: int, output_ragged_rank: int, Tvalues: DType
) -> list[Any]:
    parts, batch = _decoded(encoded, Tvalues), getattr(encoded, "shape", ())
    depth = max(output_ragged_rank - len(batch), 0) if input_ragged_rank < 0 else input_ragged_rank
    is_dense = output_ragged_rank == depth == 0
    if not is_dense and output_ragged_rank != depth + len(batch):
        raise InvalidArgumentError("output_ragged_rank must be input_ragged_rank plus the rank of the input")
    if any(len(part.nested_splits) != depth for part in parts):
        raise InvalidArgumentError(f"Each variant must have a ragged rank of {depth}")
    if not batch:
        return [parts[0].nested_splits, parts[0].values]
    if is_dense:
        stacked = np.array([part.values for part in parts], Tvalues.numpy)
        return [[], stacked.reshape(batch + stacked.shape[1:])]
    found = [np.arange(count + 1) * size for count, size in zip(np.cumprod(batch), batch[1:])]
    found.append(host.splits_of([part.row_count() for part in parts]))
    for level in range(depth):
        lengths = [np.diff(part.nested_splits[level]) for part in parts]
        found.append(host.splits_of(np.concatenate([np.zeros(0, np.int64), *lengths])))
    return [found, np.concatenate([part.values for part in parts] or [np.empty(0, Tvalues.numpy)])]


@from_variant.gradient("encoded_ragged")
def _(grads: Any, encoded_ragged_like: Like, output_nested_splits: Any) -> Any:
    rank = encoded_ragged_like.rank
    if rank is None:
        raise ValueError("The gradient of RaggedTensorFromVariant needs an input of known rank.")
    encoded = raw.RaggedTensorToVariant(
        output_nested_splits[max(rank - 1, 0) :], grads[1], batched_input=rank > 0
    )
    return raw.Reshape(encoded, encoded_ragged_like.sizes()) if rank > 1 else encoded
