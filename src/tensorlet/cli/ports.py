"""The inputs and outputs of a model, as the commands see them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from tensorlet.cli.terminal import listed, shape_text
from tensorlet.core.dtypes import DType
from tensorlet.core.shapes import Shape


class Port(NamedTuple):
    """An input, or a feature of the `tf.Example`s that an input takes."""

    name: str
    dtype: DType
    shape: Shape
    is_sparse: bool = False
    is_optional: bool = False
    features: Mapping[str, Port] = {}


def offer(ports: Mapping[str, Port]) -> str:
    return listed(f"{name} ({port.dtype.name} {shape_text(port.shape)})" for name, port in ports.items())


def sole(ports: Mapping[str, Port], source: str) -> Port:
    """The one input that a value with no name can be for."""
    candidates = [port for port in ports.values() if not port.is_optional] or list(ports.values())
    if len(candidates) != 1:
        raise ValueError(f"Say which input {source[:100]} is for, as NAME=VALUE. The inputs: {offer(ports)}.")
    return candidates[0]
