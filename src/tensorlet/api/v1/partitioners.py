"""Partitioners, which tell `get_variable` how many parts to make along each axis."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from tensorlet.core import dtypes, shapes

Partitioner = Callable[..., list[int]]


class PartitionInfo(NamedTuple):
    """Tells an initializer where its part lies."""

    full_shape: list[int]
    var_offset: list[int]


def _along(axis: int, string_bytes: int, count: Callable[[int, int], int]) -> Partitioner:
    """`count` takes the size of the axis and the bytes of the whole variable."""

    def partitioner(shape: Any, dtype: Any = dtypes.float32) -> list[int]:
        sizes, dtype = shapes.as_shape(shape), dtypes.as_dtype(dtype)
        if not shapes.is_known(sizes) or not -len(sizes) <= axis < len(sizes):
            raise ValueError(f"Cannot partition a variable of shape {shape} along axis {axis}.")
        partitions = [1] * len(sizes)
        total = math.prod(sizes) * (string_bytes if dtype is dtypes.string else dtype.size)
        partitions[axis] = max(1, min(sizes[axis], count(sizes[axis], total)))
        return partitions

    return partitioner


def fixed_size_partitioner(num_shards: int, axis: int = 0) -> Partitioner:
    """Makes `num_shards` parts, or one for each row if there are fewer."""
    if num_shards < 1:
        raise ValueError(f"num_shards must be positive, not {num_shards}.")
    return _along(axis, 0, lambda rows, total: num_shards)


def variable_axis_size_partitioner(
    max_shard_bytes: int, axis: int = 0, bytes_per_string_element: int = 16, max_shards: int | None = None
) -> Partitioner:
    """Makes the fewest parts that each stay within `max_shard_bytes`, as far as rows and `max_shards` allow."""
    if max_shard_bytes < 1 or (max_shards or 1) < 1:
        raise ValueError(
            f"max_shard_bytes and max_shards must be positive, not {max_shard_bytes} and {max_shards}."
        )

    def count(rows: int, total: int) -> int:
        rows_in_each = max(1, max_shard_bytes * rows // max(total, 1))
        return min(math.ceil(rows / rows_in_each), max_shards or rows)

    return _along(axis, bytes_per_string_element, count)


def min_max_variable_partitioner(
    max_partitions: int = 1,
    axis: int = 0,
    min_slice_size: int = 256 << 10,
    bytes_per_string_element: int = 16,
) -> Partitioner:
    """Makes a part for every `min_slice_size` bytes, but at most `max_partitions`."""
    return _along(
        axis,
        bytes_per_string_element,
        lambda rows, total: min(max_partitions, math.ceil(total / min_slice_size)),
    )


def lay_out(shape: tuple[int, ...], partitions: Any) -> list[tuple[list[int], list[int]]]:
    """Each part's offset and shape. The first parts take the rows that are left over."""
    if not isinstance(partitions, list | tuple) or len(partitions) != len(shape) or min(partitions) < 1:
        raise ValueError(
            f"A partitioner must give a positive count for each axis of {shape}, not {partitions}."
        )
    count = max(partitions)
    axis = partitions.index(count)
    if math.prod(partitions) != count:
        raise ValueError(f"A variable can be sliced along one axis only, not as {partitions}.")
    if count > max(shape[axis], 1):
        raise ValueError(f"Cannot make {count} parts of the axis {axis} of {shape}.")
    least, longer = divmod(shape[axis], count)
    parts = []
    for index in range(count):
        offset, sizes = [0] * len(shape), list(shape)
        offset[axis], sizes[axis] = index * least + min(index, longer), least + (index < longer)
        parts.append((offset, sizes))
    return parts
