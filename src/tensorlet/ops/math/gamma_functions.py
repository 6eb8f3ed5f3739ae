"""The gamma function's family: its logarithm and derivatives, zeta, and the incomplete gamma and beta."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorlet.core import errors
from tensorlet.core.arrays import Array
from tensorlet.core.registry import raw
from tensorlet.ops.broadcasting import unbroadcast
from tensorlet.ops.math.families import elementwise, unary
from tensorlet.ops.math.series import BERNOULLI, by_cases, continued_fraction, each, in_double, series

#: Asymptotic series are used from this argument on. Smaller ones are stepped up to it.
_SHIFT = 12
#: The imaginary step that turns a function's code into that of its derivative.
_NUDGE = 1e-30


def _is_pole(x: Array) -> Array:
    return (x <= 0) & (x == np.floor(x))


def _lgamma(x: Array) -> Array:
    return by_cases([x], (_is_pole(x) | (x > 1e305), np.inf), (x == x, lambda x: each(math.lgamma, x)))


def _digamma(x: Array) -> Array:
    def of_positive(x: Array) -> Array:
        far = x + _SHIFT
        tail = sum(b / (2 * k) * far ** (-2.0 * k) for k, b in enumerate(BERNOULLI[:7], 1))
        return np.log(far) - 0.5 / far - tail - sum(1 / (x + k) for k in range(_SHIFT))

    def reflected(x: Array) -> Array:
        return of_positive(1 - x) - np.pi / np.tan(np.pi * (x - np.round(x)))

    return by_cases([x], (x > 0, of_positive), (x == 0, -np.inf), (~_is_pole(x), reflected))


def _zeta(x: Array, q: Array) -> Array:
    def of_positive(x: Array, q: Array) -> Array:
        """Euler-Maclaurin summation."""
        far = q + _SHIFT
        power = far**-x
        tail, term = far ** (1 - x) / (x - 1) + power / 2, power * x / far
        for k, b in enumerate(BERNOULLI, 1):
            tail = tail + b / math.factorial(2 * k) * term
            term = term * (x + 2 * k - 1) / far * (x + 2 * k) / far
        return sum((q + k) ** -x for k in range(_SHIFT)) + np.where(np.isinf(x), 0, tail)

    def of_negative(x: Array, q: Array) -> Array:
        fraction = q - np.floor(q)
        return of_positive(x, fraction) + (-1) ** x * (of_positive(x, 1 - fraction) - of_positive(x, 1 - q))

    return by_cases(
        [x, q],
        (x == 1, np.inf),
        (x < 1, np.nan),
        (q > 0, of_positive),
        (_is_pole(q), lambda x, q: np.where(x % 2 == 0, np.inf, np.nan)),
        (x == np.floor(x), of_negative),
    )


def _polygamma(n: Array, x: Array) -> Array:
    return by_cases(
        [n, x],
        (n == 0, lambda n, x: np.where(x == 0, np.nan, _digamma(x))),
        (
            (n > 0) & (n == np.floor(n)),
            lambda n, x: (-1) ** (n + 1) * np.exp(_lgamma(n + 1)) * _zeta(n + 1, x),
        ),
    )


def _incomplete_gamma(a: Array, x: Array, lower: bool, nudge: float = 0) -> Array:
    """The regularised lower or upper function. With a nudge, its imaginary part holds the slope in `a`."""

    def factor(a: Array, x: Array) -> tuple[Array, Array]:
        logarithm = a * np.log(x) - x - _lgamma(a)
        if not nudge:
            return a, np.exp(logarithm)
        return a + 1j * nudge, np.exp(logarithm + 1j * nudge * (np.log(x) - _digamma(a)))

    def near(a: Array, x: Array) -> Array:
        a, scale = factor(a, x)
        part = scale * series(1 / a, lambda k: x / (a + k))
        return part if lower else 1 - part

    def far(a: Array, x: Array) -> Array:
        a, scale = factor(a, x)
        part = scale / continued_fraction(x + 1 - a, lambda k: (k * (a - k), x + 2 * k + 1 - a), nudge or 1)
        return 1 - part if lower else part

    return by_cases(
        [a, x],
        ((x == 0) & ((a > 0) | lower), float(not lower)),
        (~((a > 0) & (x > 0)), np.nan),
        (np.isinf(x), float(lower)),
        (np.isinf(a), float(not lower)),
        (x < a + 1, near),
        (x >= a + 1, far),
        dtype=complex if nudge else float,
    )


def _incomplete_gamma_slope(a: Array, x: Array) -> Array:
    found = _incomplete_gamma(a, x, True, _NUDGE)
    return np.where(np.isnan(found), np.nan, found.imag / _NUDGE)


def _sample_slope(a: Array, x: Array) -> Array:
    """How a gamma sample moves with its concentration while its quantile stays the same."""
    return np.where(x == 0, 0, -_incomplete_gamma_slope(a, x) * np.exp(x + _lgamma(a) - (a - 1) * np.log(x)))


@in_double
def _incomplete_beta(a: Array, b: Array, x: Array) -> Array:
    def near(a: Array, b: Array, x: Array) -> Array:
        def level(k: int) -> tuple[Array, int]:
            m = k // 2
            top = -(a + m) * (a + b + m) if k % 2 else m * (b - m)
            return top * x / ((a + k - 1) * (a + k)), 1

        scale = np.exp(a * np.log(x) + b * np.log1p(-x) + _lgamma(a + b) - _lgamma(a) - _lgamma(b))
        return scale / (a * continued_fraction(np.ones_like(x), level))

    return by_cases(
        [a, b, x],
        (~((a >= 0) & (b >= 0) & (a + b > 0) & (x >= 0) & (x <= 1)), np.nan),
        ((x == 0) | (x == 1), lambda a, b, x: x),
        ((a == 0) | (b == 0), lambda a, b, x: a == 0),
        (x < (a + 1) / (a + b + 2), near),
        (x == x, lambda a, b, x: 1 - near(b, a, 1 - x)),
    )


def _betainc(a: Array, b: Array, x: Array) -> Array:
    if len({array.shape for array in (a, b, x) if array.ndim}) > 1:
        raise errors.InvalidArgumentError("a, b and x must be scalars or have the same shape")
    return _incomplete_beta(a, b, x)


def _gamma_density(a: Any, x: Any) -> Any:
    return raw.Exp(raw.Xlogy(a - 1, x) - x - raw.Lgamma(a))


def _beta_density(a: Any, b: Any, x: Any) -> Any:
    log_beta = raw.Lgamma(a) + raw.Lgamma(b) - raw.Lgamma(a + b)
    return raw.Exp(raw.Xlogy(a - 1, x) + raw.Xlog1py(b - 1, -x) - log_beta)


def _incomplete_gamma_op(name: str, lower: bool) -> None:
    sign = 1 if lower else -1
    elementwise(
        name + "(a: T, x: T; T: floats) -> z: T",
        in_double(lambda a, x: _incomplete_gamma(a, x, lower)),
        lambda grad, a, x, a_like: unbroadcast(sign * grad * raw.IgammaGradA(a, x), a_like),
        lambda grad, a, x, x_like: unbroadcast(sign * grad * _gamma_density(a, x), x_like),
    )


unary("Lgamma", "floats", in_double(_lgamma), lambda grad, x: grad * raw.Digamma(x))
unary("Digamma", "floats", in_double(_digamma), lambda grad, x: grad * raw.Polygamma(1, x))
elementwise(
    "Polygamma(a: T, x: T; T: floats) -> z: T",
    in_double(_polygamma),
    None,
    lambda grad, a, x, x_like: unbroadcast(grad * raw.Polygamma(a + 1, x), x_like),
)
elementwise(
    "Zeta(x: T, q: T; T: floats) -> z: T",
    in_double(_zeta),
    None,
    lambda grad, x, q, q_like: unbroadcast(grad * -x * raw.Zeta(x + 1, q), q_like),
)
_incomplete_gamma_op("Igamma", lower=True)
_incomplete_gamma_op("Igammac", lower=False)
elementwise("IgammaGradA(a: T, x: T; T: floats) -> z: T", in_double(_incomplete_gamma_slope))
elementwise("RandomGammaGrad(alpha: T, sample: T; T: float32|float64) -> output: T", in_double(_sample_slope))
elementwise(
    "Betainc(a: T, b: T, x: T; T: float32|float64) -> z: T",
    _betainc,
    None,
    None,
    lambda grad, a, b, x, x_like: unbroadcast(grad * _beta_density(a, b, x), x_like),
)
