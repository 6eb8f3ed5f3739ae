"""What the passes share. They work in place, on a copy that `cutting` made."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from tensorlet.core import registry
from tensorlet.core.dtypes import DType
from tensorlet.graph.ir import Node, Output


class Unstructured(Exception):
    """Control flow that no nesting of conditionals and loops can express."""


def readers_of(nodes: Iterable[Node]) -> defaultdict[int, list[tuple[Node, int]]]:
    """By the id of a tensor, each node that takes it and the position of the input."""
    readers = defaultdict(list)
    for node in nodes:
        for position, source in enumerate(node.inputs):
            readers[id(source)].append((node, position))
    return readers


def redefine(node: Node, op: str, inputs: Sequence[Output], /, **attrs: Any) -> None:
    """Makes a node another op. Its readers stay, so the new outputs must begin as the old ones did."""
    bound = node._bound = registry.lookup(op).bind(attrs)
    node.type, node.attrs, node.inputs = op, bound.attrs, list(inputs)
    for output, dtype in zip(node.outputs, bound.output_dtypes):
        output.dtype, output._known = dtype, None


def retype(node: Node, dtype: DType) -> None:
    """Makes an op that passes a tensor on, or its `Ref` form, pass another dtype."""
    redefine(node, node.type.removeprefix("Ref"), node.inputs, **{**node.attrs, "T": dtype})


def add_beside(
    node: Node, op: str, inputs: Sequence[Output], after: Sequence[Node] = (), /, **attrs: Any
) -> Node:
    """Adds a node that does a part of another's work, and takes its place in the order."""
    graph = node.graph
    added = graph.add_node(graph.unique_name(node.name), registry.lookup(op).bind(attrs), inputs, None, after)
    added._origin, added.rights, added.device = node.origin, node.rights, node.device
    return added
