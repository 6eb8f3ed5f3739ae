"""PNG, GIF, WebP and BMP files, as arrays of `[height, width, channels]`, after a frame axis if they animate."""

from __future__ import annotations

import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tensorlet.core import errors
from tensorlet.core.arrays import Array

_PNG = b"\x89PNG\r\n\x1a\n"
_MAGIC = {b"\xff\xd8\xff": "jpeg", _PNG: "png", b"GIF8": "gif", b"BM": "bmp"}
#: A PNG's colour type, by its number of channels.
_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}


def kind_of(data: bytes) -> str:
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        return "webp"
    for magic, kind in _MAGIC.items():
        if data.startswith(magic):
            return kind
    raise errors.InvalidArgumentError(
        f"Unknown image file format: it starts {data[:12]!r}, and is not JPEG, PNG, GIF, BMP or WebP"
    )


@contextmanager
def opened(data: bytes, kind: str) -> Iterator[Any]:
    """Pillow's view of a file. Whatever it raises for a damaged one becomes InvalidArgumentError."""
    from PIL import Image

    try:
        with Image.open(io.BytesIO(data), formats=[kind.upper()]) as image:
            yield image
    except (
        OSError,
        ValueError,
        SyntaxError,
        EOFError,
        IndexError,
        struct.error,
        Image.DecompressionBombError,
    ) as error:
        reason = "its header is damaged" if isinstance(error, Image.UnidentifiedImageError) else error
        raise errors.InvalidArgumentError(
            f"Invalid {kind.upper()} data of {len(data)} bytes: {reason}"
        ) from None


def _with_channels(pixels: Array, channels: int) -> Array:
    """Adds or drops alpha, and goes between grey and colour, with libpng's weights."""
    if channels in (0, pixels.shape[-1]):
        return pixels
    colour, alpha = np.split(pixels, [3 if pixels.shape[-1] > 2 else 1], -1)
    if channels == 1 and colour.shape[-1] == 3:
        weighted = colour @ np.array([[9797], [19234], [3737]], np.uint32)
        return ((weighted + (16384 if pixels.dtype == np.uint16 else 0)) >> 15).astype(pixels.dtype)
    if channels > 1 and colour.shape[-1] == 1:
        colour = np.repeat(colour, 3, -1)
    if channels < 4:
        return colour
    return np.concatenate(
        [colour, alpha if alpha.size else np.full_like(colour[..., :1], np.iinfo(pixels.dtype).max)], -1
    )


def _unpacked(data: bytes, raw_mode: str) -> Array:
    with opened(data, "png") as image:
        image.tile = [tile._replace(args=raw_mode) for tile in image.tile]
        return np.asarray(image)


def decode_png(data: bytes, channels: int) -> Array:
    """Gives uint16 for a file of 16 bits, and otherwise uint8."""
    with opened(data, "png") as image:
        is_deep, transparent = data[24] == 16, image.info.get("transparency")
        if is_deep and data[25] == _COLOUR_TYPES[2]:
            pixels = np.ascontiguousarray(_unpacked(data, "RGBA")).view(">u2").astype(np.uint16)
        elif is_deep and image.mode.startswith("RGB"):
            # Pillow keeps one byte of each sample. Told that the order is the other one, it keeps the other.
            pixels = np.asarray(image).astype(np.uint16) << 8 | _unpacked(data, image.mode + ";16L")
        elif is_deep:
            pixels = np.asarray(image).astype(np.uint16)
        elif transparent is not None and (image.mode == "P" or channels == 4):
            pixels = np.asarray(image.convert("RGBA"))
        else:
            pixels = np.asarray(image.convert({"P": "RGB", "1": "L"}.get(image.mode, image.mode)))
    pixels = np.atleast_3d(pixels)
    result = _with_channels(pixels, channels)
    if is_deep and channels == 4 and transparent is not None:
        result[(pixels == transparent).all(-1), 3] = 0
    return result


def _frames(data: bytes, kind: str) -> tuple[Array, bool]:
    from PIL import ImageSequence

    with opened(data, kind) as image:
        has_alpha = image.mode == "RGBA"
        return np.stack(
            [np.asarray(frame.convert("RGBA")) for frame in ImageSequence.Iterator(image)]
        ), has_alpha


def decode_gif(data: bytes, channels: int) -> Array:
    if channels not in (0, 3):
        raise errors.InvalidArgumentError(f"channels must be 0 or 3 for a GIF, not {channels}")
    frames, _ = _frames(data, "gif")
    return frames[..., :3] * (frames[..., 3:] > 0)


def decode_webp(data: bytes, channels: int) -> Array:
    frames, has_alpha = _frames(data, "webp")
    return _with_channels(frames, channels or 3 + (has_alpha or len(frames) > 1))


def decode_bmp(data: bytes, channels: int) -> Array:
    with opened(data, "bmp") as image:
        pixels = np.atleast_3d(image.convert("L" if image.mode in ("L", "1") else "RGB"))
        (start, height, bits), width = struct.unpack_from("<10xI8xi2xH", data), image.width
        if bits == 32:
            # Pillow drops the fourth byte unless the header gives it a mask.
            alpha = np.frombuffer(data, np.uint8, abs(height) * width * 4, start).reshape(-1, width, 4)[
                ..., 3:
            ]
            pixels = np.concatenate([pixels, alpha[::-1] if height > 0 else alpha], -1)
    return _with_channels(pixels, channels)


DECODERS = {"png": decode_png, "gif": decode_gif, "webp": decode_webp, "bmp": decode_bmp}


def encode_png(pixels: Array, compression: int) -> bytes:
    """Written here, since Pillow cannot write colour in 16 bits."""
    height, width, channels = pixels.shape
    if channels not in _COLOUR_TYPES or not pixels.size or not -1 <= compression <= 9:
        raise errors.InvalidArgumentError(
            "A PNG needs some pixels, 1 to 4 channels and a compression in [-1, 9]"
        )
    rows = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">")).view(np.uint8).reshape(height, -1)
    # Filter 2 stores each row's difference from the one above.
    filtered = np.insert(np.diff(rows, axis=0, prepend=np.uint8(0)), 0, 2, 1)
    header = struct.pack(">IIBB3x", width, height, pixels.itemsize * 8, _COLOUR_TYPES[channels])
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(filtered.tobytes(), compression), b"IEND")
    return _PNG + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )
