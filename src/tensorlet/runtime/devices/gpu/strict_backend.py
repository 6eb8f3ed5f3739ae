"""A stand-in for a card, on one of array-api-strict's devices.

That library refuses whatever the standard does not promise, and any implicit trip to NumPy. Its memory is
really the host's, which is how the primitives here, that a card would have as kernels, reach it.
"""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import array_api_strict as strict
import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.arrays import Array
from tensorlet.formats import dlpack
from tensorlet.formats.dlpack import Memory
from tensorlet.ops.array.scattering import scatter_combine
from tensorlet.ops.math import error_functions
from tensorlet.runtime.devices.gpu.backend import Backend


def _memory_of(array: Array) -> Array:
    return np.asarray(array._array)


class StrictBackend(Backend):
    """Card 0 or card 1."""

    library = strict

    def __init__(self, ordinal: int) -> None:
        self.ordinal, self.placement = ordinal, {"device": strict.Device(f"device{ordinal + 1}")}

    def _over(self, array: Array) -> Array:
        return strict.asarray(np.asarray(array), **self.placement)

    def activated(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def upload(self, array: Array) -> Array:
        return self._over(np.array(array, order="C"))

    def download(self, array: Array) -> Array:
        return np.array(_memory_of(array), order="C")

    def copy(self, array: Array) -> Array:
        return self._over(np.array(_memory_of(array), order="C"))

    def synchronize(self) -> None:
        """Its work is done when a call returns."""

    def erf(self, x: Array) -> Array:
        return self._over(error_functions.erf(_memory_of(x)))

    def erfc(self, x: Array) -> Array:
        return self._over(error_functions.erfc(_memory_of(x)))

    def scatter(self, how: str, target: Array, rows: Array, updates: Array) -> Array:
        return self._over(scatter_combine(how, *map(_memory_of, (target, rows, updates))))

    def export(self, array: Array, stream: Any, max_version: Any) -> Any:
        held = _memory_of(array)
        memory = Memory(held.ctypes.data, held.shape, dtypes.as_dtype(held.dtype), held)
        return dlpack.produce(
            memory._replace(device=(dlpack.CUDA, self.ordinal)),
            versioned=max_version is not None and max_version[0] >= dlpack.VERSION[0],
        )

    def view(self, memory: Memory) -> Array:
        return self._over(dlpack.as_array(memory, memory.dtype.numpy))
