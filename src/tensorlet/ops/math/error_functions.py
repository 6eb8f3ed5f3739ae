"""The error function, its complement and its inverses.

The float32 polynomials are fitted to the C library's values on first use, so there is no table to trust.
"""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from tensorlet.core.arrays import Array, extension
from tensorlet.core.registry import raw
from tensorlet.ops.math.families import unary
from tensorlet.ops.math.series import each, horner

_SLOPE = 2 / math.sqrt(math.pi)
#: Beyond these, float32 rounds erf to one and erfc to zero.
_ERF_LIMIT, _ERFC_LIMIT = 4.2, 10.5


def _fit(points: Array, values: Array, degree: int, weights: Array) -> list[float]:
    basis = np.vander(points, degree + 1) * weights[:, None]
    scales = np.abs(basis).max(0)
    return (np.linalg.lstsq(basis / scales, values * weights)[0] / scales).tolist()


@cache
def _erf_polynomial() -> list[float]:
    """P in erf(x) = tanh(x P(x^2)). Each point weighs as much as it moves the result."""
    x = np.linspace(0.01, _ERF_LIMIT, 200)
    y = each(math.erf, x)
    return _fit(x * x, np.arctanh(y) / x, 6, np.maximum((1 - y * y) * x / y, 1e-5))


@cache
def _erfc_polynomial() -> list[float]:
    """P in erfc(x) = t exp(P(t - 0.5) - x^2), where t = 2 / (2 + x)."""
    t = np.linspace(2 / (2 + _ERFC_LIMIT), 1, 200)
    x = 2 / t - 2
    return _fit(t - 0.5, np.log(each(math.erfc, x) / t) + x * x, 9, np.ones_like(t))


@extension
def erf(x: Array) -> Array:
    if x.dtype != np.float32:
        return each(math.erf, x)
    return np.tanh(x * horner(_erf_polynomial(), np.minimum(x * x, _ERF_LIMIT**2)))


@extension
def erfc(x: Array) -> Array:
    if x.dtype != np.float32:
        return each(math.erfc, x)
    t = 2 / (2 + np.abs(x))
    tail = t * np.exp(horner(_erfc_polynomial(), t - 0.5) - x * x)
    return np.where(x < 0, 2 - tail, tail)


def _inverse(y: Array, complement: Array) -> Array:
    """The x >= 0 with erf(x) = y. The caller gives `1 - y` too, with the digits that `y` has lost."""
    shape, y, complement = np.shape(y), np.ravel(y), np.ravel(complement)
    is_tail = y > 0.5
    # A closed form that is right to three digits, then Halley's method.
    logarithm = np.where(is_tail, np.log(complement * (1 + y)), np.log1p(-y * y))
    shift = 2 / (math.pi * 0.147) + logarithm / 2
    lift = -logarithm / 0.147
    x = np.sqrt(lift / (np.sqrt(shift * shift + lift) + shift))
    for _ in range(2 if x.dtype == np.float32 else 3):
        excess = np.empty_like(x)
        excess[is_tail] = complement[is_tail] - erfc(x[is_tail])
        excess[~is_tail] = erf(x[~is_tail]) - y[~is_tail]
        step = excess / (_SLOPE * np.exp(-x * x))
        x -= step / (1 + x * step)
    return np.where(complement == 0, np.inf, x).reshape(shape)


def _erfinv(y: Array) -> Array:
    return np.copysign(_inverse(np.abs(y), 1 - np.abs(y)), y)


def _ndtri(p: Array) -> Array:
    return np.copysign(math.sqrt(2) * _inverse(np.abs(2 * p - 1), 2 * np.minimum(p, 1 - p)), p - 0.5)


unary("Erf", "floats", "erf", lambda grad, x: grad * (_SLOPE * raw.Exp(-raw.Square(x))))
unary("Erfc", "floats", "erfc", lambda grad, x: grad * (-_SLOPE * raw.Exp(-raw.Square(x))))
unary("Erfinv", "floats", _erfinv, lambda grad, y: grad * (raw.Exp(raw.Square(y)) / _SLOPE))
unary("Ndtri", "floats", _ndtri, lambda grad, y: grad * (math.sqrt(2 * math.pi) * raw.Exp(raw.Square(y) / 2)))
