"""From a stream of words to values of each distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.arrays import Array, host
from tensorlet.core.dtypes import DType
from tensorlet.ops.array.searching import search_rows
from tensorlet.ops.random.streams import BLOCKS_PER_VALUE, CHUNK, UNSEEDED, Stream

_FRACTION_BITS = {dtypes.float32: 23, dtypes.float16: 10, dtypes.bfloat16: 7}


def _check_kind(dtype: DType, *kinds: str) -> None:
    if dtype.kind not in kinds or (dtype.is_integer and dtype.size < 4):
        raise ValueError(f"This distribution cannot be drawn in {dtype.name}")


def _width(dtype: DType) -> int:
    """The number of words in one value."""
    return 2 if dtype.size == 8 else 1


def _fractions(xp: Any, words: Array, dtype: DType) -> Array:
    """Values in [0, 1), from the low bits of one word each, or of two for float64."""
    if dtype is dtypes.float64:
        high, low = xp.astype(words[0::2] & 0xFFFFF, xp.float64), xp.astype(words[1::2], xp.float64)
        return high * 2.0**-20 + low * 2.0**-52
    bits = _FRACTION_BITS[dtype]
    return xp.astype(xp.astype(words & (2**bits - 1), xp.int32), xp.float32) * 2.0**-bits


def uniform(stream: Stream, shape: Sequence[int], dtype: DType) -> Array:
    _check_kind(dtype, "float")
    values = stream.values(math.prod(shape), _width(dtype), lambda words: _fractions(stream.xp, words, dtype))
    return stream.xp.reshape(values, tuple(shape))


def _unsigned(stream: Stream, shape: Sequence[int], dtype: DType) -> Array:
    _check_kind(dtype, "int", "uint")
    xp, words = stream.xp, stream.words(math.prod(shape) * _width(dtype))
    if dtype.size == 8:
        words = xp.astype(words[0::2], xp.uint64) | (xp.astype(words[1::2], xp.uint64) << 32)
    return xp.reshape(words, tuple(shape))


def full_int(stream: Stream, shape: Sequence[int], dtype: DType) -> Array:
    return stream.xp.astype(_unsigned(stream, shape, dtype), stream.xp.native(dtype))


def bounded_int(stream: Stream, shape: Sequence[int], dtype: DType, low: Array, high: Array) -> Array:
    if low.ndim or high.ndim:
        raise ValueError("minval and maxval must be scalars")
    xp, bits = stream.xp, _unsigned(stream, shape, dtype)
    if bits.size:
        xp.require(low < high, lambda: f"Need minval < maxval, got {low} >= {high}")
    start = xp.astype(low, bits.dtype)
    return xp.astype(start + bits % (xp.astype(high, bits.dtype) - start), low.dtype)


def _box_muller(xp: Any, words: Array, dtype: DType) -> Array:
    fractions = _fractions(xp, words, dtype if dtype is dtypes.float64 else dtypes.float32)
    radius = xp.sqrt(-2 * xp.log(xp.maximum(fractions[0::2], 1e-7)))
    angle = fractions[1::2] * (2 * math.pi)
    pairs = xp.concat([(xp.sin(angle) * radius)[:, None], (xp.cos(angle) * radius)[:, None]], axis=1)
    return xp.reshape(pairs, (fractions.size,))


def normal(stream: Stream, shape: Sequence[int], dtype: DType) -> Array:
    _check_kind(dtype, "float")
    count = math.prod(shape)
    values = stream.values(
        count + count % 2, _width(dtype), lambda words: _box_muller(stream.xp, words, dtype)
    )
    return stream.xp.reshape(values[:count], tuple(shape))


def _accepted_groups(stream: Stream, starts: Array, dtype: DType) -> Array:
    """From each start on, the first block's worth of normal values that lie within two deviations."""
    width = 4 // _width(dtype)

    def attempt(offsets: Array) -> Array:
        return _box_muller(host, stream.blocks(offsets).reshape(-1), dtype).reshape(-1, width)

    values = attempt(starts)
    unfinished = np.flatnonzero((np.abs(values) >= 2).view(f"u{width}"))
    while unfinished.size:
        starts = starts + 1
        tried = np.concatenate([values[unfinished], attempt(starts[unfinished])], axis=1)
        best = np.argsort(np.abs(tried) >= 2, axis=1, kind="stable")[:, :width]
        values[unfinished] = kept = np.take_along_axis(tried, best, axis=1)
        unfinished = unfinished[np.abs(kept[:, -1]) >= 2]
    return values.reshape(-1)


def truncated_normal(stream: Stream, shape: Sequence[int], dtype: DType) -> Array:
    _check_kind(dtype, "float")
    count, width = math.prod(shape), _width(dtype)
    starts = np.arange(-(-count * width // 4), dtype=np.uint64) * (BLOCKS_PER_VALUE // width)
    parts = np.array_split(starts, len(starts) // (2 * CHUNK) + 1)
    return np.concatenate([_accepted_groups(stream, part, dtype) for part in parts])[:count].reshape(shape)


def shuffle(stream: Stream, value: Array) -> Array:
    if not value.ndim or len(value) < 2:
        return value
    count = len(value)
    if stream is UNSEEDED:
        return value[stream.generator().permutation(count)]
    places = np.arange(count - 1)
    order = list(range(count))
    # Each swap depends on those before it.
    for place, other in enumerate((places + stream.words(count - 1) % (count - places)).tolist()):
        order[place], order[other] = order[other], order[place]
    return value[order]


def multinomial(stream: Stream, logits: Array, count: int) -> Array:
    if logits.ndim != 2 or not logits.shape[1] or count < 0:
        raise ValueError("logits must be a matrix with at least one class, and num_samples at least 0")
    logits = logits.astype(np.float64)
    logits[~np.isfinite(logits)] = -np.inf
    weights = np.exp(logits - np.maximum(logits.max(axis=1, keepdims=True), dtypes.float64.min))
    totals = np.cumsum(weights, axis=1)
    targets = uniform(stream, (len(logits), count), dtypes.float64) * totals[:, -1:]
    return search_rows(totals, targets, "right")


def _broadcast_into(shape: Sequence[int], *parameters: Array) -> list[Array]:
    try:
        return [np.broadcast_to(parameter.astype(np.float64), shape) for parameter in parameters]
    except ValueError:
        raise ValueError(
            f"The distribution's parameters do not broadcast to the shape {list(shape)}"
        ) from None


def gamma(stream: Stream, shape: Sequence[int], alpha: Array) -> Array:
    [alpha] = _broadcast_into(shape, alpha)
    valid = alpha >= 0
    return np.where(valid, stream.generator().standard_gamma(np.where(valid, alpha, 1), shape), np.nan)


def poisson(stream: Stream, shape: Sequence[int], rate: Array) -> Array:
    [rate] = _broadcast_into(shape, rate)
    # NumPy counts in int64. Beyond that, the spread is below the precision of the rate itself.
    countable = rate < 2.0**62
    counts = stream.generator().poisson(np.where(countable, np.maximum(rate, 0), 0), shape)
    return counts if countable.all() else np.where(countable, counts, rate)


def binomial(stream: Stream, shape: Sequence[int], counts: Array, probabilities: Array) -> Array:
    counts, probabilities = _broadcast_into(shape, counts, probabilities)
    valid = ~np.isnan(counts + probabilities)
    trials = np.where(valid, np.maximum(counts, 0), 0).astype(np.int64)
    drawn = stream.generator().binomial(trials, np.where(valid, np.clip(probabilities, 0, 1), 0), shape)
    return np.where(valid, drawn, np.nan)


def bounded_normal(stream: Stream, shape: Sequence[int], *parameters: Array) -> Array:
    """Normal values between any two bounds, by rejection from whichever proposal wastes least (Robert, 1995)."""
    mean, deviation, least, most = (p.reshape(-1) for p in _broadcast_into(shape, *parameters))
    low, high = (least - mean) / deviation, (most - mean) / deviation
    if not ((deviation > 0) & (low < high)).all():
        raise ValueError("Invalid parameters: stddevs must be positive, and minvals less than maxvals")
    sign = np.where(high < 0, -1.0, 1.0)
    low, high = np.where(high < 0, -high, low), np.where(high < 0, -low, high)
    generator, values, todo = stream.generator(), np.empty(mean.size), np.arange(mean.size)
    while todo.size:
        a, b = low[todo], high[todo]
        nearest = np.maximum(a, 0)
        rate = nearest / 2 + np.hypot(nearest, 2) / 2
        narrow = (b - a) * rate < 2
        flat = a + (b - a) * generator.random(todo.size)
        tail = a + generator.standard_exponential(todo.size) / rate
        proposed = np.where(narrow, flat, np.where(a > 0, tail, generator.standard_normal(todo.size)))
        cost = np.where(narrow, (flat - nearest) * (flat + nearest), np.where(a > 0, (tail - rate) ** 2, 0))
        accepted = (a <= proposed) & (proposed <= b) & (cost / 2 <= generator.standard_exponential(todo.size))
        values[todo[accepted]] = proposed[accepted]
        todo = todo[~accepted]
    return np.clip(mean + deviation * sign * values, least, most).reshape(shape)
