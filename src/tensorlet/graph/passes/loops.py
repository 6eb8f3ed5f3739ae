"""Turns each frame, with its Enter, Merge, Switch, NextIteration and Exit nodes, into one `While`."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from tensorlet.core import errors, limits
from tensorlet.graph.function import Body
from tensorlet.graph.ir import Node, Output
from tensorlet.graph.passes.conditionals import build_function
from tensorlet.graph.passes.editing import Unstructured, add_beside, readers_of, redefine
from tensorlet.graph.passes.ordering import Order

#: The names of the frames around a node, outermost first.
Frame = tuple[str, ...]


def find_frames(body: Body) -> dict[Node, Frame]:
    """The frame of each node's outputs. Raises InvalidArgumentError if frames are mixed or fetched from."""
    followers = defaultdict(list)
    for node in body.graph.nodes:
        for before in node.predecessors():
            followers[before].append(node)
    waiting = [node for node in body.graph.nodes if not node.predecessors()]
    frames: dict[Node, Frame] = dict.fromkeys(waiting, ())
    while waiting:
        before = waiting.pop()
        for node in followers[before]:
            frame = frames[before]
            if node.type == "Enter":
                frame = (*frame, node.attrs["frame_name"])
            elif node.type == "Exit":
                if not frame:
                    raise errors.InvalidArgumentError(f"The Exit node '{node.name}' is not in a loop.")
                frame = frame[:-1]
            if node not in frames:
                waiting.append(node)
            if frames.setdefault(node, frame) != frame:
                raise errors.InvalidArgumentError(
                    f"The node '{node.name}' has inputs from different frames. A tensor in a loop cannot be fed."
                )
    for node in (*body.control_outputs, *(tensor.op for tensor in body.outputs)):
        if frames.get(node, True):
            raise errors.InvalidArgumentError(
                f"The node '{node.name}' is inside a loop, and cannot be fetched."
            )
    return frames


def _constant_behind(tensor: Output) -> Node | None:
    node = tensor.op
    while node.type == "Identity" or (node.type == "Enter" and node.attrs["is_constant"]):
        node = node.inputs[0].op
    return node if node.type == "Const" else None


def _demand(holds: Any, node: Node) -> None:
    if not holds:
        raise Unstructured(f"The loop around the node '{node.name}' does not have the usual form.")


def _collapse(members: dict[str, list[Node]], readers: Any, order: Order) -> None:
    enters, exits = members["Enter"], members["Exit"]
    _demand(len(members["LoopCond"]) == 1, enters[0])
    [test] = members["LoopCond"]
    waits_for = [before for node in enters for before in node.control_inputs]

    merges, first, following = [], [], []
    invariants = []
    for enter in enters:
        if not enter.attrs["is_constant"]:
            for merge, position in readers[id(enter.outputs[0])]:
                _demand(merge.type == "Merge" and len(merge.inputs) == 2 and not merge.control_inputs, merge)
                _demand(merge.inputs[1 - position].op.type == "NextIteration", merge)
                _demand(not readers[id(merge.outputs[1])], merge)
                merges.append(merge.outputs[0])
                first.append(enter.inputs[0])
                following.append(merge.inputs[1 - position])
        elif constant := _constant_behind(enter.inputs[0]):
            waits_for.append(enter.inputs[0].op)
            redefine(enter, "Const", (), **constant.attrs)
            enter.control_inputs = []
        else:
            invariants.append(enter)

    places = {id(tensor): place for place, tensor in enumerate(merges)}
    results: dict[Node, int] = {}
    for switch, position in readers[id(test.outputs[0])]:
        _demand(switch.type == "Switch" and position == 1, switch)
        for leaving, _ in readers[id(switch.outputs[0])]:
            _demand(leaving.type == "Exit" and id(switch.inputs[0]) in places, leaving)
            _demand(not leaving.control_inputs and not switch.control_inputs, leaving)
            results[leaving] = places[id(switch.inputs[0])]
        redefine(switch, "Identity", switch.inputs[:1], T=switch.attrs["T"])
    _demand(len(results) == len(exits), test)

    fixed = [enter.outputs[0] for enter in invariants]
    inputs = merges + fixed
    sources = {tensor.op for tensor in inputs}
    cond_nodes, body_nodes = order.of([test], sources), order.of([tensor.op for tensor in following], sources)
    # What both parts need runs twice.
    for node in set(cond_nodes).intersection(body_nodes):
        _demand(not node.bound.state or node.type == "ReadVariableOp", node)
    cond = build_function("while_cond", cond_nodes, inputs, test.outputs)
    body = build_function("while_body", body_nodes, inputs, following + fixed)
    arguments = first + [enter.inputs[0] for enter in invariants]
    loop = add_beside(test, "While", arguments, waits_for, T=body.input_dtypes, cond=cond, body=body)
    for leaving, place in results.items():
        redefine(leaving, "Identity", [loop.outputs[place]], T=leaving.attrs["T"])


def replace_loops(body: Body, order: Order) -> None:
    if not any(node.type in ("Enter", "Exit") for node in body.graph.nodes):
        return
    frames, readers = find_frames(body), readers_of(body.graph.nodes)
    members: dict[Frame, dict[str, list[Node]]] = defaultdict(lambda: defaultdict(list))
    for node in body.graph.nodes:
        if node.type in ("Enter", "Exit", "LoopCond") and node in frames:
            members[frames[node.predecessors()[0] if node.type == "Exit" else node]][node.type].append(node)
    for frame in sorted(filter(None, members), key=len, reverse=True):
        _demand(len(frame) <= limits.LOOP_DEPTH, members[frame]["Enter"][0])
        _collapse(members[frame], readers, order)
