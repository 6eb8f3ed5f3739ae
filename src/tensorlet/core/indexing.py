"""`tensor[key]`, as the ops that TensorFlow uses for it."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.conversion import convert_to_tensor, make_tensor
from tensorlet.core.registry import raw
from tensorlet.core.tensor import Tensor

MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


def _position(item: Any) -> Any:
    if isinstance(item, int | np.integer):
        return int(item)
    tensor = make_tensor(item) if hasattr(item, "dtype") else None
    if tensor is None or not tensor.dtype.is_integer or tensor._shape not in (None, ()):
        raise TypeError(
            "Only integers, slices (`:`), ellipsis (`...`), tf.newaxis (`None`) and scalar tf.int32 or "
            f"tf.int64 tensors are valid indices, got {item!r}"
        )
    return tensor


def slice_arguments(key: Any) -> tuple[list[Any], dict[str, int]]:
    """The begin, end and strides inputs of the StridedSlice ops for a key, and their mask attributes."""
    rows: list[tuple[Any, ...]] = []
    masks = dict.fromkeys(MASKS, 0)
    for index, item in enumerate(key if isinstance(key, tuple | list) else (key,)):
        if isinstance(item, slice):
            masks["begin_mask"] |= (item.start is None) << index
            masks["end_mask"] |= (item.stop is None) << index
            parts = zip((item.start, item.stop, item.step), (0, 0, 1))
            rows.append(tuple(default if part is None else _position(part) for part, default in parts))
        elif item is Ellipsis or item is None:
            masks["new_axis_mask" if item is None else "ellipsis_mask"] |= 1 << index
            rows.append((0, 0, 1))
        else:
            masks["shrink_axis_mask"] |= 1 << index
            position = _position(item)
            rows.append((position, position + 1, 1))
    items = [item for row in rows for item in row]
    wide = any(
        item.dtype is dtypes.int64 if isinstance(item, Tensor) else abs(item) >= 2**31 for item in items
    )
    dtype = dtypes.int64 if wide else dtypes.int32
    items = [raw.Cast(i, DstT=dtype) if isinstance(i, Tensor) and i.dtype is not dtype else i for i in items]
    columns: list[Any] = [items[column::3] for column in range(3)]
    return [make_tensor(column, dtype) for column in columns] if wide or not rows else columns, masks


def _is_mask(key: Any) -> bool:
    return isinstance(key, bool) or getattr(key, "dtype", None) in (dtypes.bool, np.bool_)


def get_item(value: Any, key: Any) -> Any:
    tensor = convert_to_tensor(value)
    if _is_mask(key):
        mask = convert_to_tensor(key)
        if not mask._shape:
            raise ValueError("A mask cannot be a scalar, or of unknown rank.")
        tensor.shape[: len(mask._shape)].assert_is_compatible_with(mask.shape)
        return raw.GatherNd(tensor, raw.Where(mask))
    inputs, masks = slice_arguments(key)
    return raw.StridedSlice(tensor, *inputs, name="strided_slice", **masks)
