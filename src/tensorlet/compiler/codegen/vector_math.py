"""Float32 exp, log, tanh and erf as branch-free polynomials, good to a few units in the last place.

NaN and infinities give what IEEE arithmetic says. Coefficients are minimax fits, highest power first.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from tensorlet.compiler.codegen.builder import F32, I32, Builder, Value

# (expm1(r) - r) / r^2 for |r| <= ln(2) / 2
_EXP = (0.00139012829, 0.00836314492, 0.0416668535, 0.166665773, 0.499999996)
# (atanh(s) / s - 1) / s^2, in s^2
_LOG = (0.147913744, 0.199943571, 0.333333426)
# (tanh(x) / x - 1) / x^2, in x^2 for |x| <= 0.6
_TANH = (-0.00626929102, 0.0211110808, -0.0538739755, 0.133329155, -0.333333303)
# erf(x) / x, in x^2 for |x| <= 0.8
_ERF = (-0.000653523465, 0.00508513022, -0.0268208066, 0.112831128, -0.376126014, 1.12837916)
# erfc(x) exp(x^2) / t, in t = 1 / (1 + 0.4 x) for 0 <= x <= 10
_ERFC = (
    0.0412533315,
    -0.140320631,
    0.0839901063,
    0.0879611968,
    0.0797585965,
    0.193392343,
    0.201887802,
    0.226443083,
    0.225634233,
)
# The high part has few enough bits for its product with an exponent to be exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = math.log(2) - _LN2_HIGH
# Adding this rounds to an integer, and leaves that integer in the low bits.
_ROUNDER = 1.5 * 2**23


def _polynomial(k: Builder, x: Value, coefficients: Sequence[float]) -> Value:
    total = k.fma(x, coefficients[0], coefficients[1])
    for coefficient in coefficients[2:]:
        total = k.fma(total, x, coefficient)
    return total


def _reduce(k: Builder, x: Value, bias: int) -> tuple[Value, Value]:
    """For x = n ln(2) + r, gives expm1(r) and the float whose exponent field is n + bias."""
    shifted = k.fma(x, 1 / math.log(2), _ROUNDER + bias)
    n = shifted - (_ROUNDER + bias)
    r = k.fma(n, -_LN2_LOW, k.fma(n, -_LN2_HIGH, x))
    return k.fma(r * r, _polynomial(k, r, _EXP), r), k.reinterpret(k.reinterpret(shifted, I32) << 23, F32)


def _exp_of_negative(k: Builder, x: Value) -> Value:
    # At the bound the exponent field is 0, and so is the result.
    excess, scale = _reduce(k, k.greater(x, -88.0), 127)
    return k.fma(excess, scale, scale)


def exp(k: Builder, x: Value) -> Value:
    # 2^128 is no float, so large results are made at half their size.
    large = x > 1.0
    excess, scale = _reduce(k, k.lesser(k.greater(x, -88.0), 89.0), 127)
    scale = k.select(large, k.reinterpret(k.reinterpret(scale, I32) - (1 << 23), F32), scale)
    result = k.fma(excess, scale, scale)
    return k.select(large, result + result, result)


def expm1(k: Builder, x: Value) -> Value:
    return k.select(k.intrinsic("fabs", x) < 0.34, k.fma(x * x, _polynomial(k, x, _EXP), x), exp(k, x) - 1.0)


def sigmoid(k: Builder, x: Value) -> Value:
    small = _exp_of_negative(k, -k.intrinsic("fabs", x))
    return k.select(x < 0.0, small, 1.0) / (small + 1.0)


def tanh(k: Builder, x: Value) -> Value:
    size, square = k.intrinsic("fabs", x), x * x
    small = _exp_of_negative(k, size * -2.0)
    near_zero = k.fma(size * square, _polynomial(k, square, _TANH), size)
    return k.intrinsic("copysign", k.select(size < 0.6, near_zero, (1.0 - small) / (1.0 + small)), x)


def log(k: Builder, x: Value) -> Value:
    # x = m 2^n with m between sqrt(1/2) and sqrt(2).
    root_half = 0x3F3504F3
    bits = k.reinterpret(x, I32) - root_half
    n, m = k.cast(bits >> 23, F32), k.reinterpret((bits & 0x7FFFFF) + root_half, F32)
    s = (m - 1.0) / (m + 1.0)
    square, twice = s * s, s + s
    result = k.fma(
        n, _LN2_HIGH, k.fma(n, _LN2_LOW, k.fma(twice * square, _polynomial(k, square, _LOG), twice))
    )
    result = k.select(x > 0.0, result, k.select(x.equals(0.0), k.constant(-math.inf, x.type), math.nan))
    return k.select(x.equals(math.inf), x, result)


def log1p(k: Builder, x: Value) -> Value:
    # The quotient makes up for what the sum rounded away.
    total = x + 1.0
    return k.select(total.equals(1.0) | x.equals(math.inf), x, log(k, total) * (x / (total - 1.0)))


def _erfc_of_size(k: Builder, size: Value) -> Value:
    t = 1.0 / k.fma(size, 0.4, 1.0)
    return _exp_of_negative(k, -size * size) * (t * _polynomial(k, t, _ERFC))


def erfc(k: Builder, x: Value) -> Value:
    tail = _erfc_of_size(k, k.intrinsic("fabs", x))
    return k.select(x < 0.0, 2.0 - tail, tail)


def erf(k: Builder, x: Value) -> Value:
    size = k.intrinsic("fabs", x)
    far = k.intrinsic("copysign", 1.0 - _erfc_of_size(k, size), x)
    return k.select(size < 0.8, x * _polynomial(k, x * x, _ERF), far)


FUNCTIONS = {function.__name__: function for function in (exp, expm1, sigmoid, tanh, log, log1p, erf, erfc)}
