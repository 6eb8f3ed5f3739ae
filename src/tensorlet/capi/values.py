"""Conversions that several families of functions share."""

from __future__ import annotations

import ctypes
import itertools
import weakref
from collections.abc import Sequence
from typing import Annotated, Any

from tensorlet.capi.kinds import Address, Array, Const, Size, Spelled
from tensorlet.core import dtypes, errors
from tensorlet.core.arrays import box
from tensorlet.core.sites import Scope
from tensorlet.core.tensor import HOST_DEVICE, EagerTensor
from tensorlet.runtime.settings import settings

#: Byte strings come as their addresses and their lengths, and shapes as their addresses and their ranks.
StringAddresses = Annotated[Array[Address], Spelled("const void* const*")]
Lengths = Const[Array[Size]]

_kept: dict[str, str] = {}
_exported: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_serials = itertools.count(1)


def kept(text: str) -> str:
    """A string that C may point to for ever. Only for names of which there are few."""
    return _kept.setdefault(text, text)


def text_of(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def bytes_of(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def bytes_at(address: int, length: int) -> bytes:
    if length and not address:
        raise errors.InvalidArgumentError("A value in the list is null.")
    return ctypes.string_at(address, length)


def text_at(address: int | None) -> bytes:
    if not address:
        raise errors.InvalidArgumentError("A string is null.")
    return ctypes.string_at(address)


def shape_of(dims: Sequence[int] | None, rank: int) -> tuple[int | None, ...] | None:
    if rank < 0:
        return None
    if dims is None or any(size < -1 for size in dims):
        raise errors.InvalidArgumentError(f"A shape of rank {rank} cannot have the sizes {dims}.")
    return tuple(None if size == -1 else size for size in dims)


def shape_at(address: int, rank: int) -> tuple[int | None, ...] | None:
    data = bytes_at(address, max(rank, 0) * ctypes.sizeof(ctypes.c_int64))
    return shape_of(memoryview(data).cast("q").tolist(), rank)


def dims_of(shape: Sequence[int | None] | None) -> list[int]:
    return [-1 if size is None else size for size in shape or ()]


def item_at(items: Sequence[Any], index: int, what: str) -> Any:
    if not 0 <= index < len(items):
        raise errors.InvalidArgumentError(f"There is no {what} {index}: the count is {len(items)}.")
    return items[index]


def store_strings(
    strings: Sequence[bytes], addresses: list[int], lengths: list[int], storage: int, size: int
) -> None:
    """Packs strings into the caller's storage, with no terminators."""
    packed = b"".join(strings)
    if len(packed) > size or (packed and not storage):
        raise errors.InvalidArgumentError(f"Not enough storage: the strings take {len(packed)} bytes.")
    ctypes.memmove(storage, packed, len(packed))
    lengths += map(len, strings)
    addresses += list(itertools.accumulate(lengths, initial=storage))[:-1]


def parse(message: str, data: bytes) -> Any:
    """A serialized proto from the caller."""
    from tensorlet.formats import protos

    try:
        return protos.parse_binary(getattr(protos, message), data, "the bytes")
    except errors.DataLossError:
        raise errors.InvalidArgumentError(f"Invalid {message}: the bytes cannot be parsed.") from None


def apply_thread_count(config: Any) -> None:
    """As in TensorFlow, the first ConfigProto that names a number of threads sets it for the process."""
    if config is not None and config.intra_op_parallelism_threads > 0 and not settings.threads:
        settings.change(threads=config.intra_op_parallelism_threads)


def exported(array: Any, dtype: dtypes.DType) -> tuple[Any, dtypes.DType]:
    """What a TF_Tensor is made from."""
    if dtype is dtypes.variant or (dtype is dtypes.resource and array.shape):
        raise errors.UnimplementedError(
            f"A TF_Tensor cannot hold a {dtype.name} of shape {list(array.shape)}."
        )
    if dtype is not dtypes.resource:
        return array, dtype
    from tensorlet.formats import protos

    _exported[serial := next(_serials)] = resource = array[()]
    handle = protos.ResourceHandleProto(
        device=HOST_DEVICE, name=getattr(resource, "name", ""), hash_code=serial
    )
    return handle.SerializeToString(), dtype


def resource_of(data: bytes, scope: Scope | None) -> Any:
    """The handle for the bytes of a TF_Tensor: one that `exported` made, or one that names a resource."""
    try:
        handle = parse("ResourceHandleProto", data)
    except errors.InvalidArgumentError:
        raise errors.InvalidArgumentError(
            "Malformed TF_RESOURCE tensor: its bytes are not a handle."
        ) from None
    resource = _exported.get(handle.hash_code)
    if resource is None and scope is not None:
        container = "" if handle.container == "localhost" else handle.container
        resource = scope.resources.get((container, handle.name))
    if resource is None:
        raise errors.FailedPreconditionError(f"The resource '{handle.name}' does not exist.")
    return box(resource)


def tensor_of(value: tuple[Any, dtypes.DType], copy: bool = False) -> EagerTensor:
    array, dtype = value
    return EagerTensor(
        resource_of(array, None) if dtype is dtypes.resource else array.copy() if copy else array, dtype
    )
