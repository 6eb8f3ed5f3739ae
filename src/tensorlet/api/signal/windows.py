"""Window functions."""

from __future__ import annotations

import math
from typing import Any

from tensorlet.api.math.casts import cast
from tensorlet.api.math.sizes import as_size, counting, larger
from tensorlet.core import dtypes
from tensorlet.core.conversion import convert_to_tensor
from tensorlet.core.registry import raw


def _positions(window_length: Any, dtype: Any) -> tuple[Any, Any]:
    """The length, and each sample's index as a float."""
    if not dtypes.as_dtype(dtype).is_floating:
        raise ValueError(f"A window must be of a float dtype, not {dtype!r}.")
    length = as_size(window_length, "window_length")
    return length, counting(length, dtype)


def _raised_cosine(window_length: Any, periodic: Any, dtype: Any, level: float, name: str | None) -> Any:
    length, index = _positions(window_length, dtype)
    # Only a window of even length is made periodic.
    period = length - 1 + cast(periodic, dtypes.int32) * (1 - length % 2)
    window = level - (1 - level) * raw.Cos(2 * math.pi * index / cast(larger(period, 1), dtype))
    return raw.SelectV2(raw.Equal(length, 1), 1, window, name=name)


def hann_window(
    window_length: Any, periodic: Any = True, dtype: Any = dtypes.float32, name: str | None = None
) -> Any:
    """A raised cosine that starts at zero."""
    return _raised_cosine(window_length, periodic, dtype, 0.5, name)


def hamming_window(
    window_length: Any, periodic: Any = True, dtype: Any = dtypes.float32, name: str | None = None
) -> Any:
    """A raised cosine that starts at 0.08."""
    return _raised_cosine(window_length, periodic, dtype, 0.54, name)


def kaiser_window(
    window_length: Any, beta: Any = 12.0, dtype: Any = dtypes.float32, name: str | None = None
) -> Any:
    """Kaiser's window, which is narrower for a larger `beta`."""
    length, index = _positions(window_length, dtype)
    beta, last = cast(convert_to_tensor(beta, dtype_hint=dtype), dtype), cast(length - 1, dtype)
    height = beta * raw.Sqrt(1 - raw.Square(raw.DivNoNan(2 * index - last, last)))
    return raw.Mul(raw.Exp(height - beta), raw.BesselI0e(height) / raw.BesselI0e(beta), name=name)


def kaiser_bessel_derived_window(
    window_length: Any, beta: Any = 12.0, dtype: Any = dtypes.float32, name: str | None = None
) -> Any:
    """The window for `mdct` that is made from the running sum of Kaiser's."""
    totals = raw.Cumsum(kaiser_window(as_size(window_length, "window_length") // 2 + 1, beta, dtype), 0)
    half = raw.Sqrt(totals[:-1] / totals[-1])
    return raw.ConcatV2([half, half[::-1]], 0, name=name)


def vorbis_window(window_length: Any, dtype: Any = dtypes.float32, name: str | None = None) -> Any:
    """The power-complementary window of the Vorbis codec."""
    length, index = _positions(window_length, dtype)
    return raw.Sin(
        math.pi / 2 * raw.Square(raw.Sin(math.pi * (index + 0.5) / cast(length, dtype))), name=name
    )
