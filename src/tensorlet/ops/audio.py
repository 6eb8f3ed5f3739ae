"""WAV files, and the spectral features of speech models."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.arrays import Array, box
from tensorlet.core.definition import op
from tensorlet.core.facts import Fact
from tensorlet.formats import wav
from tensorlet.ops.nn.windows import check_rank, check_shape

_QUIETEST = 1e-12


@op(
    "DecodeWav(contents: string; desired_channels: int = -1, desired_samples: int = -1)"
    " -> audio: float32, sample_rate: int32"
)
def decode_wav(contents: Array, *, desired_channels: int, desired_samples: int) -> list[Array]:
    check_shape(contents.shape, (), "contents")
    if min(desired_channels, desired_samples) < -1:
        raise ValueError("desired_channels and desired_samples must be -1 or sizes")
    audio, rate = wav.decode(contents[()])
    if desired_channels not in (-1, audio.shape[1]):
        audio = audio.take(np.arange(desired_channels), 1, mode="clip")
    if desired_samples > len(audio):
        audio = np.pad(audio, ((0, desired_samples - len(audio)), (0, 0)))
    return [audio if desired_samples == -1 else audio[:desired_samples], rate]


@decode_wav.shape
def _(contents: Fact, *, desired_channels: int, desired_samples: int) -> list[shapes.Shape]:
    return [tuple(None if size < 0 else size for size in (desired_samples, desired_channels)), ()]


@op("EncodeWav(audio: float32, sample_rate: int32) -> contents: string", shape=lambda audio, rate: ())
def encode_wav(audio: Array, rate: Array) -> Array:
    check_rank(audio.shape, 2, "audio")
    check_shape(rate.shape, (), "sample_rate")
    return box(wav.encode(audio, int(rate)))


def _spectrogram_shape(
    shape: shapes.Shape, window_size: int, stride: int
) -> tuple[shapes.Dim, shapes.Dim, int]:
    if window_size < 2 or stride < 1:
        raise ValueError(f"window_size must be above 1 and stride positive, not {window_size} and {stride}")
    samples, channels = shapes.with_rank(shape, 2)
    frames = None if samples is None else max((samples - window_size) // stride + 1, 0)
    return channels, frames, 2 ** (window_size - 1).bit_length() // 2 + 1


@lru_cache(16)
def _hann(size: int) -> Array:
    return np.hanning(size + 1)[:-1]


@op(
    "AudioSpectrogram(input: float32; window_size: int, stride: int, magnitude_squared: bool = False)"
    " -> spectrogram: float32",
    shape=lambda audio, *, window_size, stride: _spectrogram_shape(audio.shape, window_size, stride),
)
def audio_spectrogram(audio: Array, *, window_size: int, stride: int, magnitude_squared: bool) -> Array:
    _, count, bins = _spectrogram_shape(audio.shape, window_size, stride)
    if not count:
        return np.zeros((audio.shape[1], 0, bins))
    frames = np.lib.stride_tricks.sliding_window_view(audio.T, window_size, 1)[:, ::stride]
    spectrum = np.fft.rfft(frames * _hann(window_size), 2 * (bins - 1))
    power = spectrum.real**2 + spectrum.imag**2
    return power if magnitude_squared else np.sqrt(power)


@lru_cache(16)
def _mel_filters(bins: int, rate: int, lowest: float, highest: float, bands: int) -> Array:
    """Triangles, evenly spaced in mels, as a `[bins, bands]` matrix."""
    if bins < 2 or rate <= 0 or not 0 <= lowest < highest:
        raise ValueError("Mfcc needs at least 2 bins, a positive sample rate, and frequency limits in order")
    spacing, places = 0.5 * rate / (bins - 1), np.arange(bins)[:, None]
    if int(highest / spacing) >= bins:
        raise ValueError(f"upper_frequency_limit {highest} is above half the sample rate {rate}")
    low, high = np.log1p(np.array([lowest, highest]) / 700)
    band = (np.log1p(places * spacing / 700) - low) / (high - low) * (bands + 1)
    heard = (places >= int(1.5 + lowest / spacing)) & (places <= int(highest / spacing))
    return np.maximum(1 - np.abs(band - np.arange(1, bands + 1)), 0) * heard


@lru_cache(16)
def _cosines(bands: int, count: int) -> Array:
    if not 0 < count <= bands:
        raise ValueError(
            f"dct_coefficient_count must be from 1 to the {bands} filterbank channels, not {count}"
        )
    return np.sqrt(2 / bands) * np.cos(np.outer(np.arange(bands) + 0.5, np.arange(count)) * np.pi / bands)


@op(
    "Mfcc(spectrogram: float32, sample_rate: int32; upper_frequency_limit: float = 4000, "
    "lower_frequency_limit: float = 20, filterbank_channel_count: int = 40, dct_coefficient_count: int = 13)"
    " -> output: float32",
    shape=lambda power, rate, *, dct_coefficient_count: (
        *shapes.with_rank(power.shape, 3)[:2],
        dct_coefficient_count,
    ),
)
def mfcc(
    power: Array,
    rate: Array,
    *,
    upper_frequency_limit: float,
    lower_frequency_limit: float,
    filterbank_channel_count: int,
    dct_coefficient_count: int,
) -> Array:
    check_rank(power.shape, 3, "spectrogram")
    check_shape(rate.shape, (), "sample_rate")
    cosines = _cosines(filterbank_channel_count, dct_coefficient_count)
    filters = _mel_filters(
        power.shape[2], int(rate), lower_frequency_limit, upper_frequency_limit, filterbank_channel_count
    )
    return np.log(np.maximum(np.sqrt(power, dtype=float) @ filters, _QUIETEST)) @ cosines
