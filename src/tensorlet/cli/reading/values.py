"""Gives values the dtype and the shape that an input needs, and never changes one silently."""

from __future__ import annotations

import base64
import json
import math
import re
from collections.abc import Callable, Collection
from decimal import Decimal
from typing import Any

import ml_dtypes
import numpy as np

from tensorlet.cli.ports import Port
from tensorlet.cli.reading import numerals
from tensorlet.cli.terminal import shape_text
from tensorlet.core import dtypes, shapes

_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}
_NO_NUMBER = frozenset({"", "na", "n/a", "#n/a", "null", "none"})
#: Most cells are like this, and cannot be too large for a float32.
_PLAIN_FRACTION = re.compile(r"-?[0-9]{1,18}\.[0-9]+(?:[eE](?:-[0-9]+|\+?[01]?[0-9]))?")
_ROUNDING = " Pass --round to allow that."
_MOST_DIMENSIONS = 32


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        names = [name for name, _ in pairs]
        raise ValueError(f"the key {next(a for a, b in zip(names, [*found, None]) if a != b)!r} comes twice.")
    return found


def parse_json(text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except RecursionError:
        raise ValueError("it is nested too deeply.") from None


def cast(array: np.ndarray, port: Port, may_round: bool) -> np.ndarray:
    """Floats may be rounded to a narrower float. No other value may change."""
    dtype = port.dtype
    refusal = f"The input {port.name!r} must be {dtype.name}, but was given {array.dtype}"
    if dtype is dtypes.string and array.dtype.kind in "SU":
        return (np.char.encode(array, "utf-8") if array.dtype.kind == "U" else array).astype(object)
    if array.dtype == dtype.numpy:
        return array
    if dtype.numpy.hasobject or array.dtype.kind not in ("biufc" if dtype.is_complex else "biuf"):
        raise ValueError(refusal + ".")
    is_inexact = dtype.is_floating or dtype.is_complex
    with np.errstate(all="ignore"):
        result = array.astype(dtype.numpy)
        if is_inexact and (may_round or array.dtype.kind in "fc"):
            is_kept, advice = np.isfinite(result) == np.isfinite(array), ""
        else:
            is_kept = (result.real.astype(array.dtype) == array) & ((result.real < 0) == (array < 0))
            advice = _ROUNDING if is_inexact else ""
    if not np.all(is_kept):
        raise ValueError(f"{refusal} values, such as {array[~is_kept].flat[0]}, that it cannot hold.{advice}")
    return result


def wrong_shape(port: Port, shape: tuple[int, ...]) -> str:
    return f"The input {port.name!r} must have the shape {shape_text(port.shape)}, not {shape_text(shape)}."


def fit(array: np.ndarray, port: Port) -> np.ndarray:
    """One item stands for a batch of one."""
    for candidate in (array, array[None]):
        if shapes.compatible(port.shape, candidate.shape):
            return candidate
    raise ValueError(wrong_shape(port, array.shape))


def encode_text(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise ValueError("the text is not UTF-8. Name its encoding, as in --encoding cp1252.") from None


def _to_bytes(value: Any) -> bytes:
    if isinstance(value, dict) and list(value) == ["b64"] and isinstance(value["b64"], str):
        return base64.b64decode(value["b64"], validate=True)
    if not isinstance(value, str | bytes):
        raise ValueError(f"{str(value)[:60]} must be text, in quotes.")
    return value if isinstance(value, bytes) else encode_text(value)


def _number_converter(dtype: dtypes.DType, may_round: bool) -> Callable[[Any], Any]:
    if dtype.is_floating or dtype.is_complex:
        limits = ml_dtypes.finfo(dtype.numpy)
        # Up to half a step above the largest value rounds down to it.
        largest, always_exact = float(limits.max) * (1 + float(limits.eps) / 4), 2 ** (limits.nmant + 1)

        def to_float(number: Any) -> float:
            value = float(Decimal(number) if type(number) is int else number)
            if (abs(value) > largest or math.isinf(value)) and Decimal(number).is_finite():
                raise ValueError(f"{number} is too large for {dtype.name}.")
            is_risky = type(number) is int and abs(number) > always_exact and not may_round
            if is_risky and int(dtype.numpy.type(value).real) != number:
                raise ValueError(f"{dtype.name} would round the integer {number}.{_ROUNDING}")
            return value

        return to_float
    if dtype.numpy.hasobject:
        raise ValueError(f"A {dtype.name} input cannot be given on the command line.")
    low, high = (0, 1) if dtype is dtypes.bool else (np.iinfo(dtype.numpy).min, np.iinfo(dtype.numpy).max)

    def to_integer(number: Any) -> int:
        if number != number or not low <= number <= high or number != int(number):
            raise ValueError(f"{dtype.name} cannot hold {number}.")
        return int(number)

    return to_integer


class Converter:
    """From a table's cell or a JSON value to a Python scalar, an array, or None where it is missing."""

    def __init__(self, dtype: dtypes.DType, may_round: bool, decimal_marks: Collection[str] = ".") -> None:
        self._dtype, self._marks = dtype, decimal_marks
        self._from_number = None if dtype is dtypes.string else _number_converter(dtype, may_round)
        self._has_plain_fractions = dtype in (dtypes.float32, dtypes.float64) and set(decimal_marks) == {"."}

    def __call__(self, value: Any) -> Any:
        if self._has_plain_fractions and type(value) is str and _PLAIN_FRACTION.fullmatch(value):
            return float(value)
        if type(value) is str and self._from_number and value.lstrip().startswith("["):
            value = parse_json(value)
        if type(value) is not list:
            return self._scalar(value)
        shape, items = [], [value]
        while items and all(type(item) is list for item in items):
            shape.append(len(items[0]))
            if len(shape) > _MOST_DIMENSIONS or any(len(item) != shape[-1] for item in items):
                raise ValueError("its lists differ in length or are nested too deeply.")
            items = [inner for item in items for inner in item]
        scalars = [self._scalar(item) for item in items]
        if None in scalars:
            raise ValueError("a value in the list is missing.")
        return np.array(scalars, self._dtype.numpy).reshape(shape)

    def _scalar(self, value: Any) -> Any:
        if value is None:
            return None
        if self._from_number is None:
            return _to_bytes(value)
        if type(value) is str:
            word = value.strip().lower()
            if word in _NO_NUMBER:
                return None
            value = _TRUTHS[word] if word in _TRUTHS else numerals.parse(value, self._marks)
        elif not isinstance(value, int | float):
            raise ValueError(f"{str(value)[:60]} is not a number.")
        return self._from_number(value)
