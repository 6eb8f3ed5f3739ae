"""DLPack, with its unversioned DLManagedTensor."""

from __future__ import annotations

import ctypes

from tensorlet.capi import callbacks
from tensorlet.capi.functions.contexts import TFE_Context
from tensorlet.capi.functions.handles import TFE_TensorHandle
from tensorlet.capi.kinds import Address, Status
from tensorlet.core import errors
from tensorlet.core.tensor import EagerTensor
from tensorlet.formats import dlpack as structures
from tensorlet.runtime import dlpack
from tensorlet.runtime.devices.executors import finished

HEADER = "eager/dlpack.h"
_NAME = b"dltensor"
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


def TFE_HandleToDLPack(handle: TFE_TensorHandle, status: Status) -> Address:
    """A DLManagedTensor on the handle's memory, whose deleter the caller must call."""
    tensor = finished(handle.tensor)
    structures.type_code(tensor.dtype)
    if isinstance(tensor, EagerTensor):
        handle.shared_array()
    capsule = tensor.__dlpack__()
    address = structures._pointer_of(capsule, _NAME)
    structures._rename(capsule, structures._USED_NAMES[_NAME])
    return address


def TFE_HandleFromDLPack(managed: Address, status: Status, context: TFE_Context) -> TFE_TensorHandle:
    """Takes over a DLManagedTensor, unless it fails. Row-major memory is shared, and any other is copied."""
    if not managed:
        raise errors.InvalidArgumentError("Invalid `managed`: it is null.")
    return TFE_TensorHandle(dlpack.from_dlpack(_new_capsule(managed, _NAME, None)))


def TFE_CallDLManagedTensorDeleter(managed: Address) -> None:
    if managed and (deleter := structures._Managed.from_address(managed).deleter):
        callbacks.call(deleter, managed)
