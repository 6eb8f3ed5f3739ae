"""Tensor lists of a known length, held in one buffer so that loops over them compile."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorlet.compiler.frontend.values import TracedList, UnsupportedList
from tensorlet.compiler.symbols import full, lift, make, reshape, take
from tensorlet.core import shapes
from tensorlet.core.facts import Fact

if TYPE_CHECKING:
    from tensorlet.compiler.frontend.tracing import Tracer


def _demand(holds: Any, reason: str) -> None:
    if not holds:
        raise UnsupportedList(reason)


def _element_shape(tracer: Tracer, vector: Any) -> shapes.Shape:
    return Fact(None, value=tracer.known(vector)).as_shape()


def _items(tracer: Tracer, held: Any, element_shape: Any, attrs: dict[str, Any]) -> Any:
    """The buffer of a list, where elements that were never set are zeros."""
    _demand(isinstance(held, TracedList), "a list that was made on the host")
    _demand(held.dtype is attrs["element_dtype"], "a list of another dtype")
    shape = shapes.merge(held.element_shape, element_shape)
    if held.items is not None:
        shapes.merge(shape, held.items.shape[1:])
        return held.items
    _demand(shapes.is_known(shape), "a list whose elements have no known shape")
    return full((held.length, *(shape or ())), 0, held.dtype.numpy)  # type: ignore[arg-type]


def _position(tracer: Tracer, index: Any, length: int) -> Any:
    index = reshape(index, ())
    tracer.xp.require((index >= 0) & (index < length))
    return index


def _reserve(tracer: Tracer, attrs: dict[str, Any], element_shape: Any, length: Any) -> TracedList:
    length = int(tracer.known(length))
    _demand(length > 0, "an empty list")
    return TracedList(length, _element_shape(tracer, element_shape), attrs["element_dtype"], None)


def _from_tensor(tracer: Tracer, attrs: dict[str, Any], tensor: Any, element_shape: Any) -> TracedList:
    _demand(tensor.ndim and len(tensor), "an empty list")
    shape = _element_shape(tracer, element_shape)
    shapes.merge(shape, tensor.shape[1:])
    return TracedList(len(tensor), shape, attrs["element_dtype"], lift(tensor))


def _get_item(tracer: Tracer, attrs: dict[str, Any], held: Any, index: Any, element_shape: Any) -> Any:
    items = _items(tracer, held, _element_shape(tracer, element_shape), attrs)
    if isinstance(index, np.ndarray) and 0 <= index < held.length:
        return items[index.item()]
    return take(items, _position(tracer, index, held.length), 0, sequential=True)


def _set_item(tracer: Tracer, attrs: dict[str, Any], held: Any, index: Any, item: Any) -> TracedList:
    _demand(not attrs["resize_if_index_out_of_bounds"], "a list that grows")
    _demand(
        getattr(held, "items", None) is None or held.items.shape[1:] == item.shape,
        "elements of several shapes",
    )
    items = _items(tracer, held, item.shape, attrs)
    index = _position(tracer, index, held.length)
    return held._replace(
        items=make("update", (items, reshape(index, 1), lift(item)), (), items.shape, items.dtype)
    )


def _stack(tracer: Tracer, attrs: dict[str, Any], held: Any, element_shape: Any) -> Any:
    items = _items(tracer, held, _element_shape(tracer, element_shape), attrs)
    _demand(attrs["num_elements"] in (-1, len(items)), "a list of the wrong length")
    return items


def _gather(tracer: Tracer, attrs: dict[str, Any], held: Any, indices: Any, element_shape: Any) -> Any:
    items = _items(tracer, held, _element_shape(tracer, element_shape), attrs)
    _demand(tracer.known(indices).tolist() == list(range(len(items))), "a part of a list")
    return items


def _scatter_into(tracer: Tracer, attrs: dict[str, Any], held: Any, tensor: Any, indices: Any) -> TracedList:
    _demand(isinstance(held, TracedList) and tensor.shape[:1] == (held.length,), "a part of a list")
    _demand(tracer.known(indices).tolist() == list(range(held.length)), "a part of a list")
    _items(tracer, held._replace(items=None), tensor.shape[1:], attrs)
    return held._replace(items=lift(tensor))


def _length(tracer: Tracer, attrs: dict[str, Any], held: Any) -> Any:
    _demand(isinstance(held, TracedList), "a list that was made on the host")
    return np.array(held.length, np.int32)


RULES: dict[str, Callable[..., Any]] = {
    "TensorListReserve": _reserve,
    "TensorListFromTensor": _from_tensor,
    "TensorListGetItem": _get_item,
    "TensorListSetItem": _set_item,
    "TensorListStack": _stack,
    "TensorListGather": _gather,
    "TensorListScatterIntoExistingList": _scatter_into,
    "TensorListLength": _length,
}
