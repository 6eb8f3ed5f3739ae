"""The messages that carry tensors, written by hand: an array's bytes are copied once, in the last join."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any

from tensorlet.cluster.wire import handles
from tensorlet.core import dtypes, errors
from tensorlet.core.dtypes import DType
from tensorlet.core.tensor import EagerTensor
from tensorlet.formats import tensors
from tensorlet.formats.coding import varint

#: Buffers of bytes that make a message when joined.
Pieces = list[Any]

#: A value of this size costs less to send along unasked than to ask for.
SMALL_BYTES = 1024
_COPIED_BYTES = 4096
#: Room for the fields around a message's tensors.
_FRAMING_BYTES = 1024


@functools.lru_cache(maxsize=4096)
def _header(number: int, size: int) -> bytes:
    return varint(number << 3 | 2) + varint(size)


@functools.cache
def _tag(number: int) -> bytes:
    return varint(number << 3)


def size_of(pieces: Iterable[Any]) -> int:
    return sum(map(len, pieces))


def nested(number: int, pieces: Sequence[Any]) -> Pieces:
    """A field that holds a message, a string or bytes."""
    return [_header(number, sum(map(len, pieces))), *pieces]


def field(number: int, data: bytes) -> bytes:
    """The same, for data that is cheap to copy."""
    return _header(number, len(data)) + data


def integer(number: int, value: int) -> bytes:
    return _tag(number) + varint(value & (2**64 - 1))


def signed(value: int) -> int:
    """The int64 with the bits of a uint64."""
    return value - (value >> 63 << 64)


@functools.lru_cache(maxsize=4096)
def shape_field(number: int, shape: tuple[int, ...]) -> bytes:
    return field(number, tensors.shape_to_proto(shape).SerializeToString())


@functools.lru_cache(maxsize=4096)
def _tensor_header(dtype: DType, shape: tuple[int, ...], size: int) -> bytes:
    return integer(1, dtype.as_datatype_enum) + shape_field(2, shape) + _header(4, size)


def tensor_pieces(tensor: EagerTensor, device: str = "") -> Pieces:
    """A `TensorProto`. A resource's needs the name of its device."""
    array, dtype = tensor._array, tensor.dtype
    if dtype is dtypes.string:
        strings = b"".join([field(8, item) for item in array.flat])
        return [integer(1, dtype.as_datatype_enum), shape_field(2, array.shape), strings]
    if not dtype.is_numpy_compatible:
        return [handles.to_proto(tensor, device).SerializeToString()]
    content = array.tobytes() if array.nbytes <= _COPIED_BYTES else tensors.bytes_of(array)
    return [_tensor_header(dtype, array.shape, array.nbytes), content]


@functools.lru_cache(maxsize=4096)
def _input_header(dtype: DType, shape: tuple[int, ...], size: int) -> bytes:
    header = _tensor_header(dtype, shape, size)
    inner = _header(2, len(header) + size)
    return _header(10, len(inner) + len(header) + size) + inner + header


def input_pieces(tensor: EagerTensor) -> Pieces:
    """A value as an input of an `Operation`."""
    array = tensor._array
    if array.nbytes > _COPIED_BYTES or array.dtype.hasobject:
        return nested(10, nested(2, tensor_pieces(tensor)))
    return [_input_header(tensor.dtype, array.shape, array.nbytes), array.tobytes()]


read_tensor = handles.from_proto


def check_size(size: int, limit: int, what: str) -> None:
    if size + _FRAMING_BYTES > limit:
        raise errors.ResourceExhaustedError(
            f"{what} takes {size:,} bytes, which is too large for one message between tasks: "
            f"the limit is {limit:,} bytes. Move it in smaller parts."
        )


def is_small(tensor: EagerTensor) -> bool:
    array = tensor._array
    if tensor.dtype is dtypes.string:
        return array.nbytes <= SMALL_BYTES and size_of(array.flat) <= SMALL_BYTES
    return array.nbytes <= SMALL_BYTES and not array.dtype.hasobject
