"""`tf.make_tensor_proto` and `tf.make_ndarray`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.conversion import make_tensor
from tensorlet.core.shapes import TensorShape
from tensorlet.formats import protos, tensors

# TensorFlow lists these value by value, and clients of its protos count on that.
_LISTED = (dtypes.bool, dtypes.uint16, dtypes.complex64, dtypes.complex128)


def make_tensor_proto(
    values: Any,
    dtype: Any = None,
    shape: Any = None,
    verify_shape: bool = False,
    allow_broadcast: bool = False,
) -> Any:
    """A `TensorProto` of the values. If `shape` holds more, the last value stands for the rest."""
    if verify_shape and allow_broadcast:
        raise ValueError("verify_shape and allow_broadcast cannot both be set.")
    if hasattr(values, "tensor_content"):
        return values
    tensor = make_tensor(values, None if dtype is None else dtypes.as_dtype(dtype).base_dtype)
    array = tensor.__array__()
    sizes = array.shape if shape is None else tuple(TensorShape(shape).as_list())
    count = math.prod(sizes)
    if (verify_shape and sizes != array.shape) or (allow_broadcast and array.size not in (1, count)):
        raise TypeError(f"Expected Tensor's shape: {sizes}, but got {array.shape}.")
    if array.size > count:
        raise ValueError(f"Too many elements provided. Takes at most {count}, but got {array.size}.")
    if array.size == count and tensor.dtype not in _LISTED:
        return tensors.array_to_tensor(array.reshape(sizes), tensor.dtype)
    proto = protos.TensorProto(dtype=tensor.dtype.as_datatype_enum)
    tensors.fill_shape(proto.tensor_shape, sizes)
    tensors.list_values(proto, array, tensor.dtype)
    return proto


def make_ndarray(tensor: Any) -> np.ndarray:
    """The value of a `TensorProto`, as a new array."""
    return np.require(tensors.tensor_to_array(tensor)[0], requirements="W")
