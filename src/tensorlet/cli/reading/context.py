"""What every reader shares: the user's options, and the opening of files."""

from __future__ import annotations

import codecs
import contextlib
import gzip
import io
import os
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TextIO

from tensorlet.cli.terminal import note
from tensorlet.files import access

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


class Row(NamedTuple):
    """One item of a batch."""

    #: Where it came from, for messages.
    place: str
    #: By input: a Python scalar or an array.
    values: dict[str, Any]
    #: What is copied to the output beside it.
    kept: dict[str, Any]


def extension(path: str) -> str:
    return os.path.splitext(path.lower().removesuffix(".gz"))[1]


def _encoding_of(start: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if start.startswith(mark):
            return encoding
    if len(start) > 3 and start.count(0) == 2 and start[0::2] != start[1::2]:
        return {start[1::2]: "utf-16-le", start[0::2]: "utf-16-be"}.get(b"\0\0", "utf-8")
    return "utf-8"


@dataclass
class Reading:
    batch: int | None = None
    #: By input or feature, the columns that the user chose for it.
    columns: dict[str, list[str]] = field(default_factory=dict)
    keep: list[str] = field(default_factory=list)
    decimal: str | None = None
    encoding: str | None = None
    may_round: bool = False
    fit_images: bool = False
    pixels: tuple[float, float] | None = None
    #: The share of the input that has been read, if it is known.
    progress: Callable[[], float | None] = lambda: None
    _noted: set[str] = field(default_factory=set)

    def note(self, text: str) -> None:
        if text not in self._noted:
            self._noted.add(text)
            note(text)

    @contextlib.contextmanager
    def open_text(self, path: str) -> Iterator[TextIO]:
        """Every line end reads as a line feed, and bytes outside the encoding as lone surrogates."""
        size = access.stat(path).length
        with access.open_read(path) as raw:
            self.progress = lambda: 1.0 if raw.closed or not size else raw.tell() / size
            file: Any = gzip.GzipFile(fileobj=raw) if path.lower().endswith(".gz") else raw
            try:
                found = _encoding_of(file.read(4))
                file.seek(0)
                encoding = self.encoding if found == "utf-8" and self.encoding else found
                yield io.TextIOWrapper(file, encoding, "surrogateescape")
            except (gzip.BadGzipFile, zlib.error, EOFError, UnicodeDecodeError) as error:
                raise ValueError(f"{path} is damaged or cut short: {error}") from None
