"""Checking, sorting and matching the index matrices of sparse tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.arrays import Array
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.facts import Fact
from tensorlet.ops.host_arrays import VECTOR, check_range

Components = tuple[Array, Array, Array]


def check_components(indices: Array, values: Array, shape: Array) -> None:
    if values.ndim != 1 or shape.ndim != 1 or indices.shape != (values.size, shape.size):
        raise InvalidArgumentError("A sparse tensor needs indices [N, rank], values [N] and a shape [rank]")
    if shape.size and min(shape.tolist()) < 0:
        raise InvalidArgumentError(f"The dense shape {shape.tolist()} has a negative size")


def check_sparse(indices: Array, values: Array, shape: Array) -> None:
    check_components(indices, values, shape)
    check_range(indices, shape, "indices")


def flat_positions(indices: Array, sizes: list[int]) -> Array:
    """Where the indexed elements lie in the flattened dense tensor. Checks their bounds."""
    if not indices.size:
        return np.zeros(len(indices), np.int64)
    try:
        return np.ravel_multi_index(tuple(indices.T), sizes)
    except ValueError:
        check_range(indices, sizes, "indices")
        raise InvalidArgumentError(f"The shape {sizes} has too many elements") from None


def sort_order(indices: Array) -> Array:
    """The stable permutation into row-major order."""
    return np.lexsort(indices.T[::-1]) if indices.shape[1] else np.arange(len(indices))


def check_ordered(indices: Array) -> None:
    steps = indices[1:] - indices[:-1]
    if steps.size:
        bad = steps[np.arange(len(steps)), (steps != 0).argmax(1)] <= 0
        if bad.any():
            place = int(bad.argmax())
            fault = "out of order: tf.sparse.reorder sorts them" if steps[place].any() else "repeated"
            raise InvalidArgumentError(f"indices[{place + 1}] = {indices[place + 1].tolist()} is {fault}")


def group(indices: Array) -> tuple[Array, Array]:
    """The distinct rows in order, and for each row its number among them."""
    order = sort_order(indices)
    ordered = indices[order]
    is_new = np.ones(len(indices), bool)
    is_new[1:] = (ordered[1:] != ordered[:-1]).any(1)
    numbers = np.empty(len(indices), np.int64)
    numbers[order] = is_new.cumsum() - 1
    return ordered[is_new], numbers


def values_at(wanted: Array, indices: Array, values: Array) -> Array:
    """The values that a sparse tensor has at other indices, which are zero where it has none."""
    distinct, numbers = group(np.concatenate([indices, wanted]))
    return totals(numbers[: len(indices)], values, len(distinct))[numbers[len(indices) :]]


def totals(numbers: Array, values: Array, count: int) -> Array:
    """The sum of the values in each group."""
    sums = np.zeros(count, values.dtype)
    np.add.at(sums, numbers, values)
    return sums


def output_shapes(indices: Fact, shape: Fact) -> list[Any]:
    """For a result of the same rank and any number of values."""
    rank = shapes.merge_dims(shapes.with_rank(indices.shape, 2)[1], *shapes.with_rank(shape.shape, 1))
    return [(None, rank), VECTOR, (rank,)]
