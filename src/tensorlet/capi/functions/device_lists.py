"""The lists of a session's or a context's devices."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterable

from tensorlet.capi import values
from tensorlet.capi.kinds import Const, Consumed, Int64, Status, UInt64
from tensorlet.core.device_names import as_spec

HEADER = "c_api.h"
#: What TensorFlow reports for a CPU. It is no limit there either.
_NOMINAL_MEMORY = 256 << 20


class TF_DeviceList:
    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(names)


def TF_DeleteDeviceList(devices: Consumed[TF_DeviceList]) -> None:
    pass


def TF_DeviceListCount(devices: Const[TF_DeviceList]) -> int:
    return len(devices.names)


def TF_DeviceListName(devices: Const[TF_DeviceList], index: int, status: Status) -> str:
    return values.item_at(devices.names, index, "device")


def TF_DeviceListType(devices: Const[TF_DeviceList], index: int, status: Status) -> str:
    return values.kept(as_spec(TF_DeviceListName(devices, index, None)).device_type or "")


def TF_DeviceListMemoryBytes(devices: Const[TF_DeviceList], index: int, status: Status) -> Int64:
    """A nominal figure, which limits nothing."""
    TF_DeviceListName(devices, index, None)
    return _NOMINAL_MEMORY


def TF_DeviceListIncarnation(devices: Const[TF_DeviceList], index: int, status: Status) -> UInt64:
    """A number that differs between devices and between processes."""
    return os.getpid() << 32 | zlib.crc32(TF_DeviceListName(devices, index, None).encode())
