"""Shows text that came from a model, which must never act as markup or as a control sequence."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any

import click

_BAR_WIDTH = 30
_WIDEST_COLUMN = 60
_CLEAR_LINE = "\r\x1b[K"


def plain(text: Any) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(text))


def note(text: str) -> None:
    print(f"note: {plain(text)}", file=sys.stderr)


def listed(names: Iterable[str], most: int = 20) -> str:
    names = [name.strip() for name in names]
    return (", ".join(names[:most]) or "none") + (
        f" and {len(names) - most} more" if len(names) > most else ""
    )


def shape_text(shape: Sequence[int | None] | None) -> str:
    if shape is None:
        return "any shape"
    return "[" + ", ".join("?" if size is None else str(size) for size in shape) + "]"


def size_text(count: float) -> str:
    for unit in ("bytes", "kB", "MB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} GB"


@contextlib.contextmanager
def progress_bar(is_wanted: bool) -> Iterator[Callable[[int, float | None], None]]:
    """Gives a function that takes a batch's rows and the share that is done. Only a terminal shows the bar."""
    if not (is_wanted and sys.stderr.isatty()):
        yield lambda rows, share: None
        return
    done, started = 0, time.monotonic()

    def advance(rows: int, share: float | None) -> None:
        nonlocal done
        done, now = done + rows, time.monotonic()
        if done:
            text = f"{done:,} rows"
            if share:
                bar = ("#" * round(share * _BAR_WIDTH)).ljust(_BAR_WIDTH, "-")
                text = f"[{bar}] {text}, {(now - started) * (1 - share) / share:.0f} s left"
            print(_CLEAR_LINE + text, end="", file=sys.stderr, flush=True)

    try:
        yield advance
    finally:
        print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)


class Page:
    """Headings, lines and aligned rows on standard output. Only a terminal gets styles."""

    def line(self, text: str = "", style: str | None = None) -> None:
        """`style` is "bold", "dim" or a colour."""
        if style is None or os.environ.get("NO_COLOR"):
            click.echo(plain(text))
        else:
            how: dict[str, Any] = {style: True} if style in ("bold", "dim") else {"fg": style}
            click.secho(plain(text), **how)

    def heading(self, text: str) -> None:
        self.line()
        self.line(text, "bold")

    def command(self, text: str) -> None:
        self.line(f"  {text}", "cyan")

    def rows(self, rows: Iterable[Sequence[Any]]) -> None:
        cells = [list(map(plain, row)) for row in rows]
        # One very long name must not push every other row across the screen.
        widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip_longest(*cells, fillvalue="")]
        for row in cells:
            click.echo(("  " + "  ".join(map(str.ljust, row, widths))).rstrip())
