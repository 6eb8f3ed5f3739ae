"""Walks over graphs. None of them recurses."""

from __future__ import annotations

from collections.abc import Container, Iterable

from tensorlet.core import errors
from tensorlet.graph.ir import Node


def needed_in_order(roots: Iterable[Node], stop_at: Container[Node] = ()) -> list[Node]:
    """The roots and all that they depend on, each after its predecessors. Nodes in `stop_at` are left out."""
    order: list[Node] = []
    finished: dict[Node, bool] = {}
    stack = [(node, False) for node in reversed(list(roots))]
    while stack:
        node, leaving = stack.pop()
        if leaving:
            finished[node] = True
            order.append(node)
        elif node not in finished and node not in stop_at:
            finished[node] = False
            stack.append((node, True))
            for source in reversed(node.predecessors()):
                if finished.get(source) is False:
                    raise errors.InvalidArgumentError(f"The graph has a cycle through node '{node.name}'.")
                stack.append((source, False))
    return order
