"""CuPy as a backend. docs/gpu.md lists what this relies on."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any

import cupy
import numpy as np

from tensorlet.core import errors
from tensorlet.core.arrays import STANDARD, Array
from tensorlet.formats.dlpack import Memory
from tensorlet.runtime.devices.gpu.backend import Backend

#: CUDA's runtime and its driver share this code.
_OUT_OF_MEMORY = 2
_CUDA_ERRORS = (cupy.cuda.runtime.CUDARuntimeError, cupy.cuda.driver.CUDADriverError)


def _running(scan: Any, start: int, x: Array, *, axis: int, include_initial: bool = False) -> Array:
    if include_initial:
        x = cupy.concatenate([cupy.full((*x.shape[:axis], 1, *x.shape[axis:][1:]), start, x.dtype), x], axis)
    return scan(x, axis, x.dtype)


_LIBRARY = SimpleNamespace(
    **{name: getattr(cupy, name) for name in STANDARD if hasattr(cupy, name)}
    | {
        # CuPy 14.0 lacks these.
        "isdtype": np.isdtype,
        "cumulative_sum": partial(_running, cupy.cumsum, 0),
        "cumulative_prod": partial(_running, cupy.cumprod, 1),
    }
)


class CupyBackend(Backend):
    """All work goes to the card's legacy default stream, whichever thread asks and whatever stream it has set."""

    library = _LIBRARY

    def __init__(self, ordinal: int) -> None:
        self.ordinal, self.placement = ordinal, {}

    @staticmethod
    def count() -> int:
        """How many cards there are. Without a driver, none."""
        try:
            return 0 if cupy.cuda.runtime.is_hip else cupy.cuda.runtime.getDeviceCount()
        except _CUDA_ERRORS:
            return 0

    def details(self) -> dict[str, Any]:
        found = cupy.cuda.runtime.getDeviceProperties(self.ordinal)
        return {"device_name": found["name"].decode(), "compute_capability": (found["major"], found["minor"])}

    @contextmanager
    def activated(self) -> Iterator[None]:
        try:
            with cupy.cuda.Device(self.ordinal), cupy.cuda.Stream.null:
                yield
        except _CUDA_ERRORS as error:
            if error.status == _OUT_OF_MEMORY:
                raise MemoryError(str(error)) from None
            raise errors.InternalError(f"CUDA failed on GPU:{self.ordinal}: {error}") from error

    def upload(self, array: Array) -> Array:
        return cupy.asarray(array, order="C", blocking=True)

    def download(self, array: Array) -> Array:
        return cupy.asnumpy(array)

    def copy(self, array: Array) -> Array:
        return array.copy(order="C")

    def synchronize(self) -> None:
        cupy.cuda.Device(self.ordinal).synchronize()

    def erf(self, x: Array) -> Array:
        from cupyx.scipy.special import erf

        return erf(x)

    def erfc(self, x: Array) -> Array:
        from cupyx.scipy.special import erfc

        return erfc(x)

    def scatter(self, how: str, target: Array, rows: Array, updates: Array) -> Array:
        # CUDA's atomic operations take only real numbers of four or eight bytes.
        if target.dtype.kind == "c":
            result = cupy.empty(target.shape, target.dtype)
            result.real = self.scatter(how, target.real, rows, updates.real)
            result.imag = self.scatter(how, target.imag, rows, updates.imag)
            return result
        if target.dtype == np.int64:
            # CuPy 14.0 has them only for unsigned words, which are in the same order once the sign is flipped.
            sign = np.uint64(0 if how == "add" else 1 << 63)
            start, words = (array.astype(np.uint64) ^ sign for array in (target, updates))
            return (self.scatter(how, start, rows, words) ^ sign).astype(np.int64)
        wide = target.dtype if target.dtype.itemsize >= 4 else np.int32
        result = target.astype(wide, order="C")
        combine = {"add": cupy.add, "min": cupy.minimum, "max": cupy.maximum}[how]
        combine.at(result, rows, updates.astype(wide, copy=False))
        if how != "add" and target.dtype.kind == "f":
            # The atomic minimum and maximum pass over NaN.
            spoiled = self.scatter("add", cupy.isnan(target), rows, cupy.isnan(updates))
            return cupy.where(spoiled, target.dtype.type(np.nan), result)
        return result.astype(target.dtype, copy=False)

    def export(self, array: Array, stream: Any, max_version: Any) -> Any:
        return array.__dlpack__(stream=stream, max_version=max_version)

    def view(self, memory: Memory) -> Array:
        storage, shape = memory.dtype.numpy, memory.shape
        if 0 in shape:
            return cupy.empty(shape, storage)
        steps = memory.strides or [int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]
        strides = tuple(step * storage.itemsize for step in steps)
        # With negative strides, the first element is not at the lowest address.
        reaches = [stride * (size - 1) for stride, size in zip(strides, shape)]
        below, extent = -sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches)) + storage.itemsize
        block = cupy.cuda.UnownedMemory(memory.address - below, extent, memory.owner, self.ordinal)
        return cupy.ndarray(shape, storage, cupy.cuda.MemoryPointer(block, below), strides)
