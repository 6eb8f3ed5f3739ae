"""Pools whose windows have random sizes, so that the input shrinks by a ratio that need not be whole."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorlet.core import errors, shapes
from tensorlet.core.arrays import Array, scatter_add
from tensorlet.core.definition import op
from tensorlet.core.facts import Fact
from tensorlet.core.registry import raw
from tensorlet.core.sites import Site
from tensorlet.ops.nn.windows import check_rank, check_shape, sizes_in
from tensorlet.ops.random.seeded import SEEDS, reserve
from tensorlet.ops.random.streams import Philox

_TYPES = "T: indices|float32|float64"
_SEQUENCES = "row_pooling_sequence: int64, col_pooling_sequence: int64"


def _pooled(shape: shapes.Shape, ratios: tuple[float, ...]) -> tuple[Any, ...]:
    if len(ratios) != 4 or min(ratios) < 1:
        raise ValueError(f"pooling_ratio must hold 4 ratios of at least 1, but is {list(ratios)}")
    if ratios[0] != 1 or ratios[3] != 1:
        raise errors.UnimplementedError("A fractional pool cannot run across the batch or the channels")
    return tuple(
        size and int(np.float32(size) / ratio) for size, ratio in zip(shapes.with_rank(shape, 4), ratios)
    )


def _boundaries(random: Any, inputs: int, outputs: int, evenly: bool) -> Array:
    if not outputs:
        raise ValueError(f"The pooling ratio is above the input's size of {inputs}")
    if evenly:
        return (np.arange(outputs + 1) * inputs + random.integers(outputs)) // outputs
    return np.cumsum([0, *inputs // outputs + random.permutation(np.arange(outputs) < inputs % outputs)])


def _members(shape: tuple[int, ...], rows: Array, columns: Array, overlapping: bool) -> tuple[Array, Array]:
    """The pixels of each window, as `[rows, columns, taps]`, and a mask that leaves out repeats."""
    axes = []
    for edges, extent in zip((rows, columns), shape[1:]):
        if (
            edges.ndim != 1
            or len(edges) < 2
            or edges[0] < 0
            or edges[-1] > extent
            or (np.diff(edges) < 1).any()
        ):
            raise ValueError(f"A pooling sequence must rise, within an input of size {extent}")
        last = np.minimum(edges[1:, None] - 1 + overlapping, extent - 1)
        places = edges[:-1, None] + np.arange(np.diff(edges).max() + overlapping)
        axes.append((np.minimum(places, last), places <= last))
    (down, real_down), (across, real_across) = axes
    pixels = down[:, None, :, None] * shape[2] + across[:, None]
    real = real_down[:, None, :, None] & real_across[:, None]
    return pixels.reshape(*pixels.shape[:2], -1), real.reshape(*pixels.shape[:2], -1, 1)


def _gathered(x: Array, pixels: Array) -> Array:
    return x.reshape(len(x), x.shape[1] * x.shape[2], x.shape[3])[:, pixels]


def _scattered(shape: tuple[int, ...], pixels: Array, grad: Array, weights: Array) -> Array:
    check_shape(grad.shape, (shape[0], *pixels.shape[:2], shape[3]), "out_backprop")
    shares = np.moveaxis(grad[..., None, :] * weights, 0, -2)
    total = scatter_add(np.zeros((shape[1] * shape[2], shape[0], shape[3]), shares.dtype), pixels, shares)
    return total.swapaxes(0, 1).reshape(shape)


def _pool(kind: str, reduce: Any) -> Any:
    @op(
        f"Fractional{kind}Pool(value: T; pooling_ratio: [float] >= 4, pseudo_random: bool = False, "
        f"overlapping: bool = False, deterministic: bool = False, {SEEDS}, {_TYPES}) -> output: T, {_SEQUENCES}",
        state="reads",
    )
    def pool(
        x: Array,
        *,
        site: Site,
        pooling_ratio: tuple[float, ...],
        pseudo_random: bool,
        overlapping: bool,
        deterministic: bool,
        seed: int,
        seed2: int,
    ) -> list[Array]:
        shape = _pooled(x.shape, pooling_ratio)
        random = (
            Philox(seed, seed2 << 64) if deterministic else reserve(site, seed, seed2, kind, 1)
        ).generator()
        edges = [_boundaries(random, x.shape[axis], shape[axis], pseudo_random) for axis in (1, 2)]
        pixels, real = _members(x.shape, edges[0], edges[1], overlapping)
        return [reduce(_gathered(x, pixels), real), *edges]

    @pool.shape
    def _(x: Fact, *, pooling_ratio: tuple[float, ...]) -> list[shapes.Shape]:
        return [_pooled(x.shape, pooling_ratio), (None,), (None,)]

    return pool


@op(
    f"FractionalMaxPoolGrad(orig_input: T, orig_output: T, out_backprop: T, {_SEQUENCES}; "
    f"overlapping: bool = False, {_TYPES}) -> output: T",
    shape=lambda x, *_: shapes.with_rank(x.shape, 4),
)
def max_pool_grad(
    x: Array, maxima: Array, grad: Array, rows: Array, columns: Array, *, overlapping: bool
) -> Array:
    check_rank(x.shape, 4, "orig_input")
    pixels, _ = _members(x.shape, rows, columns, overlapping)
    first = _gathered(x, pixels).argmax(3, keepdims=True) == np.arange(pixels.shape[2])[:, None]
    return _scattered(x.shape, pixels, grad, first)


@op(
    f"FractionalAvgPoolGrad(orig_input_tensor_shape: int64, out_backprop: T, {_SEQUENCES}; "
    f"overlapping: bool = False, {_TYPES}) -> output: T",
    shape=lambda sizes, *_: shapes.with_rank(sizes.as_shape(), 4),
)
def average_pool_grad(sizes: Array, grad: Array, rows: Array, columns: Array, *, overlapping: bool) -> Array:
    shape = sizes_in(sizes, 4, "orig_input_tensor_shape")
    pixels, real = _members(shape, rows, columns, overlapping)
    return _scattered(shape, pixels, grad, real / real.sum(2, keepdims=True))


@_pool("Max", lambda windows, real: windows.max(3)).gradient("value")
def _(
    grads: list[Any],
    value: Any,
    output: Any,
    row_pooling_sequence: Any,
    col_pooling_sequence: Any,
    overlapping: bool,
) -> Any:
    return max_pool_grad(
        value, output, grads[0], row_pooling_sequence, col_pooling_sequence, overlapping=overlapping
    )


@_pool("Avg", lambda windows, real: windows.sum(3, where=real) / real.sum(2)).gradient("value")
def _(
    grads: list[Any], value: Any, row_pooling_sequence: Any, col_pooling_sequence: Any, overlapping: bool
) -> Any:
    sizes = raw.Shape(value, out_type="int64")
    return average_pool_grad(
        sizes, grads[0], row_pooling_sequence, col_pooling_sequence, overlapping=overlapping
    )
