"""Prints or stores what a run gives, a batch at a time."""

from __future__ import annotations

import base64
import codecs
import contextlib
import csv
import functools
import io
import itertools
import json
import os
import re
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any, NamedTuple

import numpy as np

from tensorlet.cli.reading.batches import Batch
from tensorlet.cli.reading.sources import SPARSE_PARTS
from tensorlet.cli.terminal import plain, shape_text
from tensorlet.core import nest
from tensorlet.core.specs import CompositeTensor
from tensorlet.files import access
from tensorlet.formats import weight_files

_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
#: What a spreadsheet would run as a formula, or turn into a number or a date that reads differently.
_NOT_TEXT = re.compile(
    r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|(?![1-9]\d{0,10}\Z|0\Z)\d[\d.,:/%eE+\- ]*\Z"
)


class Result(NamedTuple):
    #: Arrays, sparse tensors and ragged tensors.
    outputs: dict[str, Any]
    #: The length of the first axis, along which results are joined. None for the result of whole arrays.
    length: int | None
    #: An output that has no item for each row, if there is one.
    misfit: str | None = None


Results = Iterator[Result]


def _array(tensor: Any) -> Any:
    return tensor if isinstance(tensor, CompositeTensor) else np.asarray(tensor.numpy(), tensor.dtype.numpy)


def _length(value: Any) -> int | None:
    if isinstance(value, np.ndarray):
        return len(value) if value.ndim else None
    return int(value.dense_shape[0] if hasattr(value, "dense_shape") else value.nrows())


def _stacked(value: Any) -> Any:
    """With a new first axis of one."""
    import tensorlet as tf

    return tf.sparse.expand_dims(value, 0) if hasattr(value, "dense_shape") else value[None]


def result_of(batch: Batch, tensors: Mapping[str, Any]) -> Result:
    outputs = {name: _array(tensors[name]) for name in sorted(tensors) if tensors[name] is not None}
    if not batch.rows:
        return Result(outputs, None)
    count = len(batch.rows)
    misfit = next((name for name, value in outputs.items() if _length(value) != count), None)
    if not batch.has_axis or (misfit and count == 1):
        is_row = {name: batch.has_axis and _length(value) == 1 for name, value in outputs.items()}
        outputs, misfit = {name: v if is_row[name] else _stacked(v) for name, v in outputs.items()}, None
    kept = {}
    for name in batch.rows[0].kept:
        cells = [row.kept.get(name) for row in batch.rows]
        column = kept[f"input/{name}" if name in outputs else name] = np.empty(count, object)
        column[:] = [cell.encode(errors="replace") if type(cell) is str else cell for cell in cells]
    return Result(kept | outputs, count, misfit)


def _joinable(results: Results) -> Results:
    """A result that cannot be cut into rows must be the only one."""
    first = next(results)
    second = next(results, None) if first.misfit else None
    for result in itertools.chain([first], [second] if second else [], results):
        if result.misfit and (second or result is not first):
            raise ValueError(
                f"The output {result.misfit!r} has no item for each row, so batches cannot be joined. "
                "Choose other outputs with --fetch, or pass --batch 1 or a --batch that holds all rows."
            )
        yield result._replace(length=None) if result.misfit else result


def _plain_item(item: Any) -> Any:
    if isinstance(item, list):
        return list(map(_plain_item, item))
    try:
        return item.decode() if isinstance(item, bytes) else item
    except UnicodeDecodeError:
        return {"b64": base64.b64encode(item).decode()}


def _plain_values(array: np.ndarray) -> np.ndarray:
    """Python's own values. A float32 keeps its shortest digits."""
    if array.dtype.hasobject:
        return np.frompyfunc(_plain_item, 1, 1)(array, out=np.empty(array.shape, object))
    if array.dtype.kind == "c":
        return _plain_values(np.stack([array.real, array.imag], -1))
    if array.dtype.kind in "biu":
        return array.astype(object)
    texts = (array.astype(np.float32) if array.dtype.isbuiltin == 2 else array).astype(str)
    values = texts.astype(float).astype(object)
    for text, word in _NOT_FINITE.items() if not np.isfinite(array).all() else ():
        values[texts == text] = word
    return values


def _by_row(value: Any) -> np.ndarray:
    """A sparse or ragged tensor gives a list for each row."""
    if isinstance(value, np.ndarray):
        return _plain_values(value)
    rows = np.empty(_length(value) or 0, object)
    if hasattr(value, "dense_shape"):
        lists: list[Any] = [{"indices": [], "values": []} for _ in rows]
        for (row, *index), item in zip(
            _array(value.indices).tolist(), _plain_values(_array(value.values)).tolist()
        ):
            lists[row]["indices"].append(index)
            lists[row]["values"].append(item)
    else:
        inner, splits = _by_row(_array(value.values)).tolist(), _array(value.row_splits).tolist()
        lists = [inner[start:end] for start, end in itertools.pairwise(splits)]
    for number, row in enumerate(lists):
        rows[number] = row
    return rows


def _columns(result: Result) -> dict[str, np.ndarray]:
    """Whole arrays are cut into rows too, if they are all equally long."""
    lengths = set(map(_length, result.outputs.values()))
    has_rows = result.length is not None or (len(lengths) == 1 and None not in lengths)
    return {
        name: _by_row(value) if has_rows else _by_row(value)[None] for name, value in result.outputs.items()
    }


def _json_lines(results: Results) -> Iterator[str]:
    for columns in map(_columns, results):
        for row in zip(*(column.tolist() for column in columns.values())):
            yield json.dumps(dict(zip(columns, row)), ensure_ascii=False)


def _write_json_lines(file: IO[bytes], results: Results) -> None:
    file.writelines(line.encode() + b"\n" for line in _json_lines(results))


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    return "'" + value if isinstance(value, str) and _NOT_TEXT.match(value) else value


def _write_csv(file: IO[bytes], results: Results) -> None:
    first, is_ascii = None, True
    with tempfile.TemporaryFile() as body:
        for result in results:
            columns, text = _columns(result), io.StringIO()
            writer, sizes = csv.writer(text), {name: column.shape[1:] for name, column in columns.items()}
            if first is None:
                first = sizes
                indexed = ((name, index) for name, size in sizes.items() for index in np.ndindex(size))
                writer.writerow(_cell(f"{name}{list(index) or ''}") for name, index in indexed)
            _check_alike(first, sizes)
            blocks = []
            for name, column in columns.items():
                is_numeric = (
                    isinstance(source := result.outputs[name], np.ndarray) and not source.dtype.hasobject
                )
                cells = column if is_numeric else np.frompyfunc(_cell, 1, 1)(column)
                blocks.append(cells.reshape(len(column), column[:1].size))
            writer.writerows(np.concatenate(blocks, 1).tolist() if blocks else [])
            is_ascii &= text.getvalue().isascii()
            body.write(text.getvalue().encode())
        # Without the mark, Excel reads accents in the wrong encoding.
        file.write(b"" if is_ascii else codecs.BOM_UTF8)
        body.seek(0)
        shutil.copyfileobj(body, file)


def _check_alike(first: Mapping[str, Any], sizes: Mapping[str, Any]) -> None:
    for name, size in sizes.items():
        if size != first.get(name):
            raise ValueError(
                f"The output {name!r} has the shape {shape_text(first.get(name))} in one row and "
                f"{shape_text(size)} in another. Write it to a .jsonl file."
            )


def _dense(outputs: Mapping[str, Any]) -> Iterator[tuple[str, np.ndarray]]:
    """A sparse or ragged output comes apart into its components."""
    for name, value in outputs.items():
        if isinstance(value, CompositeTensor):
            parts = nest.flatten(value, expand_composites=True)
            labels: Any = SPARSE_PARTS if hasattr(value, "dense_shape") else range(len(parts))
            yield from ((f"{name}/{label}", _array(part)) for label, part in zip(labels, parts))
        elif value.dtype.hasobject and not all(isinstance(item, bytes) for item in value.flat):
            yield (
                name,
                np.array([item if isinstance(item, bytes) else str(item).encode() for item in value], object),
            )
        else:
            yield name, value


def _joined(parts: list[Any]) -> Any:
    import tensorlet as tf

    if hasattr(parts[0], "dense_shape"):
        return tf.sparse.concat(0, parts, expand_nonconcat_dims=True)
    return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else tf.concat(parts, 0)


def _write_npz(file: IO[bytes], results: Results) -> None:
    """Numbers wait on disk, because an array's length is written before it."""
    first = next(results)
    with zipfile.ZipFile(file, "w") as archive, contextlib.ExitStack() as stack:
        if first.length is None:
            weight_files.add_arrays(archive, _dense(first.outputs))
            return
        arrays = {name: value for name, value in first.outputs.items() if isinstance(value, np.ndarray)}
        sizes = {name: array.shape[1:] for name, array in arrays.items()}
        samples = {
            name: next(weight_files.storable(name, a[:0]))[1] for name, a in arrays.items() if a.dtype != "O"
        }
        spools = {name: stack.enter_context(tempfile.TemporaryFile()) for name in samples}
        held: dict[str, list[Any]] = {name: [] for name in first.outputs if name not in spools}
        count = 0
        for result in itertools.chain([first], results):
            _check_alike(sizes, {name: result.outputs[name].shape[1:] for name in sizes})
            count += result.length or 0
            for name, spool in spools.items():
                spool.write(result.outputs[name].astype(samples[name].dtype).tobytes())
            for name, parts in held.items():
                parts.append(result.outputs[name])
        for name, spool in spools.items():
            header = np.lib.format.header_data_from_array_1_0(samples[name])
            with weight_files.open_member(archive, name) as member:
                np.lib.format.write_array_header_1_0(member, {**header, "shape": (count, *sizes[name])})
                spool.seek(0)
                shutil.copyfileobj(spool, member)
        weight_files.add_arrays(archive, _dense({name: _joined(parts) for name, parts in held.items()}))


def _is_showable(text: str) -> bool:
    return text.isprintable() and (text.isascii() or (sys.stdout.encoding or "utf").lower().startswith("utf"))


def _escaped(letter: str) -> str:
    """Such letters come only within JSON's strings, where an escape means the same."""
    return letter if _is_showable(letter) else json.dumps(letter)[1:-1]


def _print(results: Results) -> None:
    results = _joinable(results)
    first = next(results)
    if first.length is not None:
        for line in _json_lines(itertools.chain([first], results)):
            print(line if _is_showable(line) else "".join(map(_escaped, line)))
        return
    for name, array in _dense(first.outputs):
        print(
            f"{plain(name)}: {'string' if array.dtype.hasobject else array.dtype.name} {shape_text(array.shape)}"
        )
        print(repr(array.item()) if array.dtype.hasobject and not array.ndim else array)


_WRITERS = {".npz": _write_npz, ".jsonl": _write_json_lines, ".csv": _write_csv}


def _store(path: str, writer: Callable[[IO[bytes], Results], None], results: Results) -> None:
    with access.write_atomically(path) as file:
        writer(file, _joinable(results))


def choose_writer(path: str | None) -> Callable[[Results], None]:
    """Checks the path before the model runs."""
    if path is None:
        return _print
    writer = _WRITERS.get(os.path.splitext(path)[1].lower())
    if writer is None:
        raise ValueError(f"The output file's name must end in {' or '.join(_WRITERS)}, unlike {path}.")
    return functools.partial(_store, path, writer)
