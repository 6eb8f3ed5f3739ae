"""Pixel types, colour spaces and adjustments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensorlet.api.array.arguments import as_type
from tensorlet.api.math.casts import saturate_cast
from tensorlet.core import dtypes
from tensorlet.core.conversion import convert_to_tensor
from tensorlet.core.registry import raw

#: Each row is what one input channel adds to the output channels.
_TO_GREY = [[0.2989], [0.587], [0.114]]
_TO_YIQ = [[0.299, 0.59590059, 0.2115], [0.587, -0.27455667, -0.52273617], [0.114, -0.32134392, 0.31119955]]
_FROM_YIQ = [[1, 1, 1], [0.95598634, -0.27201283, -1.10674021], [0.6208248, -0.64720424, 1.70423049]]
_TO_YUV = [
    [0.299, -0.14714119, 0.61497538],
    [0.587, -0.28886916, -0.51496512],
    [0.114, 0.43601035, -0.10001026],
]
_FROM_YUV = [[1, 1, 1], [0, -0.394642334, 2.03206185], [1.13988303, -0.58062185, 0]]


def convert_image_dtype(image: Any, dtype: Any, saturate: bool = False, name: str | None = None) -> Any:
    """Casts and rescales, between floats in [0, 1] and integers up to their largest value."""
    image, dtype = convert_to_tensor(image), dtypes.as_dtype(dtype)
    if not dtype.is_floating and not dtype.is_integer:
        raise AttributeError(f"An image's dtype must be a float or an integer, not {dtype.name}.")
    source, cast = image.dtype, saturate_cast if saturate else as_type
    if source is dtype or (source.is_floating and dtype.is_floating):
        return as_type(image, dtype)
    if dtype.is_floating:
        return raw.Mul(as_type(image, dtype), 1 / source.max, name=name)
    if source.is_floating:
        return cast(image * (dtype.max + 0.5), dtype)
    if source.max > dtype.max:
        return cast(image // ((source.max + 1) // (dtype.max + 1)), dtype)
    return raw.Mul(cast(image, dtype), (dtype.max + 1) // (source.max + 1), name=name)


def _in_floats(image: Any, change: Callable[[Any], Any]) -> Any:
    image = convert_to_tensor(image)
    floats = (
        image
        if image.dtype in (dtypes.float16, dtypes.float32)
        else convert_image_dtype(image, dtypes.float32)
    )
    return convert_image_dtype(change(floats), image.dtype, saturate=True)


def _mixed(images: Any, matrix: Any) -> Any:
    images = convert_to_tensor(images)
    if images.shape[-1] not in (3, None):
        raise ValueError(f"The images must have 3 channels, but have shape {images.shape}.")
    pixels = raw.MatMul(raw.Reshape(images, [-1, raw.Shape(images)[-1]]), matrix)
    return raw.Reshape(pixels, raw.ConcatV2([raw.Shape(images)[:-1], [len(matrix[0])]], 0))


def rgb_to_grayscale(images: Any, name: str | None = None) -> Any:
    """The luminance, in one channel."""
    return _in_floats(images, lambda floats: _mixed(floats, _TO_GREY))


def grayscale_to_rgb(images: Any, name: str | None = None) -> Any:
    """Three copies of the one channel."""
    images = convert_to_tensor(images)
    if images.ndim in (0, 1) or images.shape[-1] not in (1, None):
        raise ValueError(
            f"A grey image needs 2 or more dimensions and 1 channel, but has shape {images.shape}."
        )
    return raw.ConcatV2([images] * 3, -1, name=name)


def rgb_to_hsv(images: Any, name: str | None = None) -> Any:
    """Hue, saturation and value, each in [0, 1]."""
    return raw.RGBToHSV(images, name=name)


def hsv_to_rgb(images: Any, name: str | None = None) -> Any:
    """The inverse of `rgb_to_hsv`."""
    return raw.HSVToRGB(images, name=name)


def rgb_to_yiq(images: Any) -> Any:
    """NTSC's luma and two chromas."""
    return _mixed(images, _TO_YIQ)


def yiq_to_rgb(images: Any) -> Any:
    """The inverse of `rgb_to_yiq`."""
    return _mixed(images, _FROM_YIQ)


def rgb_to_yuv(images: Any) -> Any:
    """PAL's luma and two chromas."""
    return _mixed(images, _TO_YUV)


def yuv_to_rgb(images: Any) -> Any:
    """The inverse of `rgb_to_yuv`."""
    return _mixed(images, _FROM_YUV)


def adjust_brightness(image: Any, delta: Any) -> Any:
    """Adds `delta`, on a scale where white is 1."""
    return _in_floats(image, lambda floats: floats + as_type(delta, floats.dtype))


def adjust_contrast(images: Any, contrast_factor: Any) -> Any:
    """Scales each channel's distance from its mean."""
    return _in_floats(images, lambda floats: raw.AdjustContrastv2(floats, contrast_factor))


def adjust_gamma(image: Any, gamma: Any = 1, gain: Any = 1) -> Any:
    """`gain * image ** gamma`, on a scale where white is 1."""
    if isinstance(gamma, int | float) and gamma < 0:
        raise ValueError(f"gamma must not be negative, but is {gamma}.")
    return _in_floats(image, lambda floats: gain * floats**gamma)


def adjust_hue(image: Any, delta: Any, name: str | None = None) -> Any:
    """Turns the hue by a fraction of the colour wheel."""
    if isinstance(delta, int | float) and not -1 <= delta <= 1:
        raise ValueError(f"delta must be in [-1, 1], but is {delta}.")
    return _in_floats(image, lambda floats: raw.AdjustHue(floats, delta, name=name))


def adjust_saturation(image: Any, saturation_factor: Any, name: str | None = None) -> Any:
    """Scales the saturation, up to at most 1."""
    return _in_floats(image, lambda floats: raw.AdjustSaturation(floats, saturation_factor, name=name))


def adjust_jpeg_quality(image: Any, jpeg_quality: Any, dct_method: str = "", name: str | None = None) -> Any:
    """Adds the artefacts of JPEG compression at a quality from 0 to 100."""
    image = convert_to_tensor(image)
    data = raw.EncodeJpegVariableQuality(
        convert_image_dtype(image, dtypes.uint8, saturate=True), jpeg_quality
    )
    decoded = raw.DecodeJpeg(data, channels=image.shape[-1], dct_method=dct_method, name=name)
    return convert_image_dtype(decoded, image.dtype, saturate=True)


def per_image_standardization(image: Any) -> Any:
    """Gives each image a mean of 0 and a variance of 1, or less if it is nearly uniform."""
    image, axes = as_type(image, dtypes.float32), [-3, -2, -1]
    if image.ndim is not None and image.ndim < 3:
        raise ValueError(f"An image must have at least 3 dimensions, but has shape {image.shape}.")
    centred = image - raw.Mean(image, axes, keep_dims=True)
    floor = raw.Rsqrt(as_type(raw.Prod(raw.Shape(image)[-3:], 0), dtypes.float32))
    return centred / raw.Maximum(raw.Sqrt(raw.Mean(raw.Square(centred), axes, keep_dims=True)), floor)
