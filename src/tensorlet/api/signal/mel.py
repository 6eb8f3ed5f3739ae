"""The mel scale."""

from __future__ import annotations

from typing import Any

from tensorlet.api.math.casts import cast
from tensorlet.api.math.ranges import linspace
from tensorlet.api.math.sizes import as_size
from tensorlet.api.signal.transforms import dct
from tensorlet.core import dtypes
from tensorlet.core.conversion import convert_to_tensor
from tensorlet.core.registry import raw
from tensorlet.ops.linalg.matrices import size_of


def _mel(hertz: Any) -> Any:
    return 1127 * raw.Log(1 + hertz / 700)


def linear_to_mel_weight_matrix(
    num_mel_bins: Any = 20,
    num_spectrogram_bins: Any = 129,
    sample_rate: Any = 8000,
    lower_edge_hertz: Any = 125.0,
    upper_edge_hertz: Any = 3800.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Any:
    """The matrix that takes a spectrum to mel bands: triangles evenly spaced on the HTK mel scale."""
    bands = as_size(num_mel_bins, "num_mel_bins")
    if not dtypes.as_dtype(dtype).is_floating or (isinstance(bands, int) and bands <= 0):
        raise ValueError(f"num_mel_bins must be positive and dtype a float type, not {bands} and {dtype!r}.")
    rate, low, high = given = [
        cast(convert_to_tensor(hertz, dtype_hint=dtype), dtype)
        for hertz in (sample_rate, lower_edge_hertz, upper_edge_hertz)
    ]
    known = [tensor._fact.value for tensor in given]
    if all(value is not None for value in known) and not 0 <= known[1] < known[2] <= known[0] / 2:
        raise ValueError(
            f"The edges {known[1]} and {known[2]} must rise from 0 to at most half of {known[0]} Hz."
        )
    bins = _mel(linspace(0, rate / 2, num_spectrogram_bins))[:, None]
    edges = linspace(_mel(low), _mel(high), bands + 2)
    left, centre, right = edges[:-2], edges[1:-1], edges[2:]
    return raw.Maximum(
        0, raw.Minimum((bins - left) / (centre - left), (right - bins) / (right - centre)), name=name
    )


def mfccs_from_log_mel_spectrograms(log_mel_spectrograms: Any, name: str | None = None) -> Any:
    """Mel-frequency cepstral coefficients, scaled as HTK scales them."""
    x = convert_to_tensor(log_mel_spectrograms)
    return raw.Mul(dct(x), raw.Rsqrt(cast(2 * size_of(x, -1), x.dtype)), name=name)
