"""Matrix products over strided operands, which is also every dense convolution and its gradients.

A tile of the result stays in registers: each element of the left operand is spread over a vector, and
multiplied with a few vectors of a panel of the right one.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache
from typing import Any, NamedTuple

from tensorlet.compiler import expressions
from tensorlet.compiler.codegen.builder import BYTE, Builder, Type, Value, Variable
from tensorlet.compiler.expressions import Expression
from tensorlet.compiler.kernels.access import Epilogue, Walk, offset, walk
from tensorlet.compiler.layout import Dims, Layout, refine, split, strides_over
from tensorlet.compiler.steps import Call, Machine, Step
from tensorlet.compiler.target import Target

#: The most rows whose partial sums wait on the stack while the next part of a long depth is done.
_MOST_WAITING_ROWS = 256
#: So much of a panel stays in the first-level cache while the rows pass.
_PANEL_BYTES = 32 << 10
#: For each vector of a tile's row, its first column within the panel, and its mask.
_Vectors = list[tuple[int, Value | None]]


class Tile(NamedTuple):
    rows: int
    vectors: int


@cache
def choose_tile(target: Target, rows: int, columns: int, scattered: bool, packed: bool) -> Tile:
    """The tile that needs the fewest cycles. Rows that are not evenly spaced each take a pointer register."""
    needed = -(-columns // target.lanes)

    def turn(height: int, width: int) -> float:
        # A vector of an operand that is not packed may straddle two cache lines.
        loads = width * (1 if packed else 2)
        # Two multiply-adds and two loads a cycle, and four cycles of latency. Each load costs a little anyway.
        return (
            max(height * width / 2, (height + loads + 1) / 1.7, 4, width * 2)
            + 0.2
            + height * 0.1
            + loads * 0.15
        )

    def cycles(tile: Tile) -> float:
        whole, rest = divmod(needed, tile.vectors)
        return -(-rows // tile.rows) * (whole * turn(*tile) + (turn(tile.rows, rest) if rest else 0))

    candidates = [
        Tile(height, width)
        for width in range(1, min(needed, 8) + 1)
        for height in range(1, min(rows, 9 if scattered else 16) + 1)
        if height * width + (width if height > 1 else 0) + 1 <= target.registers
    ]
    return min(candidates, key=cycles)


class Product(NamedTuple):
    element: Type
    tile: Tile
    columns: int
    left_batch: Walk
    left_rows: Walk
    right_batch: Walk
    #: The summed axes, as (size, left stride, right stride).
    depth: tuple[tuple[int, int, int], ...]
    #: From one panel of the right operand to the next.
    panel_stride: int
    #: Whether panels are contiguous, with each vector whole.
    packed: bool
    #: The outermost summed axis is done this much at a time, or all at once if this is 0.
    depth_block: int
    #: Lines of the weights to ask for ahead, in every four turns.
    prefetches: int
    epilogue: Epilogue

    def emit(self, call: Call) -> None:
        k, lanes = call.k, call.target.holding(self.element.bits // 8).lanes
        width = self.tile.vectors * lanes
        results = self.epilogue.addresses(call)
        left, right = call.address(self.element), call.address(self.element)
        rows, block_rows, prefetch_step = call.integers(3)
        # A unit is one block of rows against one panel. These turn its number into the three indices.
        divisors = [call.integers(2) for _ in range(3)]
        with k.loop(call.begin, call.end) as unit:
            batch, block, panel = (divmod(divmod(unit, below)[0], count)[1] for below, count in divisors)
            first_row = block * block_rows
            work = _Unit(
                self, call, k, lanes, rows, first_row, k.lesser(first_row + block_rows, rows), prefetch_step,
                left + offset(batch, self.left_batch),
                right + offset(batch, self.right_batch) + panel * self.panel_stride,
                self.epilogue.advance(self.epilogue.advance(results, 0, batch), 2, panel * width),
            )  # fmt: skip
            whole, rest = divmod(self.columns, width)
            if whole:
                with k.when(panel < whole if rest else True):
                    work.run(width)
            if rest:
                with k.when(panel >= whole if whole else True):
                    work.run(rest)


class _Unit(NamedTuple):
    kernel: Product
    call: Call
    k: Builder
    lanes: int
    rows: Value
    first_row: Value
    last_row: Value
    prefetch_step: Value
    left: Value
    right: Value
    results: list[Value]

    def run(self, columns: int) -> None:
        kernel, k, lanes = self.kernel, self.k, self.lanes
        height, (extent, _, stride) = kernel.tile.rows, kernel.depth[0]
        # The last vector steps back over the one before, as masked stores are slow on AVX2.
        is_narrow = kernel.columns < lanes
        mask = k.first_lanes(columns, lanes) if is_narrow else None
        vectors = [(at if is_narrow else min(at, columns - lanes), mask) for at in range(0, columns, lanes)]
        block = kernel.depth_block or extent
        waiting = (
            k.scratch(kernel.element, (_MOST_WAITING_ROWS + height) * len(vectors) * lanes)
            if kernel.depth_block
            else None
        )
        with k.loop(0, extent, block) as start:
            stop: Any = k.lesser(start + block, extent) if waiting else extent
            # What follows in memory is what is needed next. It is fetched a little in every turn.
            ahead = k.variable(k.cast(self.right + stop * stride, BYTE.pointer))
            with k.loop(self.first_row, self.last_row, height) as nominal:
                # The last tile steps back over its neighbour, and writes some rows again.
                row = k.lesser(nominal, self.rows - height)
                sums = self._multiply(row, start if waiting else 0, stop, vectors, ahead)
                if waiting is None:
                    self._finish(row, sums, vectors)
                else:
                    saved = waiting + (nominal - self.first_row) * (len(vectors) * lanes)
                    self._carry(saved, row, sums, vectors, start > 0, stop < extent)

    def _carry(
        self,
        saved: Value,
        row: Value,
        sums: list[Variable],
        vectors: _Vectors,
        resumes: Value,
        goes_on: Value,
    ) -> None:
        k = self.k
        with k.when(resumes):
            for number, total in enumerate(sums):
                total.set(total.get() + k.load(saved + number * self.lanes, self.lanes))
        with k.when(goes_on):
            for number, total in enumerate(sums):
                k.store(saved + number * self.lanes, total.get())
        with k.when(~goes_on):
            self._finish(row, sums, vectors)

    def _multiply(
        self, row: Value, start: Any, stop: Any, vectors: _Vectors, ahead: Variable
    ) -> list[Variable]:
        kernel, k, lanes = self.kernel, self.k, self.lanes
        even, lines = len(kernel.left_rows) < 2, range(kernel.tile.rows)
        starts = [self.left + offset(row + line, kernel.left_rows) for line in ([0] if even else lines)]
        sums = [k.variable(0.0, kernel.element.times(lanes)) for _ in range(len(lines) * len(vectors))]
        size, left_stride, right_stride = kernel.depth[-1]
        blocked = kernel.depth_block if len(kernel.depth) == 1 else 0
        unrolled = next(n for n in (4, 3, 2, 1) if size % n == 0 and blocked % n == 0 and n * len(sums) <= 64)
        with ExitStack() as loops:
            left_at: Any = 0
            right = self.right
            for level, (extent, left_step, right_step) in enumerate(kernel.depth):
                low, high = (0, extent) if level else (start, stop)
                index = loops.enter_context(
                    k.loop(low, high, unrolled if level == len(kernel.depth) - 1 else 1)
                )
                left_at, right = index * left_step + left_at, right + index * right_step
            lefts = [start + left_at for start in starts]
            if even:
                lefts = [lefts[0] + offset(line, kernel.left_rows) for line in lines]
            if wanted := -(-kernel.prefetches * unrolled // 4):
                for line in range(wanted):
                    k.prefetch(ahead.get() + line * 64, 2)
                ahead.set(ahead.get() + self.prefetch_step * unrolled)
            totals = [total.get() for total in sums]
            for turn in range(unrolled):
                places = [(n * lanes, None) for n in range(len(vectors))] if kernel.packed else vectors
                panel = [k.load(right + (turn * right_stride + at), lanes, mask) for at, mask in places]
                for line, pointer in enumerate(lefts):
                    factor = k.spread(k.load(pointer + turn * left_stride), lanes)
                    for number, vector in enumerate(panel, line * len(panel)):
                        totals[number] = k.fma(factor, vector, totals[number])
            for total, value in zip(sums, totals):
                total.set(value)
        return sums

    def _finish_rows(self, rows: list[list[Value]], cores: list[Value], vectors: _Vectors) -> None:
        epilogue = self.kernel.epilogue
        places = [epilogue.advance(pointers, -1, at) for pointers in rows for at, _ in vectors]
        epilogue.finish(self.call, list(zip(places, cores)), vectors[0][1])

    def _finish(self, row: Value, sums: list[Variable], vectors: _Vectors) -> None:
        k, lanes, epilogue, count = self.k, self.lanes, self.kernel.epilogue, len(vectors)
        values, height = [total.get() for total in sums], self.kernel.tile.rows
        if not epilogue.is_long:
            first = epilogue.advance(self.results, 1, row)
            for line in range(height):
                pointers = epilogue.step(self.results, first, 1, row, line)
                self._finish_rows([pointers], values[line * count : (line + 1) * count], vectors)
            return
        spilled = k.scratch(self.kernel.element, len(values) * lanes)
        for number, value in enumerate(values):
            k.store(spilled + number * lanes, value)
        together = next(n for n in (4, 3, 2, 1) if n == 1 or (n * count <= 4 and height % n == 0))
        with k.loop(0, height, together) as line:
            cores = [k.load(spilled + (line * count + n) * lanes, lanes) for n in range(together * count)]
            rows = [epilogue.advance(self.results, 1, row + line + n) for n in range(together)]
            self._finish_rows(rows, cores, vectors)


class Sizes(NamedTuple):
    batch: int
    rows: int
    depth: int
    columns: int


def shared_depth(left: Dims, right: Dims, depth: int) -> tuple[tuple[int, int, int], ...] | None:
    """Loops over the summed axes that both operands can follow."""
    shape = refine(refine((depth,), left) or (), right)
    if shape is None:
        return None
    return tuple(zip(shape, strides_over(left, shape) or (), strides_over(right, shape) or ())) or (
        (1, 0, 0),
    )


def _block_rows(
    machine: Machine, sizes: Sizes, itemsize: int, tile: Tile, panels: int, by_rows: bool, blocked: bool
) -> int:
    """A block's rows stay in cache while the panels pass. Large weights should pass few times."""
    cache = machine.target.cache
    small_weights = sizes.depth * sizes.columns * itemsize <= cache // 2
    most = (cache // 16 if small_weights else cache // 2) // (sizes.depth * itemsize)
    most = max(min(most, 96) if small_weights else most, 8 * tile.rows)
    if blocked:
        most = min(most, _MOST_WAITING_ROWS) if by_rows else _MOST_WAITING_ROWS
    tiles = -(-sizes.rows // tile.rows)
    blocks = -(-sizes.rows // most) if by_rows or blocked or not small_weights else 1
    if by_rows or (sizes.batch * panels * blocks) % machine.threads:
        blocks = -(-blocks // machine.threads) * machine.threads
    return -(-tiles // blocks) * tile.rows


def plan(
    machine: Machine,
    sizes: Sizes,
    tile: Tile,
    left: Layout,
    right: Layout,
    packed: bool,
    expression: Expression,
    output: Layout,
) -> Step:
    """`left` is [batch, rows, depth]. `right` is [batch, depth, columns], or in panels if it is packed."""
    batch, rows, depth, columns = sizes
    lanes = machine.target.holding(itemsize := left.dtype.itemsize).lanes
    width = tile.vectors * lanes
    panels = -(-columns // width)
    left_groups: Any = split(left.dims, (batch, rows, depth))
    right_groups: Sequence[Any] = (
        split(right.dims, (batch, panels, depth, width) if packed else (batch, 1, depth, columns)) or ()
    )
    loops = shared_depth(left_groups[2], right_groups[2], depth)
    assert loops, "the scheduler copies an operand that does not fit"

    depth_block, panel_bytes = 0, depth * width * itemsize
    if rows > tile.rows and panel_bytes > _PANEL_BYTES * 3 // 2 and loops[0][0] > 1:
        pieces = -(-panel_bytes // _PANEL_BYTES)
        depth_block = -(-loops[0][0] // pieces)
        depth_block += -depth_block % 4 if len(loops) == 1 else 0
    weights = right.size * itemsize
    # Each thread gets its own rows, or else its own share of the weights.
    by_rows = rows * depth > depth * columns or panels * batch == 1
    block_rows = _block_rows(machine, sizes, itemsize, tile, panels, by_rows, depth_block > 0)
    blocks = -(-rows // block_rows)
    order = ("batch", "block", "panel") if by_rows else ("batch", "panel", "block")
    counts = {"batch": batch, "block": blocks, "panel": panels}
    below = {name: math.prod(counts[inner] for inner in order[order.index(name) + 1 :]) for name in order}
    prefetch_step = -(-width * itemsize * tile.rows // block_rows)
    streams = packed and rows > tile.rows and weights > machine.target.cache // 16
    prefetches = -(-prefetch_step // 16) if streams else 0

    epilogue, results = Epilogue.of(expression, output, (batch, rows, columns))
    kernel = Product(
        Type.of(left.dtype), tile, columns, walk(left_groups[0]), walk(left_groups[1]), walk(right_groups[0]), loops,
        depth * width if packed else width, packed, depth_block, prefetches, epilogue,
    )  # fmt: skip
    arguments = [*results, left, right, rows, block_rows, prefetch_step]
    arguments += [number for name in counts for number in (below[name], counts[name])]
    vectors = batch * -(-columns // lanes)
    cycles = vectors * (depth * max(rows / 2, 1) + rows * (2 + expressions.cost(epilogue.code) / 2))
    units = batch * blocks * panels
    label = f"product {list(sizes)} tile {tile.rows}x{tile.vectors}"
    # A tile or a vector that steps back would read what its neighbour has written.
    aligned = 0 if rows % tile.rows or (columns % lanes and columns > lanes) else len(results)
    return Step(
        kernel, arguments, units, machine.tasks(units, cycles), cycles, label, 2 * math.prod(sizes), aligned
    )
