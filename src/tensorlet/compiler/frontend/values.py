"""What stands for resources and tensor lists during a trace. Tensors are symbols, or host arrays if known."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any, NamedTuple

from tensorlet.compiler.symbols import Symbol, Unsupported, astype
from tensorlet.core.resources import VariableState
from tensorlet.core.shapes import Shape


class NeedsValues(Exception):
    """A shape, an axis or a branch depends on these inputs, so a program is made for each of their values."""

    def __init__(self, positions: set[int]) -> None:
        self.positions = positions


class UnsupportedList(Unsupported):
    """A tensor list cannot be held in one buffer here. All list ops then run on the host."""


class TracedVariable:
    lock = nullcontext()

    def __init__(self, state: VariableState, index: int, fixed: bool) -> None:
        self.name, self.dtype, self.shape, self.index = state.name, state.dtype, state.shape, index
        shape = state.value_shape
        self.original = (
            None if shape is None else Symbol("variable", (), (index, fixed), shape, state.dtype.numpy)
        )
        self.value: Any = self.original
        self.reads = 0

    def read(self) -> Symbol:
        self.reads += 1
        if self.value is None:
            raise ValueError(f"{self.name} has no value")
        return self.value

    def write(self, array: Any) -> None:
        self.value = astype(array, self.dtype.numpy)


class TracedList(NamedTuple):
    length: int
    element_shape: Shape
    dtype: Any
    #: [length, *element shape], or None until an element is set.
    items: Any
