"""Reads the columns of a vocabulary file."""

from __future__ import annotations

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.arrays import Array
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.files import access
from tensorlet.ops.host_arrays import strings

WHOLE_LINE, LINE_NUMBER = -2, -1


def read_lines(path: str, count: int) -> list[bytes]:
    """The first `count` lines, or all of them for -1."""
    lines = access.read_bytes(path).replace(b"\r", b"").split(b"\n")
    if not lines[-1]:
        lines.pop()
    if count > len(lines):
        raise InvalidArgumentError(f"vocab_size is {count}, but {path} has only {len(lines)} lines")
    lines = lines if count < 0 else lines[:count]
    if b"" in lines:
        raise InvalidArgumentError(f"Line {lines.index(b'') + 1} of {path} is empty")
    return lines


def column(path: str, lines: list[bytes], index: int, delimiter: bytes, dtype: DType, offset: int) -> Array:
    """A field of each line, the whole of each, or their numbers."""
    if index == LINE_NUMBER:
        if dtype is not dtypes.int64:
            raise InvalidArgumentError(f"Line numbers are int64, but the table wants {dtype.name}")
        return np.arange(len(lines)) + offset
    if index != WHOLE_LINE:
        rows = [line.split(delimiter) for line in lines]
        for number, row in enumerate(rows, 1):
            if len(row) <= index:
                raise InvalidArgumentError(f"Line {number} of {path} has {len(row)} columns, not {index + 1}")
        lines = [row[index] for row in rows]
    if dtype is dtypes.string:
        return strings(lines)
    from tensorlet.ops.strings.formatting import read_numbers

    try:
        return read_numbers(lines, dtype) + (offset if dtype is dtypes.int32 else 0)
    except InvalidArgumentError as error:
        raise InvalidArgumentError(f"{error}, in {path}") from None
