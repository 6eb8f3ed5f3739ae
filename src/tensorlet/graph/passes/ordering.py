"""Chooses an order where a graph leaves it open."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable

from tensorlet.core import dtypes, errors
from tensorlet.graph.ir import Graph, Node
from tensorlet.graph.ordering import needed_in_order
from tensorlet.graph.passes.editing import Unstructured


class Order:
    """Updates wait while anything else can run, so a loss that is fetched with its training step sees the old
    weights. Initializers go before reads, so one variable can start from another."""

    def __init__(self, graph: Graph, initializers: Collection[Node]) -> None:
        self._positions: dict[Node, int] = {}
        for position, node in enumerate(graph.nodes):
            self._positions.setdefault(node.origin, position)
        self._initializers = {node for node in initializers if node in self._positions}

    def stage(self, node: Node) -> int:
        """0, 1 or 2. A node runs when none of an earlier stage can."""
        bound = node.bound
        if dtypes.resource not in bound.input_dtypes or not bound.state or node.origin in self._initializers:
            return 0
        return 2 if bound.state == "writes" else int(bool(self._initializers))

    def of(self, roots: Iterable[Node], stop_at: Collection[Node]) -> list[Node]:
        """The roots and all that they need, short of `stop_at`."""
        try:
            nodes = needed_in_order(roots, stop_at)
        except errors.InvalidArgumentError as cycle:
            raise Unstructured(cycle.message) from None
        keys = {node: (self.stage(node), self._positions[node.origin], n) for n, node in enumerate(nodes)}
        followers, missing = defaultdict(list), dict.fromkeys(nodes, 0)
        for node in nodes:
            for before in node.predecessors():
                if before in missing:
                    followers[before].append(node)
                    missing[node] += 1
        ready = sorted(keys[node] for node in nodes if not missing[node])
        order = []
        while ready:
            order.append(nodes[heapq.heappop(ready)[-1]])
            for node in followers.get(order[-1], ()):
                missing[node] -= 1
                if not missing[node]:
                    heapq.heappush(ready, keys[node])
        return order
