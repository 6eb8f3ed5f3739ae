"""Puts the contents of a model's tables into its graph, so that it needs no assets to fill them."""

from __future__ import annotations

import re
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.registry import raw
from tensorlet.formats import protos, tensors
from tensorlet.graph.importing import import_graph_def
from tensorlet.graph.stored import StoredGraph

#: The name by which TensorFlow's own tools know the node that fills a graph's tables.
INITIALIZER = "init_all_tables"

_TABLE = re.compile(r"(HashTable|MutableHashTable(OfTensors)?|MutableDenseHashTable)(V2)?")
_SCOPE = "tensorlet_table"


def _contents(session: Any, node: Any, is_in_function: bool) -> list[Any]:
    if is_in_function:
        [maker] = import_graph_def(protos.GraphDef(node=[node]), session.graph, uniquify=True).values()
    else:
        maker = session.graph.by_name[node.name]
    export = raw.LookupTableExportV2 if node.op.endswith("V2") else raw.LookupTableExport
    with session.graph.as_default():
        exported = export(
            maker.outputs[0], Tkeys=maker.attrs["key_dtype"], Tvalues=maker.attrs["value_dtype"]
        )
    return list(zip(session.run(list(exported)), (tensor.dtype for tensor in exported)))


def fill_constant(node: Any, array: Any, dtype: dtypes.DType) -> str:
    node.attr["dtype"].type = dtype.as_datatype_enum
    tensors.fill_tensor(node.attr["value"].tensor, array, dtype)
    return node.name


def embed_tables(session: Any, graph_def: Any, needed: list[Any]) -> list[tuple[str, str]]:
    """Adds, for each needed table, a node that gives its handle and one that fills it. Returns their names."""
    graph, seen = StoredGraph(graph_def), set()
    added: list[tuple[str, str]] = []
    for node in [node for node in needed if _TABLE.fullmatch(node.op)]:
        is_in_function = graph.nodes.get(node.name) is not node
        if is_in_function and node.input:
            raise NotImplementedError(
                f"Cannot convert the table that a function makes in its node '{node.name}'."
            )
        by_node = node.attr["use_node_name_sharing"].b
        shared = node.attr["shared_name"].s or (node.name.encode() if by_node or not is_in_function else b"")
        node.attr["shared_name"].s = shared
        # Without this, TensorFlow's loader gives each function's HashTableV2 a table of its own.
        node.attr["use_node_name_sharing"].b = bool(shared)
        if not shared or shared in seen:
            continue
        seen.add(shared)
        (keys, key_type), (values, value_type) = _contents(session, node, is_in_function)
        scope = f"{_SCOPE}_{len(added)}"
        while f"{scope}/handle" in graph.nodes:
            scope += "_"
        handle = graph_def.node.add()
        handle.CopyFrom(node)
        handle.name, handle.op = f"{scope}/handle", node.op.removesuffix("V2") + "V2"
        handle.attr.pop("_output_shapes", None)
        sources = [
            fill_constant(graph_def.node.add(name=f"{scope}/keys", op="Const"), keys, key_type),
            fill_constant(graph_def.node.add(name=f"{scope}/values", op="Const"), values, value_type),
        ]
        fill = graph_def.node.add(
            name=f"{scope}/fill", op="LookupTableImportV2", input=[handle.name, *sources]
        )
        fill.attr["Tin"].type, fill.attr["Tout"].type = key_type.as_datatype_enum, value_type.as_datatype_enum
        added.append((handle.name, fill.name))
    return added
