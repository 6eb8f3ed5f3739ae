"""Puts the report and the pictures in one file."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import resources
from typing import Any

from tensorlet.cli import report
from tensorlet.cli.locating import Found
from tensorlet.cli.page import flow, folding
from tensorlet.cli.page.drawing import Pictures, escape
from tensorlet.files import access

_VARIABLES_SHOWN = 2000
_ARROW = (
    '<svg class="definitions"><marker id="arrow" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" '
    'markerHeight="6" orient="auto-start-reverse"><path d="M0 0L8 4L0 8z"/></marker></svg>'
)


class _Report:
    def __init__(self) -> None:
        self.parts: list[str] = []

    def heading(self, text: str) -> None:
        self.parts.append(f"<h2>{escape(text)}</h2>")

    def line(self, text: str, style: str | None = None) -> None:
        self.parts.append(f'<p class="{style or "plain"}">{escape(text)}</p>')

    def command(self, text: str) -> None:
        self.parts.append(f"<pre>{escape(text)}</pre>")

    def rows(self, rows: Iterable[Sequence[Any]]) -> None:
        lines = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in rows)
        self.parts += ["<table>", *(f"<tr>{line}</tr>" for line in lines), "</table>"]


def _sections(number: int, stored: Any, graph: Mapping[str, Any]) -> Iterator[str]:
    signatures = [*graph["signatures"].values(), *filter(None, [graph["likely_signature"]])]
    vertices = flow.trace(stored.graph_def, signatures)
    if not vertices:
        return
    groups = folding.fold(", ".join(graph["tags"]) or "graph", vertices)
    anchors = {group: f"g{number}-{index}" for index, group in enumerate(groups)}
    pictures = Pictures(groups, vertices, anchors)
    for group in groups:
        trail, outer = [f"<b>{escape(group.label)}</b>"], group.parent
        while outer is not None:
            trail.insert(0, f'<a href="#{anchors[outer]}">{escape(outer.label)}</a>')
            outer = outer.parent
        yield f'<section id="{anchors[group]}" class="{"inner" if group.parent else "top"}">'
        yield f"<nav>{' / '.join(trail)}<span>Click a blue box to open it.</span></nav>"
        yield from pictures.draw(group)
        yield "</section>"


def write_page(path: str, found: Found, description: Mapping[str, Any]) -> None:
    text = _Report()
    report.show(text, description, _VARIABLES_SHOWN)
    graphs = enumerate(zip(found.meta_graphs, description["graphs"]))
    parts = [
        '<!DOCTYPE html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">""",
        f"<title>{escape(found.path)}</title>",
        f"<style>{resources.files(__package__).joinpath('style.css').read_text()}</style>",
        f"<aside><h1>{escape(found.path)}<small>{found.kind}</small></h1>",
        *text.parts,
        f"</aside><main>{_ARROW}",
        *(part for number, (stored, graph) in graphs for part in _sections(number, stored, graph)),
        "</main></html>\n",
    ]
    access.write_bytes(path, "\n".join(parts).encode())
