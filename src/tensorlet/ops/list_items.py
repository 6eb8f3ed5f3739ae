"""What the kernels of tensor lists share: checking, placing and joining items."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.arrays import Array
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.shapes import Shape
from tensorlet.ops.containers import TensorList, zeros


def shape_from(sizes: Array) -> Shape:
    items = sizes.tolist()
    if items == -1:
        return None
    if sizes.ndim != 1 or min(items, default=0) < -1:
        raise InvalidArgumentError(
            f"An element shape must be a vector of sizes or the scalar -1, not {items}"
        )
    return tuple([None if size < 0 else size for size in items])


def checked(handle: Any, dtype: DType | None = None) -> TensorList:
    if type(handle) is not TensorList:
        raise InvalidArgumentError(f"The input handle is not a list, but {handle!r:.100}")
    if dtype is not None and handle.dtype is not dtype:
        raise InvalidArgumentError(
            f"Invalid data types: the list holds {handle.dtype.name}, not {dtype.name}"
        )
    return handle


def fitting(shape: Shape, item: Array) -> Array:
    if shape != item.shape and not shapes.compatible(shape, item.shape):
        raise InvalidArgumentError(
            f"An item of shape {list(item.shape)} does not fit a list of {shapes.TensorShape.of(shape)} items"
        )
    return item


def natural(scalar: Array, what: str) -> int:
    value = scalar.item() if scalar.size == 1 else -1
    if value < 0:
        raise InvalidArgumentError(f"{what} must be a scalar that is not negative, but is {scalar}")
    return value


def in_range(handle: TensorList, index: int) -> int:
    if not 0 <= index < handle.size:
        raise InvalidArgumentError(f"Trying to access element {index} in a list with {handle.size} elements")
    return index


def rows_of(tensor: Array) -> list[Array]:
    if not tensor.ndim:
        raise InvalidArgumentError("The tensor must be at least a vector, but is a scalar")
    return [tensor[row, ...] for row in range(len(tensor))]


def blank_item(handle: TensorList, element_shape: Array, others: Sequence[Array] | None = None) -> Array:
    """What an unset item reads as. Its shape comes from the list, the request and the items that are set."""
    shape = shapes.merge(handle.shape, shape_from(element_shape))
    if not shapes.is_known(shape):
        for item in handle.items if others is None else others:
            shape = shape if item is None else shapes.merge(shape, item.shape)
    if not shapes.is_known(shape):
        raise InvalidArgumentError(
            "Cannot read an empty list or an uninitialized item, as the element shape is not fully defined: "
            f"{shapes.TensorShape.of(shape)}"
        )
    return zeros(shape, handle.dtype)


def stacked(handle: TensorList, items: list[Array], element_shape: Array) -> Array:
    if not items or any(item is None for item in items):
        blank = blank_item(handle, element_shape, items)
        if not items:
            return zeros((0, *blank.shape), handle.dtype)
        items = [blank if item is None else item for item in items]
    fitting(shape_from(element_shape), items[0])
    return np.stack(items)


def integers_of(indices: Array, what: str) -> list[int]:
    if indices.ndim != 1:
        raise InvalidArgumentError(f"{what} must be a vector, but has shape {list(indices.shape)}")
    return indices.tolist()


def scattered(handle: TensorList, tensor: Array, indices: Array, unsets: bool = False) -> TensorList:
    rows, places = rows_of(tensor), integers_of(indices, "indices")
    if len(rows) != len(places) or min(places, default=0) < 0:
        raise InvalidArgumentError(f"Expected {len(rows)} indices that are not negative, but got {indices}")
    for place, row in zip(places, rows):
        handle = handle.set(place, None if unsets else fitting(handle.shape, row))
    return handle


def tail(shape: Shape) -> Shape:
    if shape == ():
        raise ValueError("Shape must be at least rank 1 but is rank 0")
    return None if shape is None else shape[1:]


def concatenated(handle: TensorList, element_shape: Shape, leading: list[int]) -> tuple[Array, Array]:
    shape, items = shapes.merge(handle.shape, element_shape), handle.items
    present = [item for item in items if item is not None]
    rest = tail(shape)
    for item in present:
        rest = shapes.merge(rest, tail(item.shape))
    if not shapes.is_known(rest):
        raise InvalidArgumentError("All except the first dimension must be known to join unset or no items")
    rows = shape[0] if shape else None
    if rows is None and not leading and len({len(item) for item in present}) == 1:
        rows = len(present[0])
    for index, item in enumerate(items):
        if item is None and rows is None and index >= len(leading):
            raise InvalidArgumentError(f"The item {index} is uninitialized, and its length is not known")
        if item is None:
            items[index] = zeros((leading[index] if rows is None else rows, *rest), handle.dtype)
    return np.concatenate(items or [zeros((0, *rest), handle.dtype)]), np.array(
        list(map(len, items)), np.int64
    )
