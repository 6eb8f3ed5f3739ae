"""Prints or stores what a run gives."""

from __future__ import annotations

import functools
import os
import zipfile
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from tensorlet.cli.terminal import plain, shape_text
from tensorlet.core import dtypes, nest
from tensorlet.files import access

Outputs = Mapping[str, Any]


def _dense(outputs: Outputs) -> Iterator[tuple[str, Any]]:
    """A sparse or ragged output comes apart into numbered components."""
    for name in sorted(outputs):
        parts = nest.flatten(outputs[name], expand_composites=True)
        for index, part in enumerate(parts):
            yield (name if part is outputs[name] else f"{name}/{index}"), part


def _print(outputs: Outputs) -> None:
    for name, tensor in _dense(outputs):
        print(f"{plain(name)}: {tensor.dtype.name} {shape_text(tensor._shape)}")
        print(np.asarray(tensor.numpy(), tensor.dtype.numpy))


def _storable(name: str, tensor: Any) -> Iterator[tuple[str, np.ndarray]]:
    """Arrays that NumPy loads without pickle or ml_dtypes."""
    array = np.asarray(tensor.numpy(), tensor.dtype.numpy)
    if tensor.dtype is dtypes.string:
        yield name, array.astype(bytes)
        # NumPy's strings drop trailing NULs.
        if any(item.endswith(b"\0") for item in array.flat):
            yield f"{name}/lengths", np.array([len(item) for item in array.flat]).reshape(array.shape)
    else:
        yield name, array.astype(np.float32) if tensor.dtype is dtypes.bfloat16 else array


def _write_npz(path: str, outputs: Outputs) -> None:
    with access.write_atomically(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in (pair for output in _dense(outputs) for pair in _storable(*output)):
            with archive.open(name + ".npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


#: By file name extension.
_WRITERS = {".npz": _write_npz}


def choose_writer(path: str | None) -> Callable[[Outputs], None]:
    """Checks the path before the model runs."""
    if path is None:
        return _print
    writer = _WRITERS.get(os.path.splitext(path)[1].lower())
    if writer is None:
        raise ValueError(f"The output file's name must end in {' or '.join(_WRITERS)}, unlike {path}.")
    return functools.partial(writer, path)
