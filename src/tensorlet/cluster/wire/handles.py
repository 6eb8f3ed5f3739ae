"""Tensor lists and resource handles between tasks. A list travels whole, and a resource stays where it is."""

from __future__ import annotations

import secrets
import weakref
from typing import Any

from tensorlet.core import dtypes, errors
from tensorlet.core.arrays import box
from tensorlet.core.tensor import EagerTensor
from tensorlet.formats import protos, tensors
from tensorlet.formats.coding import Cursor, varint
from tensorlet.ops.containers import TensorList

_LIST, _CONTAINER = "tensorflow::TensorList", "tensorlet"
#: The resources whose handles have been sent out, under names that cannot be guessed.
_lent: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
_names: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()


class ForeignResource:
    """What a handle holds when its resource is in another task."""

    def __init__(self, proto: Any) -> None:
        self.proto = proto


def _write_list(proto: Any, held: Any) -> None:
    if not isinstance(held, TensorList):
        raise errors.UnimplementedError(
            "Of variant tensors, only a single tensor list can be copied to another task."
        )
    unset = [index for index, item in enumerate(held.items) if item is None]
    numbers = [len(unset), *unset, held.dtype.as_datatype_enum, held.max_size & (2**64 - 1)]
    proto.type_name = _LIST
    proto.metadata = b"".join(map(varint, numbers)) + tensors.shape_to_proto(held.shape).SerializeToString()
    for item in held.items:
        if item is not None and held.dtype.is_numpy_compatible:
            tensors.fill_tensor(proto.tensors.add(), item, held.dtype)
        elif item is not None:
            proto.tensors.append(to_proto(EagerTensor(item, held.dtype), ""))


def _read_list(proto: Any) -> TensorList:
    if proto.type_name != _LIST:
        raise errors.UnimplementedError(
            f"A variant of type '{proto.type_name}' cannot be copied between tasks."
        )
    cursor = Cursor(proto.metadata, "a tensor list")
    unset = set(cursor.varints(cursor.varint()))
    dtype, most = tensors.dtype_from_enum(cursor.varint()), cursor.varint()
    shape = protos.parse_binary(protos.TensorShapeProto, proto.metadata[cursor.position :], "a tensor list")
    given = [from_proto(each) for each in reversed(proto.tensors)]
    if any(each.dtype is not dtype for each in given):
        raise errors.InvalidArgumentError(f"A list of {dtype.name} tensors holds one of another dtype.")
    items = [None if index in unset else given.pop()._array for index in range(len(unset) + len(given))]
    return TensorList(dtype, tensors.shape_from_proto(shape), items, most if most < 2**63 else -1)


def to_proto(tensor: EagerTensor, device: str) -> Any:
    """The `TensorProto` of a variant, or of a resource of that device."""
    proto = protos.TensorProto(dtype=tensor.dtype.as_datatype_enum, tensor_shape={})
    held = tensor._array[()]
    if tensor.dtype is dtypes.variant:
        _write_list(proto.variant_val.add(), held)
    elif isinstance(held, ForeignResource):
        proto.resource_handle_val.append(held.proto)
    elif device and tensor._array.shape == ():
        _lent[name := _names.setdefault(held, secrets.token_hex(16))] = held
        proto.resource_handle_val.add(device=device, container=_CONTAINER, name=name)
    else:
        raise errors.UnimplementedError("A resource cannot be copied to another task.")
    return proto


def _only(listed: Any, proto: Any, message_class: Any) -> Any:
    if proto.tensor_shape.dim or len(listed) + bool(proto.tensor_content) != 1:
        raise errors.UnimplementedError("Only single resources and variants can be copied between tasks.")
    if listed:
        return listed[0]
    cursor = Cursor(proto.tensor_content, "a handle")
    return protos.parse_binary(message_class, cursor.take(cursor.varint()), "a handle")


def from_proto(proto: Any) -> EagerTensor:
    """A tensor of any dtype."""
    if proto.dtype == dtypes.variant.as_datatype_enum:
        return EagerTensor(
            box(_read_list(_only(proto.variant_val, proto, protos.VariantTensorDataProto))), dtypes.variant
        )
    if proto.dtype == dtypes.resource.as_datatype_enum:
        handle = _only(proto.resource_handle_val, proto, protos.ResourceHandleProto)
        held = _lent.get(handle.name) if handle.container == _CONTAINER else None
        return EagerTensor(box(ForeignResource(handle) if held is None else held), dtypes.resource)
    return EagerTensor(*tensors.tensor_to_array(proto))
