"""Reads a file as one value: a NumPy array, pixels, sound samples or its bytes."""

from __future__ import annotations

import zipfile
import zlib
from typing import Any

import numpy as np

from tensorlet.cli.ports import Port
from tensorlet.cli.reading.context import Reading, extension
from tensorlet.cli.reading.values import cast
from tensorlet.cli.terminal import shape_text
from tensorlet.core import dtypes, errors, shapes
from tensorlet.files import access
from tensorlet.formats import images, wav
from tensorlet.formats.weight_files import LENGTHS

IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".bmp", ".webp")
SOUNDS = (".wav",)
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_MODE_WORDS = {"L": "grey", "LA": "grey with transparency", "RGBA": "RGBA, with transparency"}


def read_numpy(path: str) -> Any:
    """An array, or a dict of arrays."""
    with access.open_read(path) as file:
        try:
            found = np.load(file, allow_pickle=False)
            if isinstance(found, np.ndarray):
                return found
            arrays = {name: np.asarray(array) for name, array in found.items()}
        except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
            raise ValueError(
                f"Cannot read {path}: it is not a NumPy file, is cut short, or holds pickled objects."
            ) from None
    for name in [
        name for name, array in arrays.items() if array.dtype.kind == "S" and name + LENGTHS in arrays
    ]:
        # NumPy's strings drop trailing NULs, so `run` stores the true lengths.
        pad = np.frompyfunc(lambda item, length: item.ljust(length, b"\0"), 2, 1)
        arrays[name] = np.asarray(pad(arrays[name], arrays.pop(name + LENGTHS)), object)
    return arrays


def _image_layout(port: Port) -> tuple[str, tuple[int | None, ...]]:
    """The axes of one image (Height, Width, Channels, or Flat), and their sizes."""
    shape = port.shape
    if shape is None:
        return "HWC", (None, None, None)
    if len(shape) == 4 or (len(shape) == 3 and (shape[-1] in _MODES or shape[-1] is None)):
        is_planar = shape[-1] not in _MODES and shape[-3] in _MODES and len(shape) == 4
        return "CHW" if is_planar else "HWC", shape[-3:]
    if len(shape) == 3:
        return ("CHW", shape) if shape[0] == 3 else ("HW", shape[1:])
    if len(shape) == 2 and None not in shape and shape[0] != 1:
        return "HW", shape
    if len(shape) in (1, 2):
        return "F", shape[-1:]
    raise ValueError(f"The input {port.name!r}, of shape {shape_text(shape)}, cannot hold an image.")


def _without_loss(image: Any, wanted: str | None) -> Any:
    """Drops what is only a way of storing: a palette, one bit a pixel, an alpha that hides nothing."""
    if image.mode in ("P", "PA", "1"):
        image = image.convert("L" if image.mode == "1" else "RGBA")
    if image.mode in ("LA", "RGBA") and image.mode != wanted and image.getextrema()[-1][0] == 255:
        image = image.convert(image.mode[:-1])
    return image


def _pixels(path: str, data: bytes, port: Port, reading: Reading) -> np.ndarray:
    from PIL import Image, ImageOps

    axes, sizes = _image_layout(port)
    size_of = {"C": 1 if axes == "HW" else None, **dict(zip(axes, sizes))}
    mode = _MODES.get(size_of["C"] or 0)
    with images.opened(data, images.kind_of(data)) as opened:
        image = _without_loss(ImageOps.exif_transpose(opened), mode)
    size = (size_of.get("W") or image.width, size_of.get("H") or image.height)
    if image.mode.startswith(("I", "F")):
        raise ValueError(f"{path} has more than 8 bits a pixel. Save its values as a .npy file.")
    mode = mode or (image.mode if image.mode in _MODES.values() else "RGB")
    if (size, mode) != (image.size, image.mode):
        if not reading.fit_images:
            raise ValueError(
                f"{path} is {image.width} x {image.height} pixels and {_MODE_WORDS.get(image.mode, image.mode)}, "
                f"but the input {port.name!r}, of shape {shape_text(port.shape)}, needs {size[0]} x {size[1]} "
                f"and {_MODE_WORDS.get(mode, mode)}. Pass --fit-images to resize and convert it."
            )
        image = image.convert(mode).resize(size, Image.Resampling.BILINEAR)
    pixels = np.atleast_3d(np.asarray(image))
    arranged = {
        "HWC": pixels,
        "CHW": pixels.transpose(2, 0, 1),
        "HW": pixels[..., 0],
        "F": pixels.reshape(-1),
    }[axes]
    if not shapes.compatible(sizes, arranged.shape):
        raise ValueError(
            f"{path} is {image.width} x {image.height} pixels in {pixels.shape[-1]} channels, "
            f"which does not fill the input {port.name!r}, of shape {shape_text(port.shape)}."
        )
    if reading.pixels:
        low, high = reading.pixels
        return arranged / 255 * (high - low) + low
    if port.dtype.is_floating:
        reading.note("Pixels are given as 0 to 255. For another range, pass --pixels 0,1 or the like.")
    return arranged


def _samples(path: str, data: bytes, port: Port, reading: Reading) -> np.ndarray:
    samples, rate = wav.decode(data)
    reading.note(f"The sound is given as it was recorded, at {rate} Hz.")
    if port.dtype.is_integer:
        samples = (samples * 32768).astype(np.int16)
    if port.shape is None:
        return samples
    mono = [samples[:, 0]] if samples.shape[1] == 1 else []
    # The last axis of `[?, 1]` is taken for channels, and that of `[?, ?]` for time.
    for shape in (port.shape[1:], port.shape):
        for candidate in (*mono, samples):
            if shapes.compatible(shape, candidate.shape):
                return candidate
    raise ValueError(
        f"{path} has {len(samples)} samples in {samples.shape[1]} channels, "
        f"which does not fit the input {port.name!r}, of shape {shape_text(port.shape)}."
    )


def read_item(path: str, port: Port, reading: Reading) -> np.ndarray:
    if extension(path) == ".npy":
        return cast(read_numpy(path), port, reading.may_round)
    data = access.read_bytes(path)
    if port.dtype is dtypes.string:
        return np.array(data, object)
    if extension(path) not in IMAGES + SOUNDS:
        raise ValueError(
            f"The {port.dtype.name} input {port.name!r} cannot be read from {path}. Give a .npy, .npz, "
            ".json, .jsonl, .csv, .tfrecord, image or .wav file. Save a spreadsheet as CSV."
        )
    try:
        array = (_samples if extension(path) in SOUNDS else _pixels)(path, data, port, reading)
    except errors.InvalidArgumentError as error:
        raise ValueError(f"Cannot read {path}. {error}.") from None
    return cast(array, port, reading.may_round)
