"""`tf.TensorArray`, on the tensor list ops."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from functools import reduce
from typing import Any

import numpy as np

from tensorlet.core import dtypes, errors, shapes
from tensorlet.core.conversion import convert_to_tensor, make_tensor
from tensorlet.core.dispatch import executing_eagerly
from tensorlet.core.facts import Fact
from tensorlet.core.registry import raw
from tensorlet.core.shapes import Shape, TensorShape
from tensorlet.core.specs import CompositeTensor, TensorSpec, TypeSpec
from tensorlet.ops.lists import shape_argument


def _indices(value: Any) -> Any:
    tensor = make_tensor(value, hint=dtypes.int32)
    return raw.Cast(tensor, DstT=dtypes.int32) if tensor.dtype is dtypes.int64 else tensor


class TensorArray(CompositeTensor):
    """A list of tensors of one dtype that a loop can fill. Keep what each write returns.

    In eager execution a write also changes the array itself, as in TensorFlow.
    """

    handle = None

    def __init__(
        self,
        dtype: Any,
        size: Any = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        tensor_array_name: str | None = None,
        handle: Any = None,
        flow: Any = None,
        infer_shape: bool = True,
        element_shape: Any = None,
        colocate_with_first_write_call: bool = True,
        name: str | None = None,
    ) -> None:
        if handle is not None:
            raise NotImplementedError("A TensorArray cannot be made from a `handle`. Pass its `flow` alone.")
        if (size is None) == (flow is None):
            raise ValueError("A TensorArray needs either a `size` or a `flow`.")
        self.dtype, self.dynamic_size = dtypes.as_dtype(dtype).base_dtype, bool(dynamic_size)
        self._infer_shape, self._element_shape = infer_shape, shapes.as_shape(element_shape)
        #: The indices that an eager read has used up, if it does.
        self._cleared: set[int] | None = set() if clear_after_read in (None, True) and flow is None else None
        #: The size, if it is known while tracing.
        self._size: int | None = None
        if flow is None:
            size = _indices(size)
            flow = raw.TensorListReserve(self._sizes(), size, element_dtype=self.dtype, name=name)
            if not dynamic_size and size._fact.value is not None:
                self._size = int(size._fact.value)
        self.flow = flow

    @classmethod
    def one_of(cls, arrays: Sequence[TensorArray], flow: Any) -> TensorArray:
        """The array for a flow that comes out of a conditional or a loop as one of these."""
        result = copy(arrays[0])
        result.flow = flow
        result._size = result._size if all(array._size == result._size for array in arrays) else None
        known = [array._element_shape for array in arrays]
        # An array that nothing was written to yet takes the shape of the others' items.
        written = [shape for shape in known if shape is not None] if result._infer_shape else known
        result._element_shape = reduce(shapes.common, written or [None])
        return result

    @property
    def element_shape(self) -> TensorShape:
        return TensorShape.of(self._element_shape)

    @property
    def _type_spec(self) -> TensorArraySpec:
        return TensorArraySpec(self._element_shape, self.dtype, self.dynamic_size, self._infer_shape)

    def _sizes(self) -> Any:
        return shape_argument(self._element_shape)

    def _item(self, value: Any) -> Any:
        value = convert_to_tensor(value, dtype_hint=self.dtype)
        if value.dtype.base_dtype is not self.dtype:
            raise errors.InvalidArgumentError(
                f"Cannot write {value.dtype.name} to a TensorArray of {self.dtype.name}."
            )
        return value

    def _learn(self, shape: Shape) -> Shape:
        if not shapes.compatible(self._element_shape, shape):
            raise ValueError(
                f"Inconsistent shapes: saw {TensorShape.of(shape)} but expected {self.element_shape}. "
                "Items may differ in a TensorArray with infer_shape=False."
            )
        return shapes.merge(self._element_shape, shape) if self._infer_shape else self._element_shape

    def _changed(self, flow: Any, element_shape: Shape) -> TensorArray:
        result = self if executing_eagerly() else copy(self)
        result.flow, result._element_shape = flow, element_shape
        return result

    def _check_range(self, indices: Any, action: str, grows: bool) -> None:
        if executing_eagerly():
            size = int(self.size())
            for index in np.ravel(indices).tolist():
                if index < 0 or (index >= size and not grows):
                    raise errors.OutOfRangeError(
                        f"Tried to {action} index {index} of a TensorArray of size {size}."
                    )

    def size(self, name: str | None = None) -> Any:
        """The number of items."""
        return (
            raw.TensorListLength(self.flow, name=name)
            if self._size is None
            else convert_to_tensor(self._size)
        )

    def read(self, index: Any, name: str | None = None) -> Any:
        """One item, which is zeros if it was never written."""
        index = _indices(index)
        self._check_range(index, "read", False)
        if self._cleared is not None and executing_eagerly():
            if int(index) in self._cleared:
                raise errors.InvalidArgumentError(
                    f"Could not read index {int(index)} twice. Make the TensorArray with clear_after_read=False."
                )
            self._cleared.add(int(index))
        return raw.TensorListGetItem(self.flow, index, self._sizes(), element_dtype=self.dtype, name=name)

    def write(self, index: Any, value: Any, name: str | None = None) -> TensorArray:
        """The array with one item replaced."""
        index, value, grows = _indices(index), self._item(value), self.dynamic_size
        self._check_range(index, "write", grows)
        shape = self._learn(value._shape)
        if self._cleared and executing_eagerly():
            self._cleared.discard(int(index))
        flow = raw.TensorListSetItem(self.flow, index, value, resize_if_index_out_of_bounds=grows, name=name)
        return self._changed(flow, shape)

    def stack(self, name: str | None = None) -> Any:
        """All items, along a new first axis."""
        sizes = self._sizes()
        if executing_eagerly() and not int(self.size()) and not shapes.is_known(self._element_shape):
            sizes = shape_argument(tuple(size or 0 for size in self._element_shape or ()))
        return raw.TensorListStack(
            self.flow, sizes, element_dtype=self.dtype, num_elements=self._size, name=name
        )

    def gather(self, indices: Any, name: str | None = None) -> Any:
        """Some items, along a new first axis."""
        return raw.TensorListGather(
            self.flow, _indices(indices), self._sizes(), element_dtype=self.dtype, name=name
        )

    def concat(self, name: str | None = None) -> Any:
        """All items, joined along their first axis."""
        shape = self._element_shape and (None, *self._element_shape[1:])
        leading = np.zeros(0, np.int64)
        return raw.TensorListConcatV2(
            self.flow, shape_argument(shape), leading, element_dtype=self.dtype, name=name
        )[0]

    def _replaced(self, flow: Any, element_shape: Shape, count: int | None) -> TensorArray:
        if executing_eagerly() and not self.dynamic_size and (count or 0) > int(self.size()):
            raise ValueError(f"Cannot put {count} items in a TensorArray of size {int(self.size())}.")
        result = self._changed(flow, element_shape)
        if not self.dynamic_size and count is not None:
            result._size = count
        result._cleared = None if result._cleared is None else set()
        return result

    def unstack(self, value: Any, name: str | None = None) -> TensorArray:
        """The array whose items are the rows of a tensor."""
        value = self._item(value)
        shape = self._learn(value.shape[1:].plain)
        flow = raw.TensorListFromTensor(value, shape_argument(shape), name=name)
        return self._replaced(flow, shape, value.shape[0])

    def scatter(self, indices: Any, value: Any, name: str | None = None) -> TensorArray:
        """The array with the rows of a tensor written at these indices."""
        indices, value = _indices(indices), self._item(value)
        self._check_range(indices, "write", self.dynamic_size)
        shape = self._learn(value.shape[1:].plain)
        return self._changed(
            raw.TensorListScatterIntoExistingList(self.flow, value, indices, name=name), shape
        )

    def split(self, value: Any, lengths: Any, name: str | None = None) -> TensorArray:
        """The array whose items are runs of a tensor's rows."""
        value, lengths = self._item(value), raw.Cast(lengths, DstT=dtypes.int64)
        known = set(lengths._fact.ints() or ())
        shape = self._learn(value._shape and (known.pop() if len(known) == 1 else None, *value._shape[1:]))
        flow = raw.TensorListSplit(value, shape_argument(shape), lengths, name=name)
        return self._replaced(flow, shape, lengths.shape[0])

    def identity(self) -> TensorArray:
        """The same array, after the current control dependencies."""
        return self._changed(raw.Identity(self.flow), self._element_shape)

    def close(self, name: str | None = None) -> Any:
        """Does nothing: the items are freed with the array."""
        return raw.NoOp(name=name)

    def mark_used(self) -> None:
        """Does nothing: an unused array draws no warning."""

    def __repr__(self) -> str:
        return f"<tf.TensorArray dtype={self.dtype.name} element_shape={self.element_shape}>"


class TensorArraySpec(TypeSpec):
    """The type of a `TensorArray`."""

    value_type = TensorArray

    def __init__(
        self,
        element_shape: Any = None,
        dtype: Any = dtypes.float32,
        dynamic_size: bool = False,
        infer_shape: bool = True,
    ) -> None:
        self._element_shape, self._dtype = TensorShape(element_shape), dtypes.as_dtype(dtype)
        self._dynamic_size, self._infer_shape = bool(dynamic_size), infer_shape

    @staticmethod
    def from_value(value: TensorArray) -> TensorArraySpec:
        if not isinstance(value, TensorArray):
            raise TypeError(f"Expected a TensorArray, not {value!r:.100}.")
        return value._type_spec

    def _serialize(self) -> tuple[Any, ...]:
        return self._element_shape, self._dtype, self._dynamic_size, self._infer_shape

    def _comparable(self) -> tuple[Any, ...]:
        return self._serialize()[:3]

    @property
    def _handle(self) -> tuple[Fact, ...]:
        return (Fact(self._dtype, self._element_shape.plain),)

    @property
    def _component_specs(self) -> list[TensorSpec]:
        return [TensorSpec((), dtypes.variant)]

    def _to_components(self, value: Any) -> list[Any]:
        return [value.flow]

    def _from_components(self, components: Sequence[Any]) -> TensorArray:
        shape, dtype, dynamic_size, infer_shape = self._serialize()
        return TensorArray(
            dtype, None, dynamic_size, flow=components[0], infer_shape=infer_shape, element_shape=shape
        )
