"""Shape and gradient rules that the seeded, stateless and generator forms of an op share."""

from __future__ import annotations

import math
from typing import Any

from tensorlet.core import shapes
from tensorlet.core.facts import Fact
from tensorlet.core.gradients import Like
from tensorlet.core.registry import raw
from tensorlet.core.shapes import Shape
from tensorlet.ops.array.support import known_int
from tensorlet.ops.broadcasting import unbroadcast


def requested_shape(shape: Fact, *_: Fact) -> Shape:
    shapes.with_rank(shape.shape, 1)
    return shape.as_shape()


def samples_shape(logits: Fact, count: Fact, *_: Fact) -> Shape:
    return shapes.with_rank(logits.shape, 2)[0], known_int(count)


def gamma_gradient(grad: Any, alpha: Any, output: Any) -> Any:
    return unbroadcast(grad * raw.RandomGammaGrad(alpha, output), Like(alpha))


def bounded_normal_gradient(
    grad: Any, means: Any, stddevs: Any, minvals: Any, maxvals: Any, output: Any
) -> list[Any]:
    """How a sample moves with each parameter while its quantile stays the same."""
    sample, low, high = ((value - means) / stddevs for value in (output, minvals, maxvals))
    # Beyond this a bound has no mass, and an infinite one would give NaN.
    low, high = raw.Maximum(low, -1e4), raw.Minimum(high, 1e4)
    # Tail masses are taken on the side where they are small, and so exact.
    side = raw.SelectV2(low > 0, raw.OnesLike(low), -1) / math.sqrt(2)
    at_sample, at_low, at_high = (raw.Erfc(value * side) for value in (sample, low, high))
    quantile = raw.DivNoNan(at_sample - at_low, at_high - at_low)
    by_low = raw.MulNoNan(raw.Exp((sample - low) * (sample + low) / 2), 1 - quantile)
    by_high = raw.MulNoNan(raw.Exp((sample - high) * (sample + high) / 2), quantile)
    slopes = 1 - by_low - by_high, sample - low * by_low - high * by_high, by_low, by_high
    return [unbroadcast(grad * s, Like(p)) for s, p in zip(slopes, (means, stddevs, minvals, maxvals))]
