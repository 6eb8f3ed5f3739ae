"""Turns reference variables into resource variables.

A reference becomes a handle, and an op that takes its value reads it once its other inputs are there. A
variable's `read` node shares the variable's memory in TensorFlow, so it counts as a reference too.
"""

from __future__ import annotations

from tensorlet.core import dtypes, errors, registry
from tensorlet.graph.function import Body
from tensorlet.graph.ir import Node, Output
from tensorlet.graph.passes.editing import add_beside, readers_of, redefine, retype
from tensorlet.ops.variables import ANONYMOUS

VARIABLES = ("Variable", "VariableV2", "TemporaryVariable")
_PASSING = ("RefIdentity", "RefSwitch", "RefMerge", "RefEnter", "RefExit", "RefNextIteration")
#: For the rest, the resource op has "Resource" before the name.
_RESOURCE_OPS = {
    "Assign": "AssignVariableOp",
    "AssignAdd": "AssignAddVariableOp",
    "AssignSub": "AssignSubVariableOp",
    "IsVariableInitialized": "VarIsInitializedOp",
    "DestroyTemporaryVariable": "ReadVariableOp",
}


def _takes_reference(node: Node, position: int) -> bool:
    """Ops with kernels that take references take the names of tables, queues and arrays."""
    bound = node.bound
    return bound.op.kernel is None and bound.input_arguments[position].is_ref


def _find_handles(nodes: list[Node]) -> tuple[dict[int, Node], set[Node]]:
    """The variable behind each tensor that becomes a handle, by id, and the variables that are written."""
    readers = readers_of(nodes)
    waiting = [(node.outputs[0], node) for node in nodes if node.type in VARIABLES]
    handles: dict[int, Node] = {}
    written = set()
    while waiting:
        tensor, variable = waiting.pop()
        if id(tensor) not in handles:
            handles[id(tensor)] = variable
            for node, position in readers[id(tensor)]:
                if _takes_reference(node, position):
                    waiting += [(output, variable) for output in node.outputs if output.dtype.is_ref]
                    if node.bound.state == "writes":
                        written.add(variable)
    for variable in written:
        shared = [
            n for n, _ in readers[id(variable.outputs[0])] if n.type == "Identity" and not n.control_inputs
        ]
        while shared:
            [tensor] = shared.pop().outputs
            handles[id(tensor)] = variable
            shared += [n for n, _ in readers[id(tensor)] if n.type == "Enter" and n.attrs["is_constant"]]
    return handles, written


def _as_handle(node: Node) -> None:
    attrs = node.attrs
    name = ANONYMOUS if node.type == "TemporaryVariable" else attrs["shared_name"] or node.origin.name
    shape = None if node.type == "Variable" and not attrs["shape"] else attrs["shape"]
    container = attrs.get("container", "")
    redefine(
        node, "VarHandleOp", (), container=container, shared_name=name, dtype=attrs["dtype"], shape=shape
    )


def _as_resource_op(node: Node) -> None:
    name = _RESOURCE_OPS.get(node.type, "Resource" + node.type)
    declared = registry.lookup(name).signature.attrs
    attrs = {
        key: value for key, value in {"dtype": node.attrs.get("T"), **node.attrs}.items() if key in declared
    }
    if node.outputs[0].dtype.is_ref:
        write = add_beside(node, name, node.inputs, node.control_inputs, **attrs)
        redefine(node, "Identity", node.inputs[:1], T=dtypes.resource)
        node.control_inputs = [write]
    else:
        redefine(node, name, node.inputs, **attrs)


def replace_references(body: Body) -> None:
    nodes = list(body.graph.nodes)
    if not any(node.type in VARIABLES or node.bound.op.kernel is None for node in nodes):
        return
    handles, written = _find_handles(nodes)
    plain_reads: dict[int, Output] = {}

    def read(handle: Output, reader: Node, after: list[Node]) -> Output:
        variable = handles[id(handle)]
        if variable in written and after:
            return add_beside(
                reader, "ReadVariableOp", [handle], after, dtype=variable.attrs["dtype"]
            ).outputs[0]
        if id(handle) not in plain_reads:
            added = add_beside(handle.op, "ReadVariableOp", [handle], dtype=variable.attrs["dtype"])
            plain_reads[id(handle)] = added.outputs[0]
        return plain_reads[id(handle)]

    for node in nodes:
        gives_handle = bool(node.outputs) and id(node.outputs[0]) in handles
        passes_handle = gives_handle and node.type in ("Identity", "Enter")
        before = [] if node.type == "Merge" else node.predecessors()
        wanted = [position for position in range(len(node.inputs)) if _takes_reference(node, position)]
        for position, source in enumerate(node.inputs):
            if id(source) in handles and position not in wanted and not passes_handle:
                node.inputs[position] = read(
                    source, node, [other for other in before if other is not source.op]
                )
        if node.type in _PASSING and not gives_handle:
            retype(node, node.attrs["T"])
        elif any(id(node.inputs[position]) not in handles for position in wanted):
            raise errors.InvalidArgumentError(
                f"The node '{node.name}' ({node.type}) needs a variable, but its input is fed or is a plain value."
            )
        elif node.type in VARIABLES:
            _as_handle(node)
        elif node.type in _PASSING or passes_handle:
            retype(node, dtypes.resource)
        elif wanted:
            _as_resource_op(node)

    # TensorFlow hands out a variable's own memory, so a fetched variable shows the updates of that run.
    roots = [*body.control_outputs, *(tensor.op for tensor in body.outputs)]
    for position, tensor in enumerate(body.outputs):
        if id(tensor) in handles:
            is_variable = tensor.op.origin.type in (*VARIABLES, "Identity")
            body.outputs[position] = read(tensor, tensor.op, roots if is_variable else [])
