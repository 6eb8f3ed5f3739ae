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

_LONGEST_UNROLLED = 8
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

    @property
    def is_long(self) -> bool:
        """Whether a kernel should loop over its vectors, a few at a time, rather than repeat the code for each."""
        return expressions.cost(self.code) > _LONGEST_UNROLLED

    def finish(
        self, call: Call, vectors: Sequence[tuple[Sequence[Value], Value]], mask: Value | None
    ) -> None:
        """Finishes each (pointers, core). Long code waits for its own steps, so it takes them as one wide vector."""
        k, lanes = call.k, vectors[0][1].type.lanes
        if len(vectors) > 1 and (mask or not expressions.suits_wide_vectors(self.code)):
            for vector in vectors:
                self.finish(call, [vector], mask)
            return

        def load(index: int, extra: Value | None) -> Value:
            stride = offset(1, self.walks[index + 1][-1])
            parts = [read(k, pointers[index + 1], stride, lanes, mask, extra) for pointers, _ in vectors]
            return k.join([k.spread(part, lanes) for part in parts]) if len(parts) > 1 else parts[0]

        core = k.join([core for _, core in vectors])
        result = k.spread(expressions.emit(call, self.code, load, mask, core), core.type.lanes)
        for number, (pointers, _) in enumerate(vectors):
            own = range(number * lanes, (number + 1) * lanes)
            k.store(pointers[0], k.shuffle(result, result, own) if len(vectors) > 1 else result, mask)
