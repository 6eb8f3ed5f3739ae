"""Variables and tensor lists are host objects, which on a card hold the card's arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorlet.core.arrays import Array, Namespace
from tensorlet.core.resources import VariableState
from tensorlet.ops.containers import Optional, TensorList

if TYPE_CHECKING:
    from tensorlet.runtime.devices.gpu.device import GpuDevice


class HostView(VariableState):
    """A card's variable for an op that runs on the CPU: each read and each write is a copy."""

    __slots__ = ("_device", "_variable")

    def __init__(self, device: GpuDevice, variable: VariableState) -> None:
        self._device, self._variable = device, variable
        self.dtype, self.shape, self.name, self.lock = (
            variable.dtype,
            variable.shape,
            variable.name,
            variable.lock,
        )
        self._array = self._source = None

    version = property(lambda self: self._variable.version)

    def peek(self) -> Array:
        with self._device.working():
            return self._device.xp.download(self._variable.read())

    read = peek

    def write(self, array: Array, source: Callable[[], Any] | None = None) -> None:
        array = source() if array is None and source is not None else array
        with self._device.working():
            self._variable.write(None if array is None else self._device.xp.upload(np.asarray(array)))

    def update(self, change: Callable[..., Any], *arguments: Any) -> None:
        with self.lock:
            change(array := self.read(), *arguments)
            self.write(array)


class Item:
    """A card's array in a tensor list or an optional, with the little of NumPy's surface that their kernels use."""

    __slots__ = ("array", "dtype", "ndim", "shape", "xp")
    # Makes NumPy hand `array + item` to the item.
    __array_ufunc__ = None

    def __init__(self, xp: Namespace, array: Array, dtype: np.dtype[Any]) -> None:
        self.xp, self.array, self.dtype, self.shape, self.ndim = xp, array, dtype, array.shape, array.ndim

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Item:
        return Item(self.xp, self.array[index if type(index) is tuple else (index, ...)], self.dtype)

    def __add__(self, other: Any) -> Item:
        return Item(self.xp, self.array + array_of(self.xp, other), self.dtype)

    __radd__ = __add__

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        xp = self.xp
        if function is np.zeros_like:
            return Item(xp, xp.zeros_like(self.array), self.dtype)
        if function not in (np.stack, np.concatenate):
            return NotImplemented
        join = xp.stack if function is np.stack else xp.concat
        return Item(xp, join([array_of(xp, item) for item in arguments[0]], axis=0), self.dtype)


def array_of(xp: Namespace, item: Any) -> Array:
    """The card's array for an item. Those never set are host zeros, which need no copy."""
    if isinstance(item, Item):
        return item.array
    is_blank = not item.tobytes().strip(b"\0")
    return xp.zeros(item.shape, getattr(xp, item.dtype.name)) if is_blank else xp.asarray(item)


def on_host(device: GpuDevice, held: Any) -> Any:
    """An array, or an object in one, with all that it holds within the host's reach."""
    if isinstance(held, Item):
        return device.xp.download(held.array)
    if isinstance(held, VariableState):
        return HostView(device, held)
    if isinstance(held, TensorList):
        return TensorList(
            held.dtype, held.shape, [on_host(device, item) for item in held.items], held.max_size
        )
    if isinstance(held, Optional) and held.values is not None:
        return Optional(tuple(on_host(device, value) for value in held.values), held.dtypes)
    if isinstance(held, np.ndarray) and held.dtype.hasobject:
        result = np.empty(held.shape, object)
        for position, each in np.ndenumerate(held):
            result[position] = on_host(device, each)
        return result
    return held
