"""What `tensorlet inspect` reports, as plain data. Nothing of the model runs."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from tensorlet.cli import models
from tensorlet.core import registry
from tensorlet.formats import checkpoints, tensors
from tensorlet.graph import attributes
from tensorlet.saving import layout
from tensorlet.saving.object_graph import ATTRIBUTES, OBJECT_GRAPH_KEY, VARIABLE_VALUE


def _tensor(info: Any) -> dict[str, Any]:
    shape = tensors.shape_from_proto(info.tensor_shape)
    if info.HasField("composite_tensor"):
        return {"dtype": "composite", "shape": None}
    return {"dtype": tensors.dtype_from_enum(info.dtype).base_dtype.name, "shape": shape}


def _node_names(info: Any) -> Iterator[str]:
    sparse = info.coo_sparse
    for name in (
        info.name,
        sparse.indices_tensor_name,
        sparse.values_tensor_name,
        sparse.dense_shape_tensor_name,
    ):
        if name:
            yield name.partition(":")[0]
    for component in info.composite_tensor.components:
        yield from _node_names(component)


def _needed_ops(graph_def: Any, signature: Any) -> set[str]:
    nodes = {node.name: node for node in graph_def.node}
    functions = {function.signature.name: function for function in graph_def.library.function}
    for info in signature.inputs.values():
        for name in _node_names(info):
            nodes.pop(name, None)
    names = [name for info in signature.outputs.values() for name in _node_names(info)]
    needed = []
    while names:
        if node := nodes.pop(names.pop(), None):
            needed.append(node)
            names += [reference.lstrip("^").partition(":")[0] for reference in node.input]
    uncalled = dict(functions)
    for node in needed:
        named = (f.name for value in node.attr.values() for f in attributes.named_functions(value))
        for name in (node.op, *named):
            if function := uncalled.pop(name, None):
                needed.extend(function.node_def)
    return {node.op for node in needed} - functions.keys()


def _signature(graph_def: Any, signature: Any) -> dict[str, Any]:
    return {
        "inputs": {name: _tensor(signature.inputs[name]) for name in sorted(signature.inputs)},
        "outputs": {name: _tensor(signature.outputs[name]) for name in sorted(signature.outputs)},
        "unsupported_ops": sorted(op for op in _needed_ops(graph_def, signature) if not registry.find(op)),
    }


def _graph(meta_graph: Any) -> dict[str, Any]:
    return {
        "tags": sorted(meta_graph.meta_info_def.tags),
        "tensorflow_version": meta_graph.meta_info_def.tensorflow_version,
        "signatures": {
            name: _signature(meta_graph.graph_def, meta_graph.signature_def[name])
            for name in sorted(meta_graph.signature_def)
            if not name.startswith("__saved_model_")
        },
        "assets": sorted({asset.filename for asset in meta_graph.asset_file_def}),
    }


def _variables(prefix: str | None) -> dict[str, Any]:
    specs = {}
    if prefix is not None:
        with checkpoints.open_checkpoint(prefix) as reader:
            specs = {name: reader.spec(name) for name in reader.names() if name != OBJECT_GRAPH_KEY}
    return {
        "parameters": sum(math.prod(shape) for _, shape in specs.values()),
        "bytes": sum(math.prod(shape) * dtype.size for dtype, shape in specs.values()),
        "variables": {
            name.removesuffix(f"/{ATTRIBUTES}{VARIABLE_VALUE}"): {"dtype": dtype.name, "shape": shape}
            for name, (dtype, shape) in specs.items()
        },
    }


def _saved_model(path: str) -> dict[str, Any]:
    meta_graphs = layout.read_saved_model(path)[0].meta_graphs
    prefix = layout.variables_prefix(path)
    is_needed = any(meta_graph.HasField("object_graph_def") for meta_graph in meta_graphs)
    return {
        "graphs": [_graph(meta_graph) for meta_graph in meta_graphs],
        **_variables(prefix if is_needed or checkpoints.checkpoint_exists(prefix) else None),
    }


_DESCRIBERS = {
    models.SAVED_MODEL: _saved_model,
    models.CHECKPOINT: lambda prefix: {"graphs": [], **_variables(prefix)},
}


def describe(path: str) -> dict[str, Any]:
    kind, path = models.locate(path)
    return {"path": path, "kind": kind, **_DESCRIBERS[kind](path)}
