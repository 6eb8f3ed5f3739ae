"""Puts the report and the pictures in one file."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import resources
from typing import Any

from tensorlet.cli import report
from tensorlet.cli.locating import Found
from tensorlet.cli.page import flow, folding
from tensorlet.cli.page.drawing import Pictures, escape
from tensorlet.files import access
from tensorlet.saving import layout

_VARIABLES_SHOWN, _SIGNATURES_DRAWN = 2000, 12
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


def _drawn(found: Found, description: Mapping[str, Any]) -> Iterator[tuple[str, Any, Mapping[str, Any]]]:
    """A title, a GraphDef and a signature for each picture. The default signature comes first."""
    for stored, graph in zip(found.meta_graphs, description["graphs"]):
        signatures = graph["signatures"] or {"graph": graph["likely_signature"]}
        tags = f" ({', '.join(graph['tags'])})" if len(found.meta_graphs) > 1 else ""
        for name in sorted(signatures, key=lambda key: key != layout.DEFAULT_SERVING_SIGNATURE_DEF_KEY):
            if signatures[name] and signatures[name]["outputs"]:
                yield name + tags, stored.graph_def, signatures[name]


def _sections(number: int, titles: list[str], vertices: list[flow.Vertex]) -> Iterator[str]:
    groups = folding.fold(titles[number], vertices)
    anchors = {group: f"g{number}-{index}" for index, group in enumerate(groups)}
    pictures = Pictures(groups, vertices, anchors)
    others = [f'<a href="#g{n}-0">{escape(title)}</a>' for n, title in enumerate(titles) if n != number]
    for group in groups:
        trail, outer = [f"<b>{escape(group.label)}</b>"], group.parent
        while outer is not None:
            trail.insert(0, f'<a href="#{anchors[outer]}">{escape(outer.label)}</a>')
            outer = outer.parent
        asides = ["Click a blue box to open it."] * any(isinstance(m, folding.Group) for m in group.members)
        asides += ["Other signatures:", *others] if others and not group.parent else []
        yield f'<section id="{anchors[group]}" class="{"inner" if group.parent or number else "top"}">'
        yield f"<nav><div>{' / '.join(trail)}</div><span>{' '.join(asides)}</span></nav>"
        yield from pictures.draw(group)
        yield "</section>"


def write_page(path: str, found: Found, description: Mapping[str, Any]) -> None:
    text = _Report()
    report.show(text, description, _VARIABLES_SHOWN)
    drawn = list(itertools.islice(_drawn(found, description), _SIGNATURES_DRAWN))
    titles = [title for title, _, _ in drawn]
    traced = enumerate(flow.trace(graph_def, signature) for _, graph_def, signature in drawn)
    parts = [
        '<!DOCTYPE html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">""",
        f"<title>{escape(found.path)}</title>",
        f"<style>{resources.files(__package__).joinpath('style.css').read_text()}</style>",
        f"<aside><h1>{escape(found.path)}<small>{found.kind}</small></h1>",
        *text.parts,
        f"</aside><main>{_ARROW}",
        *(part for number, vertices in traced for part in _sections(number, titles, vertices)),
        "</main></html>\n",
    ]
    access.write_bytes(path, "\n".join(parts).encode())
