"""Gradients of images, and measures of how alike two are."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from tensorlet.api.array.arguments import as_type, each_size
from tensorlet.api.image.colour import convert_image_dtype
from tensorlet.api.image.geometry import as_images
from tensorlet.core import dtypes, errors, shapes
from tensorlet.core.conversion import convert_to_tensor
from tensorlet.core.registry import raw

_IMAGE_AXES = (-3, -2, -1)


def _differences(images: Any) -> tuple[Any, Any]:
    return images[..., 1:, :, :] - images[..., :-1, :, :], images[..., 1:, :] - images[..., :-1, :]


def total_variation(images: Any, name: str | None = None) -> Any:
    """The sum of absolute differences between neighbouring pixels, for each image."""
    down, across = (raw.Sum(raw.Abs(steps), _IMAGE_AXES) for steps in _differences(as_images(images)))
    return raw.AddV2(down, across, name=name)


def image_gradients(image: Any) -> tuple[Any, Any]:
    """For a batch, the differences to the next row and to the next column, with zeros at the far edges."""
    image = convert_to_tensor(image)
    shapes.with_rank(image._shape, 4)
    down, across = _differences(image)
    return raw.Pad(down, [[0, 0], [0, 1], [0, 0], [0, 0]]), raw.Pad(across, [[0, 0], [0, 0], [0, 1], [0, 0]])


def _filtered(images: Any, kernels: Any) -> Any:
    """Applies the same `[height, width, 1, count]` kernels to every channel."""
    tiled = raw.Tile(as_type(kernels, images.dtype), [1, 1, each_size(images, "the images")[3], 1])
    return raw.DepthwiseConv2dNative(images, tiled, strides=[1, 1, 1, 1], padding="VALID")


def sobel_edges(image: Any) -> Any:
    """For a batch, the vertical and the horizontal Sobel response, along a new last axis."""
    image, down = convert_to_tensor(image), np.outer([-1, 0, 1], [1, 2, 1])
    padded = raw.MirrorPad(image, [[0, 0], [1, 1], [1, 1], [0, 0]], mode="REFLECT")
    return raw.Reshape(
        _filtered(padded, np.stack([down, down.T], -1)[:, :, None]), [*each_size(image, "the image"), 2]
    )


def _comparable(a: Any, b: Any, max_val: Any) -> list[Any]:
    a, b = convert_to_tensor(a), convert_to_tensor(b)
    a.shape.with_rank_at_least(3)[-3:].assert_is_compatible_with(b.shape.with_rank_at_least(3)[-3:])
    return [convert_image_dtype(x, dtypes.float32) for x in (a, b, as_type(max_val, a.dtype))]


def psnr(a: Any, b: Any, max_val: Any, name: str | None = None) -> Any:
    """The peak signal-to-noise ratio in decibels, for each pair of images."""
    a, b, peak = _comparable(a, b, max_val)
    error = raw.Mean(raw.SquaredDifference(a, b), _IMAGE_AXES)
    return raw.Mul(2 * raw.Log(peak) - raw.Log(error), 10 / math.log(10), name=name)


def _as_batch(x: Any, change: Any) -> Any:
    sizes = each_size(x, "the images")
    result = change(raw.Reshape(x, [-1, *sizes[-3:]]))
    return raw.Reshape(result, [*sizes[:-3], *each_size(result, "the images")[1:]])


def _similarities(a: Any, b: Any, peak: Any, size: Any, sigma: Any, k1: Any, k2: Any) -> tuple[Any, Any]:
    """For each window, how alike the luminance is, and how alike the contrast and structure."""
    if isinstance(size, int) and any(extent is not None and extent < size for extent in a.shape[-3:-1]):
        raise errors.InvalidArgumentError(f"Images of shape {a.shape} are smaller than the filter of {size}.")
    offsets = as_type(raw.Range(0, size, 1), dtypes.float32)
    bell = raw.Softmax(-0.5 * raw.Square((offsets - raw.Mean(offsets, 0)) / as_type(sigma, dtypes.float32)))

    def blurred(x: Any) -> Any:
        return _as_batch(
            x, lambda batch: _filtered(_filtered(batch, bell[:, None, None, None]), bell[None, :, None, None])
        )

    mean_a, mean_b, c1, c2 = blurred(a), blurred(b), (k1 * peak) ** 2, (k2 * peak) ** 2
    shared, apart = 2 * mean_a * mean_b, mean_a * mean_a + mean_b * mean_b
    return (shared + c1) / (apart + c1), (2 * blurred(a * b) - shared + c2) / (
        blurred(a * a + b * b) - apart + c2
    )


def ssim(
    img1: Any,
    img2: Any,
    max_val: Any,
    filter_size: Any = 11,
    filter_sigma: Any = 1.5,
    k1: Any = 0.01,
    k2: Any = 0.03,
    return_index_map: bool = False,
) -> Any:
    """The structural similarity of each pair of images, or of each window of them."""
    a, b, peak = _comparable(img1, img2, max_val)
    luminance, structure = _similarities(a, b, peak, filter_size, filter_sigma, k1, k2)
    return raw.Mean(luminance * structure, -1 if return_index_map else _IMAGE_AXES)


def ssim_multiscale(
    img1: Any,
    img2: Any,
    max_val: Any,
    power_factors: Any = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333),
    filter_size: Any = 11,
    filter_sigma: Any = 1.5,
    k1: Any = 0.01,
    k2: Any = 0.03,
) -> Any:
    """The structural similarity, combined over one halving of the images for each power factor."""
    a, b, peak = _comparable(img1, img2, max_val)
    product = 1
    for scale, power in enumerate(power_factors):
        if scale:
            window = {"ksize": [1, 2, 2, 1], "strides": [1, 2, 2, 1], "padding": "SAME"}
            a, b = (_as_batch(x, partial(raw.AvgPool, **window)) for x in (a, b))
        luminance, structure = _similarities(a, b, peak, filter_size, filter_sigma, k1, k2)
        alike = luminance * structure if scale == len(power_factors) - 1 else structure
        product = product * raw.Relu(raw.Mean(alike, [-3, -2])) ** power
    return raw.Mean(product, -1)
