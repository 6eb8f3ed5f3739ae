"""Special functions."""

from __future__ import annotations

import math
from typing import Any

from tensorlet.api.math.wrappers import unary
from tensorlet.core.conversion import convert_to_tensor
from tensorlet.core.registry import raw

lgamma = unary("lgamma", "Lgamma", "The logarithm of the magnitude of the gamma function.")
digamma = unary("digamma", "Digamma", "The derivative of `lgamma`.")
bessel_i0 = unary("bessel_i0", "BesselI0", "The modified Bessel function of the first kind and order 0.")
bessel_i1 = unary("bessel_i1", "BesselI1", "The modified Bessel function of the first kind and order 1.")
bessel_i0e = unary("bessel_i0e", "BesselI0e", "`bessel_i0(x) * exp(-abs(x))`, without overflow.")
bessel_i1e = unary("bessel_i1e", "BesselI1e", "`bessel_i1(x) * exp(-abs(x))`, without overflow.")
bessel_k0 = unary("bessel_k0", "BesselK0", "The modified Bessel function of the second kind and order 0.")
bessel_k1 = unary("bessel_k1", "BesselK1", "The modified Bessel function of the second kind and order 1.")
bessel_k0e = unary("bessel_k0e", "BesselK0e", "`bessel_k0(x) * exp(x)`, without underflow.")
bessel_k1e = unary("bessel_k1e", "BesselK1e", "`bessel_k1(x) * exp(x)`, without underflow.")
bessel_j0 = unary("bessel_j0", "BesselJ0", "The Bessel function of the first kind and order 0.")
bessel_j1 = unary("bessel_j1", "BesselJ1", "The Bessel function of the first kind and order 1.")
bessel_y0 = unary("bessel_y0", "BesselY0", "The Bessel function of the second kind and order 0.")
bessel_y1 = unary("bessel_y1", "BesselY1", "The Bessel function of the second kind and order 1.")
dawsn = unary("dawsn", "Dawsn", "`exp(-x^2)` times the integral of `exp(t^2)` from 0 to x.")
expint = unary("expint", "Expint", "The exponential integral Ei, for positive x.")
fresnel_cos = unary("fresnel_cos", "FresnelCos", "The integral of `cos(pi t^2 / 2)` from 0 to x.")
fresnel_sin = unary("fresnel_sin", "FresnelSin", "The integral of `sin(pi t^2 / 2)` from 0 to x.")
spence = unary("spence", "Spence", "The integral of `log(t) / (1 - t)` from 1 to x.")


def erfcinv(x: Any, name: str | None = None) -> Any:
    """The inverse of `erfc`."""
    return raw.Mul(raw.Ndtri(convert_to_tensor(x) / 2), -math.sqrt(0.5), name=name)


def lbeta(x: Any, name: str | None = None) -> Any:
    """The logarithm of the multivariate beta function of the last axis."""
    x = convert_to_tensor(x)
    return raw.Sub(raw.Sum(raw.Lgamma(x), -1), raw.Lgamma(raw.Sum(x, -1)), name=name)


def polygamma(a: Any, x: Any, name: str | None = None) -> Any:
    """The `a`th derivative of `digamma`."""
    return raw.Polygamma(a, x, name=name)


def zeta(x: Any, q: Any, name: str | None = None) -> Any:
    """Hurwitz's zeta function: the sum of `(q + n) ** -x` over n from 0."""
    return raw.Zeta(x, q, name=name)


def igamma(a: Any, x: Any, name: str | None = None) -> Any:
    """The lower regularised incomplete gamma function."""
    return raw.Igamma(a, x, name=name)


def igammac(a: Any, x: Any, name: str | None = None) -> Any:
    """`1 - igamma(a, x)`, accurate for large `x`."""
    return raw.Igammac(a, x, name=name)


def betainc(a: Any, b: Any, x: Any, name: str | None = None) -> Any:
    """The regularised incomplete beta function."""
    return raw.Betainc(a, b, x, name=name)


def log_sigmoid(x: Any, name: str | None = None) -> Any:
    """`log(sigmoid(x))`, without underflow."""
    return raw.Neg(raw.Softplus(raw.Neg(x)), name=name)
