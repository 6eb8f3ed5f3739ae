"""Writes named arrays as safetensors or `.npz`, holding one in memory at a time."""

from __future__ import annotations

import json
import math
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import IO

import numpy as np

from tensorlet.core.dtypes import DType
from tensorlet.formats import tensors

SAFETENSORS_TYPES = {
    **{f"{name}{bits}": f"{name[0].upper()}{bits}" for name in ("int", "uint") for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    **{"bool": "BOOL", "bfloat16": "BF16", "complex64": "C64"},
}
#: NumPy's strings drop trailing NULs. Where that matters, the true lengths are stored under this suffix.
LENGTHS = "/lengths"


def write_safetensors(
    file: IO[bytes], specs: Mapping[str, tuple[DType, tuple[int, ...]]], read: Callable[[str], np.ndarray]
) -> None:
    # The widest types come first, which keeps every tensor aligned.
    names = sorted(specs, key=lambda name: (-specs[name][0].size, name))
    header, end = {}, 0
    for name in names:
        (dtype, shape), start = specs[name], end
        end += math.prod(shape) * dtype.size
        header[name] = {
            "dtype": SAFETENSORS_TYPES[dtype.numpy.name],
            "shape": shape,
            "data_offsets": [start, end],
        }
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    file.write(len(text).to_bytes(8, "little") + text)
    for name in names:
        file.write(tensors.bytes_of(read(name)).data)


def storable(name: str, array: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Arrays that NumPy loads without pickle or ml_dtypes."""
    if array.dtype.hasobject:
        yield name, array.astype(bytes)
        if any(item.endswith(b"\0") for item in array.flat):
            yield name + LENGTHS, np.array([len(item) for item in array.flat]).reshape(array.shape)
    else:
        yield name, array if array.dtype.isbuiltin != 2 else array.astype(np.float32)


def open_member(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    return archive.open(name + ".npy", "w", force_zip64=True)


def add_arrays(archive: zipfile.ZipFile, arrays: Iterable[tuple[str, np.ndarray]]) -> None:
    for name, array in (pair for named in arrays for pair in storable(*named)):
        with open_member(archive, name) as member:
            np.lib.format.write_array(member, array, allow_pickle=False)
