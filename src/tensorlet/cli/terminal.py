"""Shows text that came from a model, which must never act as markup or as a control sequence."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any


def plain(text: Any) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(text))


def shape_text(shape: Sequence[int | None] | None) -> str:
    if shape is None:
        return "any shape"
    return "[" + ", ".join("?" if size is None else str(size) for size in shape) + "]"


def size_text(count: float) -> str:
    for unit in ("bytes", "kB", "MB"):
        if count < 1000:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} GB"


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
