"""Numbers as people and spreadsheets write them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from decimal import Decimal

_MARKS = ".,"
_TIDY = str.maketrans({"\u2212": "-", **dict.fromkeys("\u00a0\u202f\u2009'\u2019", " ")})
_SPECIAL = re.compile(r"[+-]?(nan|inf|infinity)", re.IGNORECASE)
_INTEGER = re.compile(r"[+-]?[0-9]{1,400}")


def _pattern(mark: str, grouping: str) -> re.Pattern[str]:
    # The second grouping is the Indian one.
    groups = rf"[1-9][0-9]{{0,2}}(?:[{grouping} ][0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}}"
    return re.compile(
        rf"[+-]?(?=[{mark}]?[0-9])(?:[0-9]*|{groups if mark == '.' else groups.rpartition('|')[0]})"
        rf"(?:[{mark}][0-9]*)?(?:[eE][+-]?[0-9]{{1,4}})?"
    )


_BY_MARK = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def _tidy(text: str) -> str:
    return (text if text.isascii() and "'" not in text else text.translate(_TIDY)).strip()


def _possible_marks(text: str) -> list[str]:
    return [mark for mark in _MARKS if _BY_MARK[mark].fullmatch(text)]


def is_number(text: str) -> bool:
    return bool(_possible_marks(_tidy(text)) or _SPECIAL.fullmatch(text.strip()))


def decimal_marks(texts: Iterable[str]) -> set[str]:
    """The decimal marks that these numbers prove. `0,5` proves one, and `1,234` does not."""
    return {marks[0] for text in texts if len(marks := _possible_marks(_tidy(text))) == 1}


def _with_mark(text: str, mark: str) -> int | Decimal:
    digits = text.replace(" ", "").replace("," if mark == "." else ".", "").replace(",", ".")
    return int(digits) if _INTEGER.fullmatch(digits) else Decimal(digits)


def parse(text: str, usual_marks: Collection[str]) -> int | Decimal:
    """The exact value. `usual_marks` settles what could be read with either decimal mark."""
    text = _tidy(text)
    if _INTEGER.fullmatch(text):
        return int(text)
    marks = _possible_marks(text)
    if not marks:
        if _SPECIAL.fullmatch(text):
            return Decimal(text)
        raise ValueError(f"{text[:60]!r} is not a number.")
    if len(marks) == 1:
        return _with_mark(text, marks[0])
    if len(usual_marks) == 1:
        return _with_mark(text, *usual_marks)
    low, high = sorted(_with_mark(text, mark) for mark in marks)
    if low != high:
        raise ValueError(f"{text!r} could be {low} or {high}. Say which with --decimal . or --decimal ,")
    return low
