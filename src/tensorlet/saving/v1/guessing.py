"""Guesses the inputs and the outputs of a graph that does not name them."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tensorlet.graph.ir import Graph, Node, Output

_INPUTS = re.compile(r"Placeholder.*|IteratorGetNext(Sync)?|QueueDequeue.*")
_UPKEEP = re.compile(
    r".*Summary(V2)?|Save.*|Restore.*|Assign.*|.*Apply[A-Z].*|.*Enqueue.*|Sharded.*|.*Dataset.*"
)
_UPKEEP_SCOPES = re.compile(r"(^|/)(gradients|save)(_\d+)?/")
_PLUMBING = re.compile(r"(Ref)?(Switch|Exit)|TensorArray.*|Stack.*|Shape|Size|Rank")


def likely_outputs(graph: Graph, given: Sequence[Output] = ()) -> list[Output]:
    """What is computed from an input and read by nothing, leaving out training, saving and summaries."""
    sources = {tensor.op for tensor in given}
    upkeep: set[Node] = set()
    computed: set[Node] = set()
    read: set[Node] = set()
    depths: dict[Node, int] = {}
    for node in graph.nodes:
        before, inputs = node.predecessors(), [source.op for source in node.inputs]
        depth = max((depths.get(other, 0) for other in before), default=0)
        depths[node] = depth + node.type.endswith("Enter") - node.type.endswith("Exit")
        if _UPKEEP_SCOPES.search(node.name) or _UPKEEP.fullmatch(node.type):
            upkeep.add(node)
        elif node in sources or _INPUTS.fullmatch(node.type):
            sources.add(node)
        elif not upkeep.isdisjoint(inputs):
            upkeep.add(node)
        else:
            read.update(before)
            if not (sources.isdisjoint(inputs) and computed.isdisjoint(inputs)):
                computed.add(node)

    def is_result(node: Node) -> bool:
        is_pivot = node.type == "Identity" and node.inputs[0].op.type.endswith("Switch")
        return not (node in read or depths[node] or is_pivot or _PLUMBING.fullmatch(node.type))

    ends = [node for node in graph.nodes if node in computed and is_result(node)]
    return [
        tensor
        for node in ends
        for tensor in (node.outputs[:1] if node.type == "Merge" else node.outputs)
        if tensor.dtype is not None and tensor.dtype.is_numpy_compatible
    ]


def likely_inputs(outputs: Sequence[Output], given: Sequence[Output] = ()) -> list[Output]:
    """The placeholders, and the ends of input pipelines, that the outputs need besides the given tensors."""
    seen, waiting, found = set(map(id, given)), list(outputs), []
    entered: set[Node] = set()
    nodes: list[Node] = []
    while waiting or nodes:
        if not waiting:
            node = nodes.pop()
            if node not in entered and not _INPUTS.fullmatch(node.type):
                entered.add(node)
                waiting += node.inputs
                nodes += node.control_inputs
        elif id(tensor := waiting.pop()) not in seen:
            seen.add(id(tensor))
            found += [tensor] * bool(_INPUTS.fullmatch(tensor.op.type))
            nodes.append(tensor.op)
            waiting += tensor.op.inputs if tensor.op.type == "PlaceholderWithDefault" else ()
    positions = {node: position for position, node in enumerate(outputs[0].graph.nodes)} if found else {}
    return sorted(found, key=lambda tensor: (positions[tensor.op], tensor.value_index))
