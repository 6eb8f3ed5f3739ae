"""The numerical tools that special functions are built from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorlet.core.arrays import Array

#: B2, B4, ... B20.
BERNOULLI = (
    1 / 6,
    -1 / 30,
    1 / 42,
    -1 / 30,
    5 / 66,
    -691 / 2730,
    7 / 6,
    -3617 / 510,
    43867 / 798,
    -174611 / 330,
)
_MOST_TERMS = 100_000
_PRECISION = 1e-15


def in_double(function: Callable[..., Array]) -> Callable[..., Array]:
    """A kernel from a function of float64 vectors of one length."""

    def kernel(*arrays: Array) -> Array:
        wide = np.broadcast_arrays(*arrays)
        return function(*(array.astype(np.float64).reshape(-1) for array in wide)).reshape(wide[0].shape)

    return kernel


def by_cases(arguments: Sequence[Array], *cases: tuple[Array, Any], dtype: Any = np.float64) -> Array:
    """Gives each element to the first case that it meets, which is a value or a function. The rest are NaN."""
    result = np.full(arguments[0].shape, np.nan, dtype)
    remaining = np.ones(result.shape, bool)
    for condition, value in cases:
        chosen = remaining & condition
        if chosen.any():
            result[chosen] = (
                value(*(argument[chosen] for argument in arguments)) if callable(value) else value
            )
            remaining &= ~chosen
    return result


def each(function: Callable[[float], float], x: Array) -> Array:
    """Applies a function of `math`, which in float64 is as quick as a polynomial of the length needed."""
    return np.fromiter(map(function, x.reshape(-1).tolist()), np.float64, x.size).reshape(x.shape)


def horner(coefficients: Sequence[float], x: Array) -> Array:
    """A polynomial, highest power first, in the precision of `x`."""
    total = x * coefficients[0]
    for coefficient in coefficients[1:-1]:
        total += coefficient
        total *= x
    total += coefficients[-1]
    return total


def series(first: Array, ratio: Callable[[int], Array], terms: int = _MOST_TERMS) -> Array:
    """Sums until the terms stop mattering. Term k is term k - 1 times `ratio(k)`."""
    total = term = first
    for k in range(1, terms):
        term = term * ratio(k)
        total = total + term
        if not (np.abs(term) > _PRECISION / 10 * np.abs(total)).any():
            break
    return total


def continued_fraction(first: Array, level: Callable[[int], tuple[Any, Any]], slope_unit: float = 1) -> Array:
    """`first + a1 / (b1 + a2 / (b2 + ...))`, where `level(k)` is `(ak, bk)`, by Lentz's method.

    An imaginary part may carry a derivative, in units of `slope_unit`, which must settle too.
    """
    value, upper, lower = first, first, np.zeros_like(first)
    is_open = np.ones(first.shape, bool)
    for k in range(1, _MOST_TERMS):
        numerator, denominator = level(k)
        lower, upper = denominator + numerator * lower, denominator + numerator / upper
        lower, upper = 1 / np.where(lower == 0, 1e-300, lower), np.where(upper == 0, 1e-300, upper)
        change = upper * lower
        value = np.where(is_open, value * change, value)
        is_open &= np.abs(change.real - 1) + np.abs(change.imag) / slope_unit > _PRECISION
        if not is_open.any():
            break
    return value


def gaussian_integral(function: Callable[[float], Array]) -> Array:
    """The integral of `exp(-u^2) function(u^2)` over u > 0. Trapezoids converge on it exponentially."""
    step = 0.25
    squares = (step * np.arange(1, 27)) ** 2
    return step * (function(0.0) / 2 + sum(np.exp(-square) * function(square) for square in squares))
