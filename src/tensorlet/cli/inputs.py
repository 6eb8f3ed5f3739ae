"""From `--input` arguments to tensors."""

from __future__ import annotations

import json
import os
import zipfile
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from tensorlet.cli.terminal import shape_text
from tensorlet.core import dtypes, shapes
from tensorlet.core.specs import TensorSpec
from tensorlet.core.tensor import EagerTensor
from tensorlet.files import access


def _read_numpy(path: str) -> Any:
    """An array, or a dict of arrays."""
    with access.open_read(path) as file:
        try:
            found = np.load(file, allow_pickle=False)
            return found if isinstance(found, np.ndarray) else dict(found)
        except (ValueError, EOFError, zipfile.BadZipFile):
            raise ValueError(
                f"Cannot read {path}: it is not a NumPy file, is cut short, or holds pickled objects."
            ) from None


#: By file name extension. Each gives an array, or a dict of arrays by input name.
_READERS = {".npy": _read_numpy, ".npz": _read_numpy}


def _read(source: str) -> Any:
    if reader := _READERS.get(os.path.splitext(source)[1].lower()):
        return reader(source)
    try:
        return np.array(json.loads(source))
    except ValueError:
        raise ValueError(
            f"The input {source!r} is neither a {' or '.join(_READERS)} file nor a JSON literal of one shape."
        ) from None


def _named_arrays(argument: str, names: Collection[str]) -> Iterator[tuple[str, np.ndarray]]:
    name, equals, source = argument.partition("=")
    if not equals or (name not in names and access.exists(argument)):
        name, source = "", argument
    found = _read(source)
    if isinstance(found, dict) and not name:
        yield from found.items()
    elif isinstance(found, dict):
        if name not in found and len(found) != 1:
            raise ValueError(f"{source} has no array {name!r}. It has: {', '.join(found)}.")
        yield name, found[name] if name in found else next(iter(found.values()))
    elif name or len(names) == 1:
        yield name or next(iter(names)), found
    else:
        raise ValueError(
            f"Say which input {source} is for, as NAME={source}. The inputs: {', '.join(names)}."
        )


def _cast(name: str, array: np.ndarray, dtype: dtypes.DType) -> np.ndarray:
    """Floats may be rounded to a narrower float. No other value may change."""
    refusal = f"The input {name!r} must be {dtype.name}, but was given {array.dtype}"
    if dtype is dtypes.string and array.dtype.kind in "SU":
        return (np.char.encode(array, "utf-8") if array.dtype.kind == "U" else array).astype(object)
    if dtype.numpy.hasobject or array.dtype.kind not in ("biufc" if dtype.is_complex else "biuf"):
        raise ValueError(refusal + ".")
    if array.dtype == dtype.numpy:
        return array
    with np.errstate(all="ignore"):
        cast = array.astype(dtype.numpy)
        if array.dtype.kind in "fc" and (dtype.is_floating or dtype.is_complex):
            is_kept = np.isfinite(cast) == np.isfinite(array)
        else:
            is_kept = (cast.real.astype(array.dtype) == array) & ((cast.real < 0) == (array < 0))
    if not np.all(is_kept):
        raise ValueError(f"{refusal} values, such as {array[~is_kept].flat[0]}, that it cannot hold.")
    return cast


def read_inputs(
    arguments: list[str], specs: Mapping[str, TensorSpec], optional: Collection[str]
) -> dict[str, EagerTensor]:
    offer = ", ".join(f"{name} ({s.dtype.name} {shape_text(s.shape.plain)})" for name, s in specs.items())
    tensors = {}
    for name, array in (pair for argument in arguments for pair in _named_arrays(argument, specs)):
        if name not in specs:
            raise ValueError(f"The signature has no input {name!r}. Its inputs: {offer or 'none'}.")
        if name in tensors:
            raise ValueError(f"The input {name!r} is given twice.")
        spec = specs[name]
        if not shapes.compatible(spec.shape.plain, array.shape):
            raise ValueError(
                f"The input {name!r} must have the shape {shape_text(spec.shape.plain)}, "
                f"not {shape_text(array.shape)}."
            )
        tensors[name] = EagerTensor(np.asarray(_cast(name, array, spec.dtype), order="C"), spec.dtype)
    if missing := [name for name in specs if name not in tensors and name not in optional]:
        raise ValueError(f"Give --input {missing[0]}=FILE.npy. The signature's inputs: {offer}.")
    return tensors
