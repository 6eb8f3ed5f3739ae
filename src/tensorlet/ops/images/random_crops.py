"""Random crops that keep enough of some object in view."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from tensorlet.core.arrays import Array
from tensorlet.core.definition import OpDef
from tensorlet.core.sites import Site
from tensorlet.ops.nn.windows import check_shape, sizes_in
from tensorlet.ops.random.seeded import SEEDS, reserve
from tensorlet.ops.random.streams import Philox

_WORDS_PER_ATTEMPT = 4


def _attempt(words: Iterator[int], rows: int, columns: int, aspects: Array, areas: Array) -> list[int] | None:
    """The corners of a crop whose aspect ratio and area are in range, if this draw finds one."""
    aspect = np.float32(next(words) % 2**23 / 2**23) * (aspects[1] - aspects[0]) + aspects[0]
    least, most = areas * columns * rows
    height, tallest = (round(np.sqrt(area / aspect)) for area in (least, most))
    if round(tallest * aspect) > columns:
        tallest = int((columns + 0.5) / aspect)
        tallest -= round(tallest * aspect) > columns
    tallest = min(tallest, rows)
    height = tallest if height >= tallest else height + next(words) % (tallest - height + 1)
    height += height * round(height * aspect) < least
    height -= height * round(height * aspect) > most
    width = round(height * aspect)
    if not (least <= height * width <= most and 0 < height <= rows and 0 < width <= columns):
        return None
    top, left = (slack and next(words) % slack for slack in (rows - height, columns - width))
    return [top, left, top + height, left + width]


def _crop(
    size: Array,
    boxes: Array,
    *inputs: Array,
    site: Site,
    aspect_ratio_range: tuple[float, ...],
    area_range: tuple[float, ...],
    max_attempts: int,
    use_image_if_no_bounding_boxes: bool,
    min_object_covered: Any = None,
    seed: int = 0,
    seed2: int = 0,
) -> list[Array]:
    (rows, columns, _), covered = sizes_in(size, 3, "image_size"), inputs[0] if inputs else min_object_covered
    aspects, areas = np.array(aspect_ratio_range, np.float32), np.array(area_range, np.float32)
    if (
        aspects.shape != (2,)
        or areas.shape != (2,)
        or min(*aspects, *areas, max_attempts, rows, columns) <= 0
        or areas.max() > 1
    ):
        raise ValueError("The image, max_attempts and both ranges must be positive, and the areas at most 1")
    if boxes.ndim != 3 or boxes.shape[2] != 4 or not ((boxes >= 0) & (boxes <= 1)).all() or covered < 0:
        raise ValueError(
            "bounding_boxes must be [batch, boxes, 4] in [0, 1], and min_object_covered not negative"
        )
    if not boxes.size and not use_image_if_no_bounding_boxes:
        raise ValueError("There are no bounding boxes, and use_image_if_no_bounding_boxes is not set")
    extents = np.array([rows, columns] * 2, np.float32)
    objects = ((boxes.reshape(-1, 4) if boxes.size else np.array([[0, 0, 1, 1]])) * extents).astype(int)
    if len(inputs) > 1:
        check_shape(inputs[1].shape, (2,), "seed")
    stream = (
        Philox.scrambled(*inputs[1].tolist())
        if len(inputs) > 1
        else reserve(site, seed, seed2, "crop", max_attempts)
    )
    words, corners = iter(stream.words(_WORDS_PER_ATTEMPT * max_attempts).tolist()), [0, 0, rows, columns]
    whole = (objects[:, 2:] - objects[:, :2]).prod(1)
    for _ in range(max_attempts):
        if crop := _attempt(words, rows, columns, aspects, areas):
            shared = np.maximum(
                np.minimum(objects[:, 2:], crop[2:]) - np.maximum(objects[:, :2], crop[:2]), 0
            ).prod(1)
            if ((whole >= 1) & ((shared / whole).astype(np.float32) >= covered)).any():
                corners = crop
                break
    top, left, bottom, right = corners
    return [
        np.array([top, left, 0]),
        np.array([bottom - top, right - left, -1]).astype(size.dtype),
        np.array([[corners]]) / extents,
    ]


_INPUTS = "image_size: T, bounding_boxes: float32"
_HEADS: dict[str, Any] = {
    f"SampleDistortedBoundingBox({_INPUTS}; {SEEDS}, min_object_covered: float = 0.1": "reads",
    f"SampleDistortedBoundingBoxV2({_INPUTS}, min_object_covered: float32; {SEEDS}": "reads",
    f"StatelessSampleDistortedBoundingBox({_INPUTS}, min_object_covered: float32, seed: Tseed; Tseed: indices": None,
}
for _head, _state in _HEADS.items():
    OpDef(
        f"{_head}, T: ints|uint8, aspect_ratio_range: [float] = [0.75, 1.33], area_range: [float] = [0.05, 1], "
        "max_attempts: int = 100, use_image_if_no_bounding_boxes: bool = False) -> begin: T, size: T, bboxes: float32",
        _crop,
        shape=lambda *_: [(3,), (3,), (1, 1, 4)],
        state=_state,
        differentiable=False,
    )
