"""Shows text that came from a model, which must never act as markup or as a control sequence."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any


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
    from rich import console, progress

    columns = progress.BarColumn(), "{task.fields[rows]:,} rows", progress.TimeRemainingColumn()
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
        task, done = bar.add_task("", total=None, rows=0, visible=False), 0

        def advance(rows: int, share: float | None) -> None:
            nonlocal done
            done += rows
            bar.update(task, total=None if share is None else 1, completed=share, rows=done, visible=done > 0)

        yield advance


class Page:
    """Headings, lines and aligned rows on standard output."""

    def __init__(self) -> None:
        from rich.console import Console

        self._console = Console(markup=False, emoji=False, highlight=False)

    def line(self, text: str = "", style: str | None = None) -> None:
        self._console.print(plain(text), style=style, soft_wrap=True)

    def heading(self, text: str) -> None:
        self.line()
        self.line(text, "bold")

    def command(self, text: str) -> None:
        self.line(f"  {text}", "cyan")

    def rows(self, rows: Iterable[Sequence[Any]]) -> None:
        from rich.padding import Padding
        from rich.table import Table

        table = Table.grid(padding=(0, 2))
        for row in rows:
            table.add_row(*map(plain, row))
        for column in table.columns:
            column.overflow = "fold"
        if table.row_count:
            self._console.print(Padding(table, (0, 0, 0, 2), expand=False))
