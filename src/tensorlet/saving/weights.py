"""A model's weights by name: the tensors of its checkpoint, or the constants of a frozen graph."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tensorlet.core import dtypes
from tensorlet.formats import checkpoints, tensors
from tensorlet.graph.stored import StoredGraph
from tensorlet.saving.object_graph import ATTRIBUTES, OBJECT_GRAPH_KEY, VARIABLE_VALUE

#: Integer constants up to this size are shapes, axes and paddings.
_LARGEST_SETTING = 16


class Weights(NamedTuple):
    specs: dict[str, tuple[dtypes.DType, tuple[int, ...]]]
    read: Callable[[str], np.ndarray]


def is_weight(dtype: dtypes.DType, shape: tuple[int, ...]) -> bool:
    is_numeric = not dtype.numpy.hasobject
    return is_numeric and bool(shape) and (dtype.is_floating or math.prod(shape) > _LARGEST_SETTING)


def constant_spec(node: Any) -> tuple[dtypes.DType, tuple[int, ...]]:
    stored = node.attr["value"].tensor
    return tensors.dtype_from_enum(stored.dtype), tensors.stored_shape(stored.tensor_shape)


def _constants(graph_def: Any) -> Weights:
    graph = StoredGraph(graph_def)
    nodes = {
        f"{key}/{node.name}": node for key, function in graph.functions.items() for node in function.node_def
    }
    nodes = {name: node for name, node in (graph.nodes | nodes).items() if node.op == "Const"}
    specs = {name: spec for name, node in nodes.items() if is_weight(*(spec := constant_spec(node)))}
    return Weights(specs, lambda name: tensors.tensor_to_array(nodes[name].attr["value"].tensor)[0])


@contextlib.contextmanager
def open_weights(checkpoint: str | None, graph_def: Any) -> Iterator[Weights]:
    """The graph's constants stand in where there is no checkpoint, or nothing in it."""
    if checkpoint is not None:
        with checkpoints.open_checkpoint(checkpoint) as reader:
            stored = [key for key in reader.names() if key != OBJECT_GRAPH_KEY]
            keys = {key.removesuffix(f"/{ATTRIBUTES}{VARIABLE_VALUE}"): key for key in stored}
            keys = keys if len(keys) == len(stored) else dict(zip(stored, stored))
            if keys or graph_def is None:
                yield Weights(
                    {name: reader.spec(key) for name, key in keys.items()}, lambda n: reader.read(keys[n])
                )
                return
    yield _constants(graph_def)
