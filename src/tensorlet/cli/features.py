"""Finds the features that a model parses out of a string input."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tensorlet.cli.ports import Port
from tensorlet.formats import tensors
from tensorlet.graph.stored import Nodes, StoredGraph, constant_of, data_inputs

_PARSERS = ("ParseExample", "ParseExampleV2", "ParseSingleExample")


def _keys(references: list[str], nodes: Nodes) -> list[bytes]:
    values = [constant_of(reference, nodes) for reference in references]
    return [key for value in values if value is not None for key in value.flat]


def _parsed_by(node: Any, nodes: Nodes) -> Iterator[Port]:
    def listed(attribute: str) -> Any:
        return node.attr[attribute].list

    inputs = data_inputs(node)
    dense_types = list(listed("Tdense").type)
    varying_types = [*listed("sparse_types").type, *listed("ragged_value_types").type]
    defaults = inputs[len(inputs) - len(dense_types) :]
    if node.op == "ParseSingleExample":
        varying, dense = list(listed("sparse_keys").s), list(listed("dense_keys").s)
    elif node.op == "ParseExampleV2":
        varying, dense = _keys([*inputs[2:3], *inputs[4:5]], nodes), _keys(inputs[3:4], nodes)
    else:
        keys = _keys(inputs[2 : len(inputs) - len(defaults)], nodes)
        varying, dense = keys[: len(varying_types)], keys[len(varying_types) :]
    if (len(varying), len(dense)) != (len(varying_types), len(dense_types)):
        return
    for key, enum in zip(varying, varying_types):
        yield Port(key.decode(errors="replace"), tensors.dtype_from_enum(enum), (None,), is_optional=True)
    for key, enum, stored, default in zip(dense, dense_types, listed("dense_shapes").shape, defaults):
        value, shape = constant_of(default, nodes), tensors.shape_from_proto(stored)
        is_optional = value is None or value.size > 0
        yield Port(
            key.decode(errors="replace"), tensors.dtype_from_enum(enum), shape, is_optional=is_optional
        )


def features_of(graph: StoredGraph, tensor: str) -> dict[str, Port]:
    """Empty if the tensor is not parsed as `tf.Example`s."""
    parsers = (
        [(node, nodes) for node, nodes in graph.readers(tensor) if node.op in _PARSERS] if tensor else []
    )
    found = {port.name: port for parser in parsers for port in _parsed_by(*parser)}
    return {name: found[name] for name in sorted(found)}
