"""Random changes to images. Each has a stateless twin, whose result depends only on a seed of two integers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensorlet.api.array.arguments import as_type, each_size
from tensorlet.api.image import colour
from tensorlet.api.image.geometry import as_images
from tensorlet.api.random.draws import stateless_uniform, uniform
from tensorlet.core import dtypes
from tensorlet.core.conversion import convert_to_tensor
from tensorlet.core.registry import raw
from tensorlet.runtime.seeds import op_seeds

#: `uniform` or `stateless_uniform`.
Draw = Callable[..., Any]


def _between(draw: Draw, seed: Any, lower: Any, upper: Any, **options: Any) -> Any:
    if upper <= lower or lower < 0:
        raise ValueError(f"The range must start at 0 or above, and rise, but is from {lower} to {upper}.")
    return draw([], minval=lower, maxval=upper, seed=seed, **options)


def _around_zero(draw: Draw, seed: Any, max_delta: Any, limit: float = float("inf")) -> Any:
    if not 0 <= max_delta <= limit:
        raise ValueError(f"max_delta must be in [0, {limit}], but is {max_delta}.")
    return draw([], minval=-max_delta, maxval=max_delta, seed=seed)


def _flipped(draw: Draw, seed: Any, image: Any, axis: int) -> Any:
    image = as_images(image)
    if image.ndim == 3:
        chosen = draw([], seed=seed) < 0.5
    else:
        chosen = draw(each_size(image, "the images")[:1], seed=seed)[:, None, None, None] > 0.5
    return raw.SelectV2(chosen, raw.ReverseV2(image, [axis]), image)


def _cropped(draw: Draw, seed: Any, value: Any, size: Any, name: str | None) -> Any:
    value, size = convert_to_tensor(value), as_type(size, dtypes.int32)
    shape = raw.Shape(value)
    offsets = draw(raw.Shape(shape), minval=0, maxval=dtypes.int32.max, dtype=dtypes.int32, seed=seed)
    # A crop that is too large starts at 0, and the slice then refuses it.
    return raw.Slice(value, offsets % raw.Maximum(shape - size + 1, 1), size, name=name)


def _compressed(draw: Draw, seed: Any, image: Any, lower: int, upper: int) -> Any:
    if upper > 100:
        raise ValueError(f"A JPEG quality is at most 100, not {upper}.")
    return colour.adjust_jpeg_quality(image, _between(draw, seed, lower, upper, dtype=dtypes.int32))


def random_brightness(image: Any, max_delta: Any, seed: int | None = None) -> Any:
    """Adds a brightness between `-max_delta` and `max_delta`."""
    return colour.adjust_brightness(image, _around_zero(uniform, seed, max_delta))


def stateless_random_brightness(image: Any, max_delta: Any, seed: Any) -> Any:
    """`random_brightness`, from a seed."""
    return colour.adjust_brightness(image, _around_zero(stateless_uniform, seed, max_delta))


def random_hue(image: Any, max_delta: Any, seed: int | None = None) -> Any:
    """Turns the hue by up to `max_delta` either way."""
    return colour.adjust_hue(image, _around_zero(uniform, seed, max_delta, 0.5))


def stateless_random_hue(image: Any, max_delta: Any, seed: Any) -> Any:
    """`random_hue`, from a seed."""
    return colour.adjust_hue(image, _around_zero(stateless_uniform, seed, max_delta, 0.5))


def random_contrast(image: Any, lower: Any, upper: Any, seed: int | None = None) -> Any:
    """Scales the contrast by a factor between `lower` and `upper`."""
    return colour.adjust_contrast(image, _between(uniform, seed, lower, upper))


def stateless_random_contrast(image: Any, lower: Any, upper: Any, seed: Any) -> Any:
    """`random_contrast`, from a seed."""
    return colour.adjust_contrast(image, _between(stateless_uniform, seed, lower, upper))


def random_saturation(image: Any, lower: Any, upper: Any, seed: int | None = None) -> Any:
    """Scales the saturation by a factor between `lower` and `upper`."""
    return colour.adjust_saturation(image, _between(uniform, seed, lower, upper))


def stateless_random_saturation(image: Any, lower: Any, upper: Any, seed: Any = None) -> Any:
    """`random_saturation`, from a seed."""
    return colour.adjust_saturation(image, _between(stateless_uniform, seed, lower, upper))


def random_jpeg_quality(
    image: Any, min_jpeg_quality: Any, max_jpeg_quality: Any, seed: int | None = None
) -> Any:
    """Adds the artefacts of JPEG compression, at a quality in a range."""
    return _compressed(uniform, seed, image, min_jpeg_quality, max_jpeg_quality)


def stateless_random_jpeg_quality(image: Any, min_jpeg_quality: Any, max_jpeg_quality: Any, seed: Any) -> Any:
    """`random_jpeg_quality`, from a seed."""
    return _compressed(stateless_uniform, seed, image, min_jpeg_quality, max_jpeg_quality)


def random_flip_left_right(image: Any, seed: int | None = None) -> Any:
    """Mirrors each image across its width, half of the time."""
    return _flipped(uniform, seed, image, -2)


def stateless_random_flip_left_right(image: Any, seed: Any) -> Any:
    """`random_flip_left_right`, from a seed."""
    return _flipped(stateless_uniform, seed, image, -2)


def random_flip_up_down(image: Any, seed: int | None = None) -> Any:
    """Mirrors each image across its height, half of the time."""
    return _flipped(uniform, seed, image, -3)


def stateless_random_flip_up_down(image: Any, seed: Any) -> Any:
    """`random_flip_up_down`, from a seed."""
    return _flipped(stateless_uniform, seed, image, -3)


def random_crop(value: Any, size: Any, seed: int | None = None, name: str | None = None) -> Any:
    """A slice of a given size, from anywhere in the value."""
    return _cropped(uniform, seed, value, size, name)


def stateless_random_crop(value: Any, size: Any, seed: Any, name: str | None = None) -> Any:
    """`random_crop`, from a seed."""
    return _cropped(stateless_uniform, seed, value, size, name)


def legacy_sample_distorted_bounding_box(
    image_size: Any,
    bounding_boxes: Any,
    seed: int | None = None,
    seed2: int | None = None,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = None,
    area_range: Any = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
    name: str | None = None,
) -> Any:
    """`sample_distorted_bounding_box`, with both of the op's seeds."""
    return raw.SampleDistortedBoundingBoxV2(
        image_size,
        bounding_boxes,
        min_object_covered,
        seed=seed,
        seed2=seed2,
        aspect_ratio_range=aspect_ratio_range,
        area_range=area_range,
        max_attempts=max_attempts,
        use_image_if_no_bounding_boxes=use_image_if_no_bounding_boxes,
        name=name,
    )


def sample_distorted_bounding_box(
    image_size: Any,
    bounding_boxes: Any,
    seed: int = 0,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = None,
    area_range: Any = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
    name: str | None = None,
) -> Any:
    """A random crop that covers enough of some box: its start and size for `tf.slice`, and its own box."""
    first, second = op_seeds(seed) if seed else (0, 0)
    return legacy_sample_distorted_bounding_box(
        image_size,
        bounding_boxes,
        first,
        second,
        min_object_covered,
        aspect_ratio_range,
        area_range,
        max_attempts,
        use_image_if_no_bounding_boxes,
        name,
    )


def stateless_sample_distorted_bounding_box(
    image_size: Any,
    bounding_boxes: Any,
    seed: Any,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = None,
    area_range: Any = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
    name: str | None = None,
) -> Any:
    """`sample_distorted_bounding_box`, from a seed."""
    return raw.StatelessSampleDistortedBoundingBox(
        image_size,
        bounding_boxes,
        min_object_covered,
        seed,
        aspect_ratio_range=aspect_ratio_range,
        area_range=area_range,
        max_attempts=max_attempts,
        use_image_if_no_bounding_boxes=use_image_if_no_bounding_boxes,
        name=name,
    )
