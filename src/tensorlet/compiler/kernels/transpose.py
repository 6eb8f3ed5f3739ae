"""Copies that turn a matrix over, a square of vectors at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from tensorlet.compiler.codegen.builder import F32
from tensorlet.compiler.kernels.access import Walk, offset, walk
from tensorlet.compiler.layout import Layout, strides_over
from tensorlet.compiler.steps import Call, Machine, Step


class Transpose(NamedTuple):
    side: int
    output_batch: Walk
    source_batch: Walk

    def emit(self, call: Call) -> None:
        k, side = call.k, self.side
        output, source = call.address(F32), call.address(F32)
        rows, columns, output_stride, source_stride, strips = call.integers(5)
        with k.loop(call.begin, call.end) as unit:
            batch, strip = divmod(unit, strips)
            # The last square of each axis steps back over its neighbour.
            row = k.lesser(strip * side, rows - side)
            to = output + offset(batch, self.output_batch) + row * output_stride
            start = source + offset(batch, self.source_batch) + row
            with k.loop(0, columns, side) as position:
                column = k.lesser(position, columns - side)
                vectors = [k.load(start + (column + line) * source_stride, side) for line in range(side)]
                half = side // 2
                low, high = (
                    [lane for i in range(first, first + half) for lane in (i, i + side)]
                    for first in (0, half)
                )
                for _ in range(side.bit_length() - 1):
                    pairs = zip(vectors[:half], vectors[half:])
                    vectors = [k.shuffle(a, b, picks) for a, b in pairs for picks in (low, high)]
                for line, vector in enumerate(vectors):
                    k.store(to + (output_stride * line + column), vector)


def plan(machine: Machine, source: Layout, output: Layout, shape: Sequence[int]) -> Step | None:
    """None unless the two are contiguous along different axes, and both of those are long enough."""
    read, written = strides_over(source.dims, shape) or (), strides_over(output.dims, shape) or ()
    if source.dtype.itemsize != 4 or 1 not in read or 1 not in written or read[written.index(1)] in (0, 1):
        return None
    rows, columns = read.index(1), written.index(1)
    side = min(machine.target.lanes, 1 << min(shape[rows], shape[columns]).bit_length() - 1)
    if side < 4:
        return None
    others = [axis for axis in range(len(shape)) if axis not in (rows, columns)]
    kernel = Transpose(
        side, *(walk(tuple((shape[a], strides[a]) for a in others)) for strides in (written, read))
    )
    strips = -(-shape[rows] // side)
    units, cycles = strips * math.prod(shape[axis] for axis in others), math.prod(shape) * 6 / side
    arguments = [output, source, shape[rows], shape[columns], written[rows], read[columns], strips]
    return Step(kernel, arguments, units, machine.tasks(units, cycles), cycles, f"transpose {list(shape)}")
