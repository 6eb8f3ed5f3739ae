"""How kernels read and write the operands of a fused expression."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from tensorlet.compiler import expressions
from tensorlet.compiler.codegen.builder import I64, Builder, Type, Value
from tensorlet.compiler.expressions import Code, Expression
from tensorlet.compiler.layout import Dims, Layout, split
from tensorlet.compiler.steps import Call

#: Dims as a kernel's code has them. The outermost size is left out as 0, so that any batch fits.
Walk = Dims


def walk(dims: Dims) -> Walk:
    return ((0, dims[0][1]), *dims[1:]) if dims else ()


def offset(index: Any, dims: Walk) -> Any:
    """The offset of the element with this row-major index."""
    total: Any = 0
    for size, stride in reversed(dims):
        position = index
        if size:
            index, position = divmod(index, size)
        if stride:
            total = position * stride + total
    return total


def lane_addresses(k: Builder, pointer: Value, stride: Any, lanes: int) -> Value:
    """The pointer itself for neighbouring elements, and otherwise one pointer for each lane."""
    if lanes == 1 or (type(stride) is int and stride == 1):
        return pointer
    return pointer + k.lane_numbers(I64.times(lanes)) * stride


def read(
    k: Builder, pointer: Value, stride: Any, lanes: int, mask: Value | None, extra: Value | None
) -> Value:
    """The elements `stride` apart from `pointer`, moved by `extra`. A stride of 0 gives a scalar."""
    if extra is not None and extra.type.lanes > 1:
        return k.load(pointer + (k.lane_numbers(I64.times(lanes)) * stride + extra), lanes, mask)
    if extra is not None:
        pointer = pointer + extra
    if type(stride) is int and stride == 0:
        return k.load(pointer)
    return k.load(lane_addresses(k, pointer, stride, lanes), lanes, mask)


@contextmanager
def channel_vectors(k: Builder, channels: int, lanes: int) -> Iterator[tuple[Value, Value | None]]:
    """A loop over vectors of channels, with their mask. The last steps back, as masked stores are slow on AVX2."""
    with k.loop(0, channels, lanes) as first:
        if channels < lanes:
            yield first, k.first_lanes(channels, lanes)
        else:
            yield k.lesser(first, channels - lanes) if channels % lanes else first, None


def fits_epilogue(layout: Layout, shape: Sequence[int]) -> bool:
    """Whether a layout comes apart along these axes, and is contiguous or constant along the last."""
    groups = split(layout.dims, shape)
    return groups is not None and groups[-1] in ((), ((shape[-1], 0),), ((shape[-1], 1),))


class Epilogue(NamedTuple):
    """What is done with each vector of a kernel's result on its way to memory."""

    code: Code
    #: For the output and then each operand, a walk for each axis of the result.
    walks: tuple[tuple[Walk, ...], ...]

    @classmethod
    def of(
        cls, expression: Expression, output: Layout, shape: Sequence[int]
    ) -> tuple[Epilogue, list[Layout]]:
        code, operands = expressions.flatten(expression)
        layouts = [output, *operands]
        return cls(code, tuple(tuple(map(walk, split(item.dims, shape) or ())) for item in layouts)), layouts

    def addresses(self, call: Call) -> list[Value]:
        kinds = [Type.of(self.code[-1].dtype), *expressions.operand_types(self.code)]
        return [call.address(kind) for kind in kinds]

    def advance(self, pointers: Sequence[Value], axis: int, index: Any) -> list[Value]:
        return [pointer + offset(index, walks[axis]) for pointer, walks in zip(pointers, self.walks)]

    def step(
        self, origins: Sequence[Value], pointers: Sequence[Value], axis: int, first: Any, by: int
    ) -> list[Value]:
        """`advance(origins, axis, first + by)`, reached from `pointers`, at `first`, where that is cheaper."""
        return [
            pointer + offset(by, walks[axis])
            if len(walks[axis]) < 2
            else origin + offset(first + by, walks[axis])
            for origin, pointer, walks in zip(origins, pointers, self.walks)
        ]

    def finish(
        self, call: Call, pointers: Sequence[Value], core: Value, mask: Value | None, at: int = 0
    ) -> None:
        """Finishes the vector that begins `at` elements along the last axis."""
        k, lanes, places = call.k, core.type.lanes, self.advance(pointers, -1, at)

        def load(index: int, extra: Value | None) -> Value:
            return read(k, places[index + 1], offset(1, self.walks[index + 1][-1]), lanes, mask, extra)

        k.store(places[0], k.spread(expressions.emit(call, self.code, load, mask, core), lanes), mask)
