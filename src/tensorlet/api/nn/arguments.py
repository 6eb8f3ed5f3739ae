"""Reads the many spellings of the arguments that window functions share."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from tensorlet.api.array.arguments import each_size
from tensorlet.core.registry import raw

_FORMATS = {1: ("NWC", "NCW"), 2: ("NHWC", "NCHW"), 3: ("NDHWC", "NCDHW")}


def is_channels_first(data_format: str | None) -> bool:
    if data_format is not None and not any(data_format in pair for pair in _FORMATS.values()):
        raise ValueError(f"Unknown data_format {data_format!r}.")
    return data_format is not None and data_format.startswith("NC")


def format_name(dimensions: int, channels_first: bool) -> str:
    if dimensions not in _FORMATS:
        raise ValueError(f"The input must have 1, 2 or 3 spatial dimensions, not {dimensions}.")
    return _FORMATS[dimensions][channels_first]


def per_axis(value: Any, dimensions: int, channels_first: bool, name: str) -> list[int]:
    """One item for every axis, from one in all, one for each spatial axis, or one for every axis."""
    items = [1] if value is None else list(value) if hasattr(value, "__len__") else [value]
    if len(items) == dimensions + 2:
        return items
    if len(items) not in (1, dimensions):
        raise ValueError(f"{name} should be of length 1, {dimensions} or {dimensions + 2}, but is {value}.")
    items *= dimensions // len(items)
    return [1, 1, *items] if channels_first else [1, *items, 1]


def padding_attrs(padding: Any) -> dict[str, Any]:
    """The attributes for a padding given by name, or as a pair for every axis."""
    if not isinstance(padding, list | tuple):
        if padding == "EXPLICIT":
            raise ValueError("Give explicit padding as a list of pairs, not as 'EXPLICIT'.")
        return {"padding": padding}
    if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in padding):
        raise ValueError(f"Each item of an explicit padding must be a pair, but the padding is {padding}.")
    return {"padding": "EXPLICIT", "explicit_paddings": [size for pair in padding for size in pair]}


def with_one_batch_axis(function: Callable[[Any], Any], x: Any, inner_rank: int) -> Any:
    """Applies a function that wants one batch axis to a tensor that may have several."""
    if x._shape is None or len(x._shape) <= inner_rank + 1:
        return function(x)
    sizes = each_size(x, "the input")
    batch = sizes[:-inner_rank]
    result = function(raw.Reshape(x, [math.prod(batch), *sizes[-inner_rank:]]))
    return raw.Reshape(result, [*batch, *each_size(result, "the result")[1:]])
