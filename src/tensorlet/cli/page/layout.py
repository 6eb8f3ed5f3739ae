"""Places boxes in rows, so that edges run downwards and cross little."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_GAP, _LANE = 18.0, 0.0
_SWEEPS = 8


class Placement(NamedTuple):
    #: The centre and the row of each box.
    boxes: list[tuple[float, int]]
    #: For each edge, the same for every row that it visits.
    routes: dict[tuple[int, int], list[tuple[float, int]]]
    width: float


def _spread(wanted: list[float], widths: list[float]) -> list[float]:
    """The positions nearest to those wanted that keep their order and do not overlap."""
    steps = ((left + right) / 2 + _GAP for left, right in itertools.pairwise(widths))
    offsets = list(itertools.accumulate(steps, initial=0.0))
    blocks: list[tuple[float, int]] = []
    for place, offset in zip(wanted, offsets):
        total, count = place - offset, 1
        while blocks and blocks[-1][0] / blocks[-1][1] > total / count:
            before = blocks.pop()
            total, count = total + before[0], count + before[1]
        blocks.append((total, count))
    starts = [total / count for total, count in blocks for _ in range(count)]
    return [start + offset for start, offset in zip(starts, offsets)]


def _rows(count: int, downward: list[tuple[int, int]]) -> list[int]:
    rows = [0] * count
    for upper, lower in downward:
        rows[lower] = max(rows[lower], rows[upper] + 1)
    # A box with nothing above it sits just over its first reader.
    for box in set(range(count)) - {lower for _, lower in downward}:
        rows[box] = min((rows[lower] - 1 for upper, lower in downward if upper == box), default=0)
    return rows


def place(box_widths: Sequence[float], edges: Iterable[tuple[int, int]]) -> Placement:
    """Boxes are numbered in the order of the flow. An edge against that order is routed the other way."""
    downward = sorted({(min(edge), max(edge)) for edge in edges})
    widths, rows = list(box_widths), _rows(len(box_widths), downward)
    # The edges that leave one box share a lane in each row that they pass.
    lanes: dict[tuple[int, int], int] = {}
    chains = {}
    for upper, lower in downward:
        for row in range(rows[upper] + 1, rows[lower]):
            if lanes.setdefault((upper, row), len(widths)) == len(widths):
                widths.append(_LANE)
                rows.append(row)
        chains[upper, lower] = [
            upper,
            *(lanes[upper, row] for row in range(rows[upper] + 1, rows[lower])),
            lower,
        ]
    above: list[set[int]] = [set() for _ in widths]
    below: list[set[int]] = [set() for _ in widths]
    for upper, lower in (pair for chain in chains.values() for pair in itertools.pairwise(chain)):
        above[lower].add(upper)
        below[upper].add(lower)
    layers: list[list[int]] = [[] for _ in range(max(rows) + 1)]
    for item, row in enumerate(rows):
        layers[row].append(item)
    centres = [0.0] * len(widths)
    for sweep in range(_SWEEPS + 1):
        near = above if sweep == 0 else [first | second for first, second in zip(above, below)]
        for layer in layers[:: -1 if sweep % 2 else 1]:
            wanted = {
                i: sum(centres[n] for n in near[i]) / len(near[i]) if near[i] else centres[i] for i in layer
            }
            layer.sort(key=wanted.__getitem__)
            for item, centre in zip(layer, _spread([wanted[i] for i in layer], [widths[i] for i in layer])):
                centres[item] = centre
    left = min(centre - width / 2 for centre, width in zip(centres, widths))
    points = [(centre - left, row) for centre, row in zip(centres, rows)]
    return Placement(
        points[: len(box_widths)],
        {edge: [points[item] for item in chain] for edge, chain in chains.items()},
        max(x + width / 2 for (x, _), width in zip(points, widths)),
    )
