"""Ops that write numbers as text and read them back."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.arrays import Array
from tensorlet.core.definition import op
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.ops.host_arrays import each, encoded, first_shape, items, plain_numerals, shown
from tensorlet.ops.shortcuts import shortcut


def _real_writer(template: bytes) -> Callable[[float], bytes]:
    """As C's printf, which never pads infinity and NaN with zeros."""
    spaced = template.replace(b"%0", b"%")
    return lambda value: (template if value - value == 0 else spaced) % value


@op(
    "AsString(input: T; T: numbers|bool|string|variant, precision: int = -1, scientific: bool = False,"
    " shortest: bool = False, width: int = -1, fill: str = '') -> output: string",
    shape=first_shape,
    differentiable=False,
)
def as_string(
    values: Array, *, T: DType, precision: int, scientific: bool, shortest: bool, width: int, fill: str
) -> Array:
    if not (T.is_floating or T.is_complex) and (scientific or shortest or precision >= 0):
        raise InvalidArgumentError(f"scientific, shortest and precision do not apply to {T.name}")
    if scientific and shortest:
        raise InvalidArgumentError("scientific and shortest cannot both be chosen")
    if fill not in ("", " ", "+", "-", "0", "#"):
        raise InvalidArgumentError(f"fill must be one of ' ', '+', '-', '0' and '#', not {fill!r}")
    start = f"%{fill}{width if width > 0 else ''}".encode()
    if T.is_bool:
        return each((b"false", b"true").__getitem__, values)
    if T is dtypes.variant:
        return each(lambda held: f"Variant<type: {type(held).__name__}>".encode(), values)
    if T is dtypes.string:
        return each((start + b"s").__mod__, values)
    if start == b"%" and (T.is_integer or T.is_floating) and not (scientific or shortest):
        return plain_numerals(values, 6 if precision < 0 else precision)
    if T.is_integer:
        return each(
            ((b"%" + start[2:] if T.is_unsigned and fill in ("+", " ") else start) + b"d").__mod__, values
        )
    digits = b".%d" % precision if precision >= 0 else b""
    write = _real_writer(start + digits + (b"g" if shortest else b"e" if scientific else b"f"))
    if T.is_complex:
        return each(lambda value: b"(%s,%s)" % (write(value.real), write(value.imag)), values)
    return each(write, values.astype(float))


def _read_real(text: bytes) -> float:
    try:
        return float(text)
    except ValueError:
        if not text.strip().lstrip(b"+-").lower().startswith(b"0x"):
            raise
        return float.fromhex(text.decode())


def read_numbers(texts: list[bytes], dtype: DType) -> Array:
    """The numbers that strings spell out, with space allowed around each."""
    read = _read_real if dtype.is_floating else int
    try:
        # Python would take these for separators between digits.
        if b"_" not in b"".join(texts):
            return np.array(list(map(read, texts)), dtype.numpy)
    except (ValueError, OverflowError):
        pass
    if len(texts) > 1:
        for text in texts:
            read_numbers([text], dtype)
    raise InvalidArgumentError(f"The string {shown(texts[0])} is not a valid {dtype.name}")


@op(
    "StringToNumber(string_tensor: string; out_type: indices|float32|float64|uint32|uint64 = float32)"
    " -> output: out_type",
    shape=first_shape,
    differentiable=False,
)
def to_number(texts: Array, *, out_type: DType) -> Array:
    return _to_numbers(texts, out_type)


@shortcut("numerals.to_numbers", each=3e-7, least=32)
def _to_numbers(texts: Array, dtype: DType) -> Array:
    return read_numbers(items(texts), dtype).reshape(texts.shape)


_ESCAPED = re.compile(rb"""[\x00-\x1f"'\\\x7f]""")
_ESCAPES = {b"\n": rb"\n", b"\r": rb"\r", b"\t": rb"\t", b'"': rb"\"", b"'": rb"\'", b"\\": rb"\\"}


def _quoted(text: bytes) -> bytes:
    return b'"%s"' % _ESCAPED.sub(lambda match: _ESCAPES.get(match[0]) or b"\\%03o" % ord(match[0]), text)


def _element_writer(dtype: DType) -> Callable[[Any], bytes]:
    if dtype is dtypes.string:
        return _quoted
    if dtype.is_complex:
        write = _element_writer(dtype.real_dtype)
        return lambda value: b"(%s,%s)" % (write(value.real), write(value.imag))
    if not dtype.is_floating:
        return (lambda value: b"%d" % value) if dtype.is_numpy_compatible else lambda _: b"?"
    read, few, all_digits = (float, 15, 17) if dtype is dtypes.float64 else (np.float32, 6, 9)

    def write_real(value: Any) -> bytes:
        short = b"%.*g" % (few, value)
        return short if read(short) == value else b"%.*g" % (all_digits, value)

    return write_real


def _summary(array: Array, write: Callable[[Any], bytes], edge: int, depth: int = 1) -> bytes:
    if array.ndim == 0:
        return write(array[()])
    size = len(array)
    chosen: Any = (
        range(size) if edge < 0 or size <= 2 * edge else [*range(edge), None, *range(size - edge, size)]
    )
    parts = [b"..." if at is None else _summary(array[at, ...], write, edge, depth + 1) for at in chosen]
    gap = b"\n" * (array.ndim - 1) + b" " * depth if array.ndim > 1 else b" "
    return b"[" + gap.join(parts) + b"]"


@op(
    "StringFormat(inputs: T; T: [type], template: str = '%s', placeholder: str = '%s', summarize: int = 3)"
    " -> output: string",
    shape=lambda inputs: (),
)
def string_format(
    inputs: list[Array], *, T: tuple[DType, ...], template: str, placeholder: str, summarize: int
) -> Array:
    first, *pieces = encoded(template).split(encoded(placeholder))
    if len(pieces) != len(inputs):
        raise InvalidArgumentError(f"The template has {len(pieces)} placeholders for {len(inputs)} inputs")
    summaries = (
        _summary(array, _element_writer(dtype), summarize) if array.size else b"[]"
        for array, dtype in zip(inputs, T)
    )
    return np.array(first + b"".join(map(bytes.__add__, summaries, pieces)), object)
