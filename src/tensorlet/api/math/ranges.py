"""Spanning a range of values, and keeping within one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorlet.api.math.casts import cast
from tensorlet.api.math.reductions import reduce_sum
from tensorlet.api.math.sizes import along, as_size, larger
from tensorlet.core import shapes
from tensorlet.core.conversion import convert_matching, convert_to_tensor
from tensorlet.core.registry import raw
from tensorlet.core.specs import IndexedSlices


def linspace(start: Any, stop: Any, num: Any, name: str | None = None, axis: Any = 0) -> Any:
    """`num` evenly spaced values from `start` to `stop`, both included, along a new axis."""
    start, stop = convert_matching([start, stop])
    num, axis = as_size(num, "num"), as_size(axis, "axis")
    span = stop - start
    step = raw.ExpandDims(span / cast(larger(num - 1, 1), span.dtype), axis)
    start, stop = (raw.ExpandDims(cast(end + raw.ZerosLike(span), step.dtype), axis) for end in (start, stop))
    index = raw.Reshape(raw.Range(0, num, 1), along(step, axis, num, 1))
    inner = raw.SelectV2(raw.Equal(index, num - 1), stop, start + step * cast(index, step.dtype))
    return raw.SelectV2(raw.Equal(index, 0), start, inner, name=name)


def _values(t: Any) -> Any:
    return convert_to_tensor(t.values if isinstance(t, IndexedSlices) else t)


def _like(t: Any, values: Any) -> Any:
    return IndexedSlices(values, t.indices, t.dense_shape) if isinstance(t, IndexedSlices) else values


def _keeping_shape(result: Any, values: Any) -> Any:
    """A limit may be broadcast to the values, but not the reverse."""
    shapes.merge(result._shape, values._shape)
    return result


def clip_by_value(t: Any, clip_value_min: Any, clip_value_max: Any, name: str | None = None) -> Any:
    """Moves each element that is outside the limits to the nearer one."""
    values = _values(t)
    clipped = raw.Maximum(raw.Minimum(values, clip_value_max), clip_value_min, name=name or "clip_by_value")
    return _like(t, _keeping_shape(clipped, values))


def clip_by_norm(t: Any, clip_norm: Any, axes: Any = None, name: str | None = None) -> Any:
    """Scales a tensor down, if need be, so that its Euclidean norm over `axes` is at most `clip_norm`."""
    values = _values(t)
    squares = reduce_sum(values * values, axes, True)
    # The square root has no finite slope at zero.
    is_positive = squares > 0
    norm = raw.SelectV2(is_positive, raw.Sqrt(raw.SelectV2(is_positive, squares, 1)), squares)
    limit = raw.Maximum(convert_to_tensor(clip_norm, values.dtype), 0)
    clipped = raw.RealDiv(values * limit, raw.Maximum(norm, limit), name=name)
    return _like(t, _keeping_shape(clipped, values))


def clip_by_average_norm(t: Any, clip_norm: Any, name: str | None = None) -> Any:
    """Like `clip_by_norm`, for the norm divided by the number of elements."""
    t = convert_to_tensor(t)
    inverse_norm = raw.Rsqrt(reduce_sum(t * t)) * cast(raw.Size(t), t.dtype)
    return raw.Mul(t, raw.Minimum(inverse_norm * clip_norm, 1), name=name)


def global_norm(t_list: Any, name: str | None = None) -> Any:
    """The Euclidean norm of the elements of all the tensors. None is skipped."""
    if not isinstance(t_list, Sequence) or isinstance(t_list, str):
        raise TypeError(f"`t_list` should be a sequence of tensors, not {type(t_list).__name__}.")
    squares = [reduce_sum(raw.Square(_values(t))) for t in t_list if t is not None]
    return raw.Sqrt(raw.AddN(squares or [0.0]), name=name)


def clip_by_global_norm(
    t_list: Any, clip_norm: Any, use_norm: Any = None, name: str | None = None
) -> tuple[list[Any], Any]:
    """Scales tensors by one factor, so that their `global_norm` is at most `clip_norm`.

    Returns them and that norm. If it is not finite, every element becomes NaN.
    """
    use_norm = global_norm(t_list) if use_norm is None else use_norm
    norm = convert_to_tensor(use_norm)
    scale = raw.SelectV2(norm > clip_norm, clip_norm / raw.Maximum(norm, clip_norm), 1) + (norm - norm)

    def scaled(t: Any) -> Any:
        values = _values(t)
        return _like(t, raw.Mul(values, cast(scale, values.dtype), name=name))

    return [None if t is None else scaled(t) for t in t_list], use_norm
