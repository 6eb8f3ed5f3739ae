"""Changes of dtype, and the parts of complex numbers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorlet.api.math.wrappers import described
from tensorlet.core import dtypes
from tensorlet.core.conversion import convert_matching, convert_to_tensor
from tensorlet.core.dtypes import DType
from tensorlet.core.registry import raw
from tensorlet.core.specs import IndexedSlices


def cast(x: Any, dtype: Any, name: str | None = None) -> Any:
    """Converts to another dtype. Floats become integers by dropping their fraction."""
    dtype = dtypes.as_dtype(dtype).base_dtype
    if isinstance(x, IndexedSlices):
        return IndexedSlices(cast(x.values, dtype, name), x.indices, x.dense_shape)
    x = convert_to_tensor(x)
    return x if x.dtype.base_dtype is dtype else raw.Cast(x, DstT=dtype, name=name)


def _limit_within(limit: Any, source: DType) -> Any:
    """The value of a dtype that is nearest to a limit and not beyond it."""
    nearest = np.array(float(limit) if source.is_floating else int(limit), source.numpy)
    overshoots = source.is_floating and abs(float(nearest)) > abs(limit)
    return np.nextafter(nearest, np.zeros_like(nearest)) if overshoots else nearest


def _range(dtype: DType) -> tuple[Any, Any]:
    if dtype.is_floating:
        return float(dtype.min), float(dtype.max)
    limits = np.iinfo(dtype.numpy)
    return limits.min, limits.max


def saturate_cast(value: Any, dtype: Any, name: str | None = None) -> Any:
    """Like `cast`, but values outside the range of `dtype` become its nearest limit."""
    value, dtype = convert_to_tensor(value), dtypes.as_dtype(dtype).base_dtype
    if value.dtype.is_complex and dtype.is_complex:
        parts = [saturate_cast(part(value), dtype.real_dtype) for part in (real, imag)]
        return complex(parts[0], parts[1], name)
    value = real(value)
    source = value.dtype.base_dtype
    (own_low, own_high), (low, high) = _range(source), _range(dtype.real_dtype)
    if own_low < low or own_high > high or source.is_floating:
        low, high = _limit_within(max(low, own_low), source), _limit_within(min(high, own_high), source)
        value = raw.Maximum(raw.Minimum(value, high), low)
    return cast(value, dtype, name)


def bitcast(input: Any, type: Any, name: str | None = None) -> Any:
    """Reads the same bytes as another dtype. A change of width adds or removes a last axis."""
    return raw.Bitcast(input, type=dtypes.as_dtype(type), name=name)


def _cast_to(public_name: str, dtype: DType, node_name: str) -> Any:
    def function(x: Any, name: str | None = node_name) -> Any:
        return cast(x, dtype, name)

    return described(function, public_name, f"Casts to {dtype.name}.")


to_float = _cast_to("to_float", dtypes.float32, "ToFloat")
to_double = _cast_to("to_double", dtypes.float64, "ToDouble")
to_bfloat16 = _cast_to("to_bfloat16", dtypes.bfloat16, "ToBFloat16")
to_int32 = _cast_to("to_int32", dtypes.int32, "ToInt32")
to_int64 = _cast_to("to_int64", dtypes.int64, "ToInt64")
to_complex64 = _cast_to("to_complex64", dtypes.complex64, "ToComplex64")
to_complex128 = _cast_to("to_complex128", dtypes.complex128, "ToComplex128")


def complex(real: Any, imag: Any, name: str | None = None) -> Any:
    """Complex numbers from their real and imaginary parts."""
    real, imag = convert_matching([real, imag])
    part = real.dtype.base_dtype
    if part is not imag.dtype.base_dtype or part not in (dtypes.float32, dtypes.float64):
        raise TypeError(f"The parts must both be float32 or float64, not {part.name} and {imag.dtype.name}.")
    return raw.Complex(real, imag, Tout=dtypes.complex64 if part.size == 4 else dtypes.complex128, name=name)


def real(input: Any, name: str | None = None) -> Any:
    """The real part of each element."""
    x = convert_to_tensor(input)
    if not x.dtype.is_numeric:
        raise TypeError(f"The input must be numeric, not {x.dtype.name}.")
    return raw.Real(x, Tout=x.dtype.real_dtype, name=name) if x.dtype.is_complex else x


def imag(input: Any, name: str | None = None) -> Any:
    """The imaginary part of each element."""
    x = convert_to_tensor(input)
    return (
        raw.Imag(x, Tout=x.dtype.real_dtype, name=name) if x.dtype.is_complex else raw.ZerosLike(x, name=name)
    )


def angle(input: Any, name: str | None = None) -> Any:
    """The argument of each element as a complex number, from -pi to pi."""
    x = convert_to_tensor(input)
    if x.dtype.is_complex:
        return raw.Angle(x, Tout=x.dtype.real_dtype, name=name)
    return raw.SelectV2(x < 0, math.pi, raw.ZerosLike(x), name=name)


def conj(x: Any, name: str | None = None) -> Any:
    """The complex conjugate of each element."""
    x = convert_to_tensor(x)
    if not x.dtype.is_numeric:
        raise TypeError(f"The input must be numeric, not {x.dtype.name}.")
    return raw.Conj(x, name=name) if x.dtype.is_complex else x
