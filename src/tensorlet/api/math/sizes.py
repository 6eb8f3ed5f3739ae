"""Sizes that are plain ints when they are known, and int32 tensors when they are not."""

from __future__ import annotations

from typing import Any

from tensorlet.api.math.casts import cast
from tensorlet.core import dtypes
from tensorlet.core.conversion import convert_to_tensor
from tensorlet.core.registry import raw


def as_size(value: Any, what: str) -> Any:
    if type(value) is int:
        return value
    tensor = convert_to_tensor(value)
    if tensor._shape not in ((), None):
        raise ValueError(f"{what} must be a scalar, but has shape {tensor.shape}.")
    if not tensor.dtype.is_integer:
        raise TypeError(f"{what} must be an integer, not {tensor.dtype.name}.")
    known = tensor._fact.value
    return cast(tensor, dtypes.int32) if known is None else int(known)


def larger(first: Any, second: Any) -> Any:
    return max(first, second) if type(first) is type(second) is int else raw.Maximum(first, second)


def smaller(first: Any, second: Any) -> Any:
    return min(first, second) if type(first) is type(second) is int else raw.Minimum(first, second)


def rank_of(x: Any) -> Any:
    return raw.Rank(x) if x._shape is None else len(x._shape)


def along(x: Any, axis: Any, chosen: Any, others: int) -> Any:
    """A vector with an item for each axis of `x`: `chosen` for one of them, and `others` for the rest."""
    rank = rank_of(x)
    if type(rank) is type(axis) is int:
        return [chosen if index == axis % rank else others for index in range(rank)]
    return raw.SelectV2(raw.Equal(raw.Range(0, rank, 1), axis % rank), chosen, others)


def pad_end(x: Any, axis: int, count: Any, value: Any = 0) -> Any:
    if type(count) is int and not count:
        return x
    after = along(x, axis, count, 0)
    widths = (
        [[0, size] for size in after] if isinstance(after, list) else raw.Pack([after * 0, after], axis=1)
    )
    return raw.PadV2(x, widths, value)


def reshape_last(x: Any, count: int, *sizes: Any) -> Any:
    """Replaces the last `count` axes."""
    if x._shape is not None and None not in x._shape[:-count]:
        return raw.Reshape(x, [*x._shape[:-count], *sizes])
    return raw.Reshape(x, raw.ConcatV2([raw.Shape(x)[:-count], list(sizes)], 0))


def counting(count: Any, dtype: dtypes.DType) -> Any:
    """0, 1, 2 ... in any dtype."""
    return cast(raw.Range(0, count, 1), dtype)
