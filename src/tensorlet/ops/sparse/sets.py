"""Ops that treat the last axis of a dense or sparse tensor as a set."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorlet.core.arrays import Array
from tensorlet.core.definition import OpDef, op
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.facts import Fact
from tensorlet.ops import host_arrays as host
from tensorlet.ops.sparse.indices import Components, check_ordered, check_sparse, flat_positions, group

_TYPES = "validate_indices: bool = True, T: ints|string|uint16|uint8"
_OPERATIONS: dict[str, Any] = {
    "a-b": lambda first, second: first & ~second,
    "b-a": lambda first, second: second & ~first,
    "intersection": np.logical_and,
    "union": np.logical_or,
}


def _members(parts: tuple[Array, ...], validate: bool) -> tuple[list[int], Array, Array]:
    """The shape that the sets are laid out in, the number of each value's set, and the values."""
    sizes = list(parts[0].shape) if len(parts) == 1 else parts[2].tolist()
    if len(parts) > 1:
        check_sparse(*parts)
    if len(sizes) < 2:
        raise InvalidArgumentError("Sets need a tensor of rank 2 or more")
    if len(parts) == 1:
        return sizes[:-1], np.arange(math.prod(sizes[:-1])).repeat(sizes[-1]), parts[0].ravel()
    if validate:
        check_ordered(parts[0])
    return sizes[:-1], flat_positions(parts[0][:, :-1], sizes[:-1]), parts[1]


def _distinct(owners: Array, values: Array) -> tuple[Array, Array, Array]:
    """The distinct pairs of set and value in order, and for each given pair its number among them."""
    known, codes = np.unique(values, return_inverse=True)
    pairs, numbers = group(np.column_stack([owners, codes]))
    return pairs[:, 0], known[pairs[:, 1]], numbers


def _define(first_kind: str, second_kind: str) -> None:
    cut = 1 if first_kind == "Dense" else 3

    def kernel(*inputs: Array, set_operation: str, validate_indices: bool) -> Components:
        if set_operation.lower() not in _OPERATIONS:
            raise InvalidArgumentError(
                f"set_operation must be one of {list(_OPERATIONS)}, not {set_operation!r}"
            )
        first, second = _members(inputs[:cut], validate_indices), _members(inputs[cut:], validate_indices)
        if first[0] != second[0]:
            raise InvalidArgumentError(
                f"Only the last axis may differ, but the rest are {first[0]}, {second[0]}"
            )
        owners, values, numbers = _distinct(*map(np.concatenate, zip(first[1:], second[1:])))
        has = [np.bincount(half, minlength=len(owners)) > 0 for half in np.split(numbers, [len(first[1])])]
        kept = _OPERATIONS[set_operation.lower()](*has)
        places, (_, longest) = host.left_aligned(np.unique(owners[kept], return_counts=True)[1])
        indices = np.column_stack([*np.unravel_index(owners[kept], [n or 1 for n in first[0]]), places[:, 1]])
        return indices, values[kept], np.array([*first[0], longest])

    def shape(*inputs: Fact) -> list[Any]:
        rank = inputs[0].rank if cut == 1 else (inputs[2].shape or host.VECTOR)[0]
        return [(None, rank), host.VECTOR, (rank,)]

    operands = [
        f"{name}: T" if kind == "Dense" else f"{name}_indices: int64, {name}_values: T, {name}_shape: int64"
        for name, kind in (("set1", first_kind), ("set2", second_kind))
    ]
    OpDef(
        f"{first_kind}To{second_kind}SetOperation({', '.join(operands)}; set_operation: str, {_TYPES})"
        " -> result_indices: int64, result_values: T, result_shape: int64",
        kernel,
        shape=shape,
        differentiable=False,
    )


_define("Dense", "Dense")
_define("Dense", "Sparse")
_define("Sparse", "Sparse")


@op(
    f"SetSize(set_indices: int64, set_values: T, set_shape: int64; {_TYPES}) -> size: int32",
    shape=lambda indices, values, shape: (sizes := shape.as_shape()) and sizes[:-1],
    differentiable=False,
)
def set_size(*inputs: Array, validate_indices: bool) -> Array:
    sizes, owners, values = _members(inputs, validate_indices)
    return np.bincount(_distinct(owners, values)[0], minlength=math.prod(sizes)).reshape(sizes)
