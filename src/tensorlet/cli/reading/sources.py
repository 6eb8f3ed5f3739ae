"""Finds what each `--input` argument is, and which inputs it is for."""

from __future__ import annotations

import functools
import operator
import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from tensorlet.cli.ports import Port, offer, sole
from tensorlet.cli.reading import media, records, tables
from tensorlet.cli.reading.context import Reading, Row, extension
from tensorlet.cli.reading.values import cast, parse_json
from tensorlet.cli.terminal import listed
from tensorlet.core import dtypes
from tensorlet.files import access, paths
from tensorlet.formats import foreign, tfrecord

#: Whole values by input, or rows.
Source = dict[str, Any] | Iterator[Row]

SPARSE_PARTS = ("indices", "values", "dense_shape")
_LOOKS_LIKE_A_FILE = re.compile(r"(\S*\.[A-Za-z][A-Za-z0-9]{0,8}|\.{0,2}/\S*|\S*/)")


def _read_archive(path: str, ports: Mapping[str, Port], reading: Reading) -> Source:
    arrays = media.read_numpy(path)
    if not isinstance(arrays, dict):
        arrays = {"": arrays}
    found: dict[str, Any] = {}
    for name, port in ports.items():
        parts = [arrays.get(f"{name}/{part}") for part in SPARSE_PARTS]
        if port.is_sparse and all(part is not None for part in parts):
            found[name] = tuple(parts)
        elif name in arrays or f"{name}:0" in arrays:
            found[name] = arrays[name if name in arrays else f"{name}:0"]
    if not found and len(arrays) == 1:
        return {sole(ports, path).name: next(iter(arrays.values()))}
    if not found:
        raise ValueError(f"{path} has the arrays {listed(arrays)}, but the inputs are {offer(ports)}.")
    spare = [name for name in arrays if not {name, name.rpartition("/")[0], name[:-2]} & found.keys()]
    if spare and found.keys() != ports.keys():
        reading.note(f"These arrays of {path} are not used: {listed(spare)}.")
    return found


_READERS: dict[str, Callable[[str, Mapping[str, Port], Reading], Source]] = {
    ".npz": _read_archive,
    ".json": records.read_json,
    **dict.fromkeys((".jsonl", ".ndjson"), records.read_json_lines),
    **dict.fromkeys((".csv", ".tsv"), tables.read_table),
    ".txt": records.read_lines,
    **dict.fromkeys((".tfrecord", ".tfrecords"), records.read_tfrecord),
}


def _start_of(path: str) -> bytes:
    with access.open_read(path) as file:
        start = file.read(foreign.TELLING_BYTES)
    foreign.refuse_pointer(path, start)
    return start


def _read_file(path: str, ports: Mapping[str, Port], reading: Reading) -> Source:
    start = _start_of(path)
    reader = _READERS.get(extension(path))
    if reader is None and (tfrecord.is_header(start[:12]) or ".tfrecord" in paths.split(path)[1]):
        reader = records.read_tfrecord
    if reader:
        return reader(path, ports, reading)
    port = sole(ports, path)
    item = media.read_item(path, port, reading)
    # With no declared shape, an image is most often wanted in a batch.
    is_unbatched = port.shape is None and extension(path) in media.IMAGES and item.ndim
    return {port.name: item[None] if is_unbatched else item}


def _read_files(files: list[str], port: Port, reading: Reading) -> Iterator[Row]:
    for done, path in enumerate(files, 1):
        _start_of(path)
        reading.progress = functools.partial(operator.truediv, done, len(files))
        yield Row(path, {port.name: media.read_item(path, port, reading)}, {"file": path})


def _chained(files: list[str], ports: Mapping[str, Port], reading: Reading) -> Iterator[Row]:
    for path in files:
        source = _read_file(path, ports, reading)
        yield from [Row(path, source, {"file": path})] if isinstance(source, dict) else source


def _files_of(text: str) -> list[str]:
    """The files in a folder, or those that match a pattern."""
    if access.is_directory(text):
        found = [paths.join(text, name) for name in access.list_directory(text)]
    else:
        folder, name = paths.split(text)
        is_literal = folder and access.is_directory(folder)
        found = (access.glob(name, under=folder) if is_literal else access.glob(text)) if "*" in text else []
    return [path for path in found if not (paths.split(path)[1].startswith(".") or access.is_directory(path))]


def _read_literal(text: str, ports: Mapping[str, Port], reading: Reading) -> Source:
    try:
        value = parse_json(text)
    except ValueError as error:
        if extension(text) in (
            *_READERS,
            ".npy",
            *media.IMAGES,
            *media.SOUNDS,
        ) or _LOOKS_LIKE_A_FILE.fullmatch(text):
            is_text = any(port.dtype is dtypes.string and not port.features for port in ports.values())
            advice = f""" To give it as text, put it in JSON's quotes: '"{text}"'.""" if is_text else ""
            raise ValueError(f"There is no file at {text}.{advice}") from None
        if sole(ports, text).dtype is not dtypes.string or sole(ports, text).features:
            raise ValueError(
                f"The input {text[:100]!r} is neither a file nor a JSON value: {error}"
            ) from None
        value = text
    if not isinstance(value, str | list | dict) and sole(ports, text).dtype is dtypes.string:
        value = text
    return records.from_json(value, f"The input {text[:60]}", ports, reading)


def _is_path(text: str) -> bool:
    """Text such as a web address is a value. Only a path that is there, or a file's address, is opened."""
    if "\0" in text or not text or "\n" in text:
        return False
    if paths.split_scheme(text)[0]:
        return extension(text) in (*_READERS, ".npy", *media.IMAGES, *media.SOUNDS)
    return True


def _read(text: str, ports: Mapping[str, Port], reading: Reading) -> Source:
    is_raw = text.startswith("@") and not os.path.exists(text)
    path = os.path.expanduser(text[is_raw:])
    if _is_path(path):
        if access.exists(path) and not access.is_directory(path):
            if not is_raw:
                return _read_file(path, ports, reading)
            return {sole(ports, path).name: np.array(access.read_bytes(path), object)}
        if files := _files_of(path):
            if not is_raw and all(extension(file) in _READERS for file in files):
                return _chained(files, ports, reading)
            return _read_files(files, sole(ports, path), reading)
        if access.is_directory(path):
            raise ValueError(f"The folder {path} has no files.")
    return _read_literal(text, ports, reading)


def split_argument(argument: str, names: Mapping[str, Any]) -> tuple[str | None, str]:
    """The input's name, if the argument starts with one, and the value."""
    for cut in (found.start() for found in re.finditer("=", argument)):
        if (name := argument[:cut]) in names or (name := name.removesuffix(":0")) in names:
            return name, argument[cut + 1 :]
    name, equals, value = argument.partition("=")
    if equals and re.fullmatch(r"[\w./:-]+", name) and not os.path.exists(argument):
        return name, value
    return None, argument


def open_sources(
    arguments: list[str], ports: Mapping[str, Port], reading: Reading
) -> tuple[dict[str, Any], list[Iterator[Row]]]:
    """The values that are the same in every call, and the streams of rows."""
    fixed: dict[str, Any] = {}
    streams, free = [], dict(ports)
    pairs = [split_argument(argument, ports) for argument in arguments]
    # A file with no name before it gets the inputs that nothing else has claimed.
    for name, text in sorted(pairs, key=lambda pair: (pair[0] is None, extension(pair[1]) != ".npz")):
        if name is not None and name not in ports:
            raise ValueError(f"The model has no input {name!r}. Its inputs: {offer(ports)}.")
        if name is not None and name not in free:
            raise ValueError(f"The input {name!r} is given twice.")
        if not free:
            raise ValueError(f"No input is left for {text[:100]}. The inputs: {offer(ports)}.")
        claimed = dict(free) if name is None else {name: free[name]._replace(is_optional=False)}
        source = _read(text, claimed, reading)
        if isinstance(source, dict):
            for key, value in source.items():
                if isinstance(value, tuple):
                    fixed[key] = (value[0], cast(value[1], ports[key], reading.may_round), value[2])
                else:
                    fixed[key] = cast(value, ports[key], reading.may_round)
        else:
            streams.append(source)
        for key in source if isinstance(source, dict) else claimed:
            del free[key]
    return fixed, streams
