"""`tf.audio`."""

from __future__ import annotations

from typing import Any

from tensorlet.core.registry import raw


def decode_wav(
    contents: Any, desired_channels: int = -1, desired_samples: int = -1, name: str | None = None
) -> Any:
    """The `[samples, channels]` of a 16-bit WAV file, scaled to [-1, 1), and its sample rate."""
    return raw.DecodeWav(
        contents, desired_channels=desired_channels, desired_samples=desired_samples, name=name
    )


def encode_wav(audio: Any, sample_rate: Any, name: str | None = None) -> Any:
    """A 16-bit WAV file of `[samples, channels]` in [-1, 1]."""
    return raw.EncodeWav(audio, sample_rate, name=name)
