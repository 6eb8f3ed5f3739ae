"""Cutting a signal into frames, transforming those, and putting it back together."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from tensorlet.api.math import sizes
from tensorlet.api.math.casts import cast
from tensorlet.api.math.sizes import as_size, larger, reshape_last
from tensorlet.api.signal.transforms import dct, irfft, rfft
from tensorlet.api.signal.windows import hann_window, vorbis_window
from tensorlet.core import dtypes
from tensorlet.core.conversion import convert_to_tensor
from tensorlet.core.registry import raw
from tensorlet.ops.linalg.matrices import size_of


def _with_rank_at_least(value: Any, rank: int) -> Any:
    x = convert_to_tensor(value)
    x.shape.with_rank_at_least(rank)
    return x


def _step(frame_step: Any) -> Any:
    step = as_size(frame_step, "frame_step")
    if isinstance(step, int) and step <= 0:
        raise ValueError(f"frame_step must be positive, not {step}.")
    return step


def frame(
    signal: Any,
    frame_length: Any,
    frame_step: Any,
    pad_end: bool = False,
    pad_value: Any = 0,
    axis: Any = -1,
    name: str | None = None,
) -> Any:
    """Replaces an axis by two: the frames, and the samples in each. `pad_end` completes the last frames."""
    x, axis = _with_rank_at_least(signal, 1), as_size(axis, "axis")
    length, step = as_size(frame_length, "frame_length"), _step(frame_step)
    samples = size_of(x, axis) if isinstance(axis, int) else raw.Shape(x)[axis]
    count = -(-samples // step) if pad_end else larger(1 + (samples - length) // step, 0)
    if pad_end:
        x = sizes.pad_end(x, axis, larger(length + step * (count - 1) - samples, 0), pad_value)
    return raw.GatherV2(
        x, (raw.Range(0, count, 1) * step)[:, None] + raw.Range(0, length, 1), axis, name=name
    )


def overlap_and_add(signal: Any, frame_step: Any, name: str | None = None) -> Any:
    """Adds up frames that start `frame_step` apart, joining the last two axes into one."""
    x, step = _with_rank_at_least(signal, 2), _step(frame_step)
    count, length = size_of(x, -2), size_of(x, -1)
    # Cut into pieces of one step, piece p of frame f lands on step f + p. Reading rows that are one
    # shorter than they were written moves each row p along by p.
    pieces = -(-length // step)
    x = reshape_last(sizes.pad_end(x, -1, pieces * step - length), 1, pieces, step)
    rows = sizes.pad_end(raw.Einsum([x], equation="...fps->...pfs"), -2, pieces)
    width = (count + pieces - 1) * step
    skewed = reshape_last(rows, 3, pieces * (width + step))[..., : pieces * width]
    total = raw.Sum(reshape_last(skewed, 1, pieces, width), -2)
    return raw.Identity(total[..., : length + step * (count - 1)], name=name)


def _fft_length(fft_length: Any, frame_length: Any) -> Any:
    """By default, the smallest power of two that holds a frame."""
    if fft_length is not None:
        return as_size(fft_length, "fft_length")
    if isinstance(frame_length, int):
        return 1 << (frame_length - 1).bit_length()
    powers = raw.LeftShift(1, raw.Range(0, 31, 1))
    return powers[raw.ArgMax(powers >= frame_length, 0, output_type=dtypes.int32)]


def stft(
    signals: Any,
    frame_length: Any,
    frame_step: Any,
    fft_length: Any = None,
    window_fn: Any = hann_window,
    pad_end: bool = False,
    name: str | None = None,
) -> Any:
    """The short-time Fourier transform: the `rfft` of each windowed frame."""
    length = as_size(frame_length, "frame_length")
    frames = frame(signals, length, frame_step, pad_end)
    if window_fn is not None:
        frames *= window_fn(length, dtype=frames.dtype)
    return rfft(frames, [_fft_length(fft_length, length)], name)


def inverse_stft(
    stfts: Any,
    frame_length: Any,
    frame_step: Any,
    fft_length: Any = None,
    window_fn: Any = hann_window,
    name: str | None = None,
) -> Any:
    """A signal from its `stft`. It is exact with the window that `inverse_stft_window_fn` makes."""
    length = as_size(frame_length, "frame_length")
    fft_length = _fft_length(fft_length, length)
    frames = irfft(_with_rank_at_least(stfts, 2), [fft_length])[..., :length]
    frames = sizes.pad_end(frames, -1, larger(length - fft_length, 0))
    if window_fn is not None:
        frames *= window_fn(length, dtype=frames.dtype)
    return overlap_and_add(frames, frame_step, name)


def inverse_stft_window_fn(
    frame_step: Any, forward_window_fn: Any = hann_window, name: str | None = None
) -> Callable[..., Any]:
    """The window function with which `inverse_stft` undoes an `stft` that used `forward_window_fn`."""

    def window_fn(frame_length: Any, dtype: Any) -> Any:
        length, step = as_size(frame_length, "frame_length"), _step(frame_step)
        window = forward_window_fn(length, dtype=dtype)
        energy = raw.Sum(frame(raw.Square(window), step, step, pad_end=True), 0)
        return raw.RealDiv(window, raw.GatherV2(energy, raw.Range(0, length, 1) % step, 0), name=name)

    return window_fn


def _lapped_window(window_fn: Any, length: Any, dtype: Any) -> Any:
    return math.sqrt(0.5) if window_fn is None else window_fn(length, dtype=dtype)


def mdct(
    signals: Any,
    frame_length: Any,
    window_fn: Any = vorbis_window,
    pad_end: bool = False,
    norm: str | None = None,
    name: str | None = None,
) -> Any:
    """The modified discrete cosine transform of frames that overlap by half."""
    length = as_size(frame_length, "frame_length")
    if isinstance(length, int) and length % 4:
        raise ValueError(f"The frame length must be a multiple of 4, not {length}.")
    frames = frame(signals, length, length // 2, pad_end)
    a, b, c, d = raw.Split(-1, frames * _lapped_window(window_fn, length, frames.dtype), num_split=4)
    return dct(raw.ConcatV2([-c[..., ::-1] - d, a - b[..., ::-1]], -1), type=4, norm=norm, name=name)


def inverse_mdct(
    mdcts: Any, window_fn: Any = vorbis_window, norm: str | None = None, name: str | None = None
) -> Any:
    """A signal from its `mdct`, exact but for the first and last half frame."""
    x = _with_rank_at_least(mdcts, 2)
    half = size_of(x, -1)
    folded = dct(x, type=4, norm=norm)
    first, second = raw.Split(-1, folded if norm else folded / cast(2 * half, x.dtype), num_split=2)
    frames = raw.ConcatV2([second, -second[..., ::-1], -first[..., ::-1], -first], -1)
    return overlap_and_add(frames * _lapped_window(window_fn, 2 * half, x.dtype), half, name)
