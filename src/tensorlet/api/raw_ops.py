"""`tf.raw_ops`: every op under its own name, with keyword arguments only."""

from __future__ import annotations

import keyword
import typing  # not `from typing import Any`, which would hide the op of that name
from collections.abc import Callable

from tensorlet.core import registry
from tensorlet.core.definition import OpDef

#: Arguments that Python knows under another name than the op does.
_RENAMED = {
    **{
        op: {"reduction_indices": "axis"}
        for op in ("All", "Any", "EuclideanNorm", "Max", "Mean", "Min", "Prod", "Sum")
    },
    **{op: {"split_dim": "axis"} for op in ("Split", "SplitV")},
    "ExpandDims": {"dim": "axis"},
    "Squeeze": {"squeeze_dims": "axis"},
    "Select": {"t": "x", "e": "y"},
    "Where": {"input": "condition"},
}


def python_name(op_name: str, name: str) -> str:
    name = _RENAMED.get(op_name, {}).get(name, name)
    return name + "_" if keyword.iskeyword(name) or name == "name" else name


def _wrap(op: OpDef) -> Callable[..., typing.Any]:
    inputs = [python_name(op.name, argument.name) for argument in op.signature.inputs]
    attrs = {python_name(op.name, name): name for name in op.signature.attrs}

    def call(*positional: typing.Any, name: str | None = None, **given: typing.Any) -> typing.Any:
        if positional:
            raise TypeError(f"{op.name} only takes keyword arguments: {', '.join([*inputs, *attrs])}.")
        if missing := [key for key in inputs if key not in given]:
            raise TypeError(f"{op.name}() is missing its inputs: {', '.join(missing)}.")
        groups = [given.pop(key) for key in inputs]
        if unknown := [key for key in given if key not in attrs]:
            raise TypeError(f"{op.name}() got an unexpected keyword argument '{unknown[0]}'.")
        return op(*groups, name=name, **{attrs[key]: _unwrap(value) for key, value in given.items()})

    call.__name__ = call.__qualname__ = op.name
    call.__doc__ = op.text
    return call


def _unwrap(value: typing.Any) -> typing.Any:
    """A concrete function stands for its graph function."""
    if isinstance(value, list):
        return [_unwrap(item) for item in value]
    return getattr(value, "graph_function", value)


def __getattr__(name: str) -> Callable[..., typing.Any]:
    op = registry.find(name)
    if op is None:
        raise AttributeError(f"tensorlet does not implement the op {name}")
    globals()[name] = call = _wrap(op)
    return call


def __dir__() -> list[str]:
    return registry.names()
