"""Ops that measure, cut and rewrite each string."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache
from operator import methodcaller
from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.arrays import Array
from tensorlet.core.definition import OpDef, op
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.ops.host_arrays import each, encoded, first_shape, items, scalar, shown, strings
from tensorlet.ops.shortcuts import shortcut

_UNIT = "unit: 'BYTE'|'UTF8_CHAR' = 'BYTE'"
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))
_CHARACTER = re.compile(rb".[\x80-\xbf]*", re.DOTALL)


@op(f"StringLength(input: string; {_UNIT}) -> output: int32", shape=first_shape)
def length(texts: Array, *, unit: str) -> Array:
    return _lengths(texts, unit != "BYTE")


@shortcut("cutting.lengths", each=4e-8)
def _lengths(texts: Array, in_characters: bool) -> Array:
    count: Any = (lambda text: len(text.translate(None, _CONTINUATION_BYTES))) if in_characters else len
    return each(count, texts, np.int32)


@op("StringStrip(input: string) -> output: string", shape=first_shape)
def strip(texts: Array) -> Array:
    return each(bytes.strip, texts)


def _case_change(name: str, of_ascii: Callable[[bytes], bytes], of_unicode: Callable[[str], str]) -> OpDef:
    def kernel(texts: Array, *, encoding: str) -> Array:
        if encoding not in ("", "utf-8"):
            raise InvalidArgumentError(f"The encoding must be 'utf-8', or '' for ASCII, not {encoding!r}")
        if not encoding:
            return each(of_ascii, texts)
        return each(lambda text: of_unicode(text.decode("utf-8", "replace")).encode(), texts)

    return OpDef(name + "(input: string; encoding: str = '') -> output: string", kernel, shape=first_shape)


_case_change("StringLower", bytes.lower, str.lower)
_case_change("StringUpper", bytes.upper, str.upper)


def _cut(units: Any, start: int, size: int) -> Any:
    if abs(start) > len(units):
        raise InvalidArgumentError(f"pos {start} is out of range for a string of length {len(units)}")
    if start < 0:
        start += len(units)
    return units[start:] if size < 0 else units[start : start + size]


def _cut_characters(text: bytes, start: int, size: int) -> bytes:
    return b"".join(_cut(_CHARACTER.findall(text), start, size))


@op(
    f"Substr(input: string, pos: T, len: T; T: indices, {_UNIT}) -> output: string",
    shape=lambda texts, starts, sizes: shapes.broadcast(texts.shape, shapes.merge(starts.shape, sizes.shape)),
)
def substr(texts: Array, starts: Array, sizes: Array, *, unit: str) -> Array:
    if starts.shape != sizes.shape:
        raise InvalidArgumentError("pos and len must have the same shape")
    return _substrings(texts, starts, sizes, unit)


@shortcut("cutting.substrings", each=2e-7)
def _substrings(texts: Array, starts: Array, sizes: Array, unit: str) -> Array:
    arrays = np.broadcast_arrays(texts, starts, sizes)
    cut = _cut if unit == "BYTE" else _cut_characters
    return strings(map(cut, *map(items, arrays))).reshape(arrays[0].shape)


@lru_cache(maxsize=256)
def compile_pattern(pattern: bytes) -> Any:
    """RE2 itself: its syntax differs from Python's, and no pattern can make it take exponential time."""
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0].decode("utf-8", "replace") if isinstance(error.args[0], bytes) else error
        raise InvalidArgumentError(f"Invalid pattern {shown(pattern)}: {reason}") from None


def _full_match(texts: Array, pattern: bytes) -> Array:
    match = compile_pattern(pattern).fullmatch
    return each(lambda text: match(text) is not None, texts, bool)


@op("RegexFullMatch(input: string, pattern: string) -> output: bool", shape=first_shape)
def regex_full_match(texts: Array, pattern: Array) -> Array:
    return _full_match(texts, scalar(pattern, "pattern"))


@op("StaticRegexFullMatch(input: string; pattern: str) -> output: bool", shape=first_shape)
def static_regex_full_match(texts: Array, *, pattern: str) -> Array:
    return _full_match(texts, encoded(pattern))


def _rewrite_pieces(rewrite: bytes, groups: int) -> list[Any]:
    """Literal bytes, and the numbers of groups."""
    pieces: list[Any] = re.split(rb"\\(.?)", rewrite, flags=re.DOTALL)
    for index in range(1, len(pieces), 2):
        if pieces[index].isdigit() and int(pieces[index]) <= groups:
            pieces[index] = int(pieces[index])
        elif pieces[index] != b"\\":
            raise InvalidArgumentError(
                f"Invalid rewrite {shown(rewrite)}: after a backslash comes another, or a group up to {groups}"
            )
    return pieces


#: What matches exactly one character: a class, an escaped mark or a plain character.
_ATOM = (
    rb"\[\^?(?:\[:\^?\w+:\]|\\.|[^]\\[]|\[(?!:))+\]|\\[dswDSWnrt]|\\[pP]\{\w+\}"
    rb"|\\[!-/:-@[-`{-~]|[^][\\^$|?*+(){}\x80-\xff]"
)
_PIECE = re.compile(rb"(%s)(\+?)|\|" % _ATOM)


@lru_cache(maxsize=256)
def _for_ascii(pattern: bytes) -> Any:
    """Most patterns that clean text, for Python's own engine, whose calls are far quicker. Else None.

    They are alternatives of single characters, perhaps in one group. Only the last of an alternative may
    repeat, so that nothing is ever tried twice.
    """
    is_grouped = pattern.startswith(b"(") and pattern.endswith(b")")
    body = pattern[1:-1] if is_grouped else pattern
    pieces, parts = list(_PIECE.finditer(body)), []
    if b"".join(piece[0] for piece in pieces) != body or b"[^]" in body or not all(body.split(b"|")):
        return None
    for piece in pieces:
        if piece[1] is None:
            parts.append(b"|")
            continue
        match = compile_pattern(piece[1]).fullmatch
        members = bytes(code for code in range(128) if match(bytes([code])))
        if not members or (piece[2] and body[piece.end() : piece.end() + 1] not in b"|"):
            return None
        parts.append(b"[%s]%s" % (re.escape(members), piece[2]))
    return re.compile((b"(%s)" if is_grouped else b"%s") % b"".join(parts))


@lru_cache(maxsize=256)
def _single_bytes(pattern: bytes) -> bytes:
    """The members of a pattern that is one class of ASCII characters, such as punctuation. Else nothing."""
    piece = _PIECE.fullmatch(pattern)
    if not (piece and piece[1] and pattern.isascii()) or re.search(rb"\[:?\^|\\[DSWpPx\d]", pattern):
        return b""
    match = compile_pattern(pattern).fullmatch
    return bytes(code for code in range(128) if match(bytes([code])))


def _replace(texts: Array, pattern: bytes, rewrite: bytes, everywhere: bool) -> Array:
    compiled = compile_pattern(pattern)
    pieces, search = _rewrite_pieces(rewrite, compiled.groups), compiled.search
    quick = _for_ascii(pattern)
    if quick and everywhere and not rewrite and (unwanted := _single_bytes(pattern)):
        return each(methodcaller("translate", None, unwanted), texts)
    # In these patterns the only group is the whole match.
    between = b"".join(b"\xff" if type(piece) is int else piece for piece in pieces).split(b"\xff")
    if b"\xff" in rewrite:
        quick = None
    replacement = rewrite if len(pieces) == 1 else lambda match: match[0].join(between)

    def replace(text: bytes) -> bytes:
        if quick and text.isascii():
            return quick.sub(replacement, text, not everywhere)
        parts, position, last_end = [], 0, -1
        while match := search(text, position):
            start, end = match.span()
            if start == end == last_end:
                # An empty match that touches the one before is passed over, a whole character at a time.
                character = _CHARACTER.match(text, position)
                if character is None:
                    break
                parts.append(character[0])
                position = character.end()
                continue
            parts.append(text[position:start])
            parts += [(match[piece] or b"") if type(piece) is int else piece for piece in pieces]
            position = last_end = end
            if not everywhere:
                break
        return b"".join(parts) + text[position:]

    return each(replace, texts)


@op(
    "RegexReplace(input: string, pattern: string, rewrite: string; replace_global: bool = True)"
    " -> output: string",
    shape=first_shape,
    differentiable=False,
)
def regex_replace(texts: Array, pattern: Array, rewrite: Array, *, replace_global: bool) -> Array:
    return _replace(texts, scalar(pattern, "pattern"), scalar(rewrite, "rewrite"), replace_global)


@op(
    "StaticRegexReplace(input: string; pattern: str, rewrite: str, replace_global: bool = True)"
    " -> output: string",
    shape=first_shape,
)
def static_regex_replace(texts: Array, *, pattern: str, rewrite: str, replace_global: bool) -> Array:
    return _replace(texts, encoded(pattern), encoded(rewrite), replace_global)
