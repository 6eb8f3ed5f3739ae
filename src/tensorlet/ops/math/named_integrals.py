"""Dawson's integral, the exponential integral, Fresnel's integrals and Spence's function."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorlet.core.arrays import Array
from tensorlet.core.registry import raw
from tensorlet.ops.math.families import unary
from tensorlet.ops.math.series import BERNOULLI, by_cases, gaussian_integral, in_double, series


def _gaussian_series(x: Array, exponent: Array) -> Array:
    """The integral of `exp(c t^2)` from 0 to x, where `exponent` is `c x^2`."""
    return series(x, lambda k: exponent * (2 * k - 1) / (k * (2 * k + 1)))


@in_double
def _dawson(x: Array) -> Array:
    return by_cases(
        [x],
        (np.abs(x) < 6.5, lambda x: np.exp(-x * x) * _gaussian_series(x, x * x)),
        (x == x, lambda x: series(0.5 / x, lambda k: (k - 0.5) / (x * x), 40)),
    )


@in_double
def _exponential_integral(x: Array) -> Array:
    return by_cases(
        [x],
        (x < 0, np.nan),
        (x < 40, lambda x: np.euler_gamma + np.log(x) + series(x, lambda k: x * k / (k + 1) ** 2)),
        (x >= 40, lambda x: np.exp(x) * series(1 / x, lambda k: k / x, 40)),
    )


def _fresnel(x: Array) -> Array:
    """`C(x) + i S(x)`."""

    def by_error_function(x: Array) -> Array:
        z, square = math.sqrt(math.pi) / 2 * (1 - 1j) * x, -0.5j * np.pi * x * x
        complement = 2 * z / np.pi * np.exp(-square) * gaussian_integral(lambda t: 1 / (t + square))
        return (0.5 + 0.5j) * (1 - complement)

    size = np.abs(x)
    return np.sign(x) * by_cases(
        [size],
        (size < 2, lambda x: _gaussian_series(x, 0.5j * np.pi * x * x)),
        (size < 1e16, by_error_function),
        (size >= 1e16, 0.5 + 0.5j),
        dtype=complex,
    )


def _spence(x: Array) -> Array:
    def near_one(x: Array) -> Array:
        u = -np.log(x)
        odd = sum(b * u ** (2 * k + 1) / math.factorial(2 * k + 1) for k, b in enumerate(BERNOULLI, 1))
        return u - u * u / 4 + odd

    return by_cases(
        [x],
        ((x < 0) | np.isinf(x), np.nan),
        (x == 0, np.pi**2 / 6),
        (x < 0.5, lambda x: np.pi**2 / 6 - np.log(x) * np.log1p(-x) - near_one(1 - x)),
        (x <= 2, near_one),
        (x > 2, lambda x: -(np.log(x) ** 2) / 2 - _spence(1 / x)),
    )


def _spence_gradient(grad: Any, x: Any) -> Any:
    return grad * raw.SelectV2(raw.Equal(x, 1), -1, raw.DivNoNan(raw.Log(x), 1 - x))


unary("Dawsn", "floats", _dawson, lambda grad, x, y: grad * (1 - 2 * x * y))
unary("Expint", "floats", _exponential_integral, lambda grad, x: grad * raw.Exp(x) / x)
unary(
    "FresnelCos",
    "floats",
    in_double(lambda x: _fresnel(x).real),
    lambda grad, x: grad * raw.Cos(math.pi / 2 * x * x),
)
unary(
    "FresnelSin",
    "floats",
    in_double(lambda x: _fresnel(x).imag),
    lambda grad, x: grad * raw.Sin(math.pi / 2 * x * x),
)
unary("Spence", "floats", in_double(_spence), _spence_gradient)
