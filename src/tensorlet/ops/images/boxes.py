"""Bounding boxes: non-maximum suppression, and drawing."""

from __future__ import annotations

import heapq
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.arrays import Array
from tensorlet.core.definition import OpDef, op
from tensorlet.core.facts import Fact
from tensorlet.ops.array.sorting import top_k
from tensorlet.ops.nn.windows import check_rank, check_shape
from tensorlet.ops.shortcuts import shortcut

#: How much each of the first boxes overlaps each of the second.
Overlaps = Callable[[Array, Array], Array]
#: Candidates are compared at most this many at a time, so that a short answer never looks at the rest.
_BLOCK = 128
#: Past this many scores, `top_k` sorts them sooner than a stable sort does.
_MANY = 1024


def _scalar(value: Any, name: str) -> Any:
    check_shape(np.shape(value), (), name)
    return value


def _limit(value: Array, name: str = "max_output_size") -> int:
    if int(_scalar(value, name)) < 0:
        raise ValueError(f"{name} must not be negative, but is {value}")
    return int(value)


def _fraction(threshold: Any) -> Any:
    if not 0 <= float(_scalar(threshold, "iou_threshold")) <= 1:
        raise ValueError(f"iou_threshold must be in [0, 1], but is {threshold}")
    return threshold


def _check_boxes(boxes: Array, scores: Array) -> None:
    check_rank(scores.shape, 1, "scores")
    check_shape(boxes.shape, (len(scores), 4), "boxes")


def _intersections_over_unions(boxes: Array) -> Overlaps:
    def described(chosen: Array) -> tuple[Array, Array, Array]:
        corners = boxes.take(chosen, 0).T.copy()
        low, high = np.minimum(corners[:2], corners[2:]), np.maximum(corners[:2], corners[2:])
        sides = high - low
        return low, high, sides[0] * sides[1]

    def overlaps(first: Array, second: Array) -> Array:
        low, high, area = own = described(first)
        other_low, other_high, other_area = own if second is first else described(second)
        sides = np.minimum(high[..., None], other_high[:, None])
        sides -= np.maximum(low[..., None], other_low[:, None])
        np.maximum(sides, 0, out=sides)
        shared = sides[0] * sides[1]
        return np.where(shared > 0, shared / (area[:, None] + other_area - shared), 0)

    return overlaps


def _best_first(scores: Array, least_score: Any) -> Array:
    candidates = (scores > _scalar(least_score, "score_threshold")).nonzero()[0]
    own = scores[candidates]
    return candidates[top_k(own, len(own))[1] if len(own) > _MANY else (-own).argsort(kind="stable")]


@shortcut("images.best_boxes", each=5e-7)
def _best_boxes(candidates: Array, boxes: Array, limit: int, threshold: Any) -> Array:
    return _suppress(_intersections_over_unions(boxes), candidates, limit, threshold)


def _suppress(overlaps: Overlaps, candidates: Array, limit: int, threshold: Any) -> Array:
    """The first candidates of which none overlaps an earlier one by more than the threshold."""
    chosen: list[int] = []
    size = min(_BLOCK, 16 + 2 * limit)
    for start in range(0, len(candidates), size):
        if len(chosen) >= limit:
            break
        block = candidates[start : start + size]
        if chosen:
            block = block[~(overlaps(block, np.array(chosen)) > threshold).any(1)]
        # Each row of bits says which boxes one box suppresses.
        rows, suppressed = np.packbits((overlaps(block, block) > threshold).T, 1, "little"), 0
        bits, width = rows.tobytes(), rows.shape[1]
        for place, box in enumerate(block.tolist()):
            if not suppressed >> place & 1:
                chosen.append(box)
                suppressed |= int.from_bytes(bits[place * width : (place + 1) * width], "little")
    return np.array(chosen[:limit], np.int32)


def _soften(
    overlaps: Overlaps, scores: Array, limit: int, sigma: Array, least_score: Array
) -> tuple[Array, Array]:
    """Soft suppression: overlaps with chosen boxes lower a score, and are counted only once it leads."""
    queue = [(-scores[box], box, 0) for box in np.flatnonzero(scores > least_score).tolist()]
    heapq.heapify(queue)
    chosen: list[int] = []
    kept = []
    while queue and len(chosen) < limit:
        negated, box, counted = heapq.heappop(queue)
        score = -negated
        if counted < len(chosen):
            score = score * np.exp(-0.5 / sigma * overlaps([box], chosen[counted:]) ** 2).prod()
        if score == -negated:
            chosen.append(box)
            kept.append(score)
        elif score > least_score:
            heapq.heappush(queue, (-score, box, len(chosen)))
    return np.array(chosen, np.int32), np.array(kept, scores.dtype)


def _select(
    boxes: Array,
    scores: Array,
    limit: Array,
    threshold: Any = None,
    least_score: Any = -np.inf,
    *,
    iou_threshold: float = 0,
) -> Array:
    threshold = _fraction(iou_threshold if threshold is None else threshold)
    _check_boxes(boxes, scores)
    return _best_boxes(_best_first(scores, least_score), boxes, _limit(limit), threshold)


def _padded(values: Array, length: Any) -> Array:
    return np.concatenate([values, np.zeros(int(length) - len(values), values.dtype)])


def _selection_shape(limit: Fact, padded: bool) -> shapes.Shape:
    return (max(int(limit.value), 0) if padded and limit.shape == () and limit.value is not None else None,)


_BOXES = "boxes: T, scores: T, max_output_size: int32"
_TYPES = "T: float16|float32 = float32, T_threshold: float16|float32 = float32"
_THRESHOLDS = "iou_threshold: T_threshold, score_threshold: T_threshold"
_OPTIONS: dict[str, Any] = {"widen": True, "differentiable": False}

for _head in (
    "NonMaxSuppression(boxes: float32, scores: float32, max_output_size: int32; iou_threshold: float = 0.5",
    f"NonMaxSuppressionV2({_BOXES}, iou_threshold: T_threshold; {_TYPES}",
    f"NonMaxSuppressionV3({_BOXES}, {_THRESHOLDS}; {_TYPES}",
):
    OpDef(_head + ") -> selected_indices: int32", _select, shape=lambda *_: (None,), **_OPTIONS)


@op(
    f"NonMaxSuppressionV4({_BOXES}, {_THRESHOLDS}; {_TYPES}, pad_to_max_output_size: bool = False)"
    " -> selected_indices: int32, valid_outputs: int32",
    shape=lambda boxes, scores, limit, *_, pad_to_max_output_size: [
        _selection_shape(limit, pad_to_max_output_size),
        (),
    ],
    **_OPTIONS,
)
def padded_suppression(
    boxes: Array, scores: Array, limit: Array, *thresholds: Array, pad_to_max_output_size: bool
) -> list[Array]:
    chosen = _select(boxes, scores, limit, *thresholds)
    return [_padded(chosen, limit) if pad_to_max_output_size else chosen, len(chosen)]


@op(
    f"NonMaxSuppressionV5({_BOXES}, iou_threshold: T, score_threshold: T, soft_nms_sigma: T; "
    "T: float16|float32 = float32, pad_to_max_output_size: bool = False)"
    " -> selected_indices: int32, selected_scores: T, valid_outputs: int32",
    shape=lambda boxes, scores, limit, *_, pad_to_max_output_size: [
        *[_selection_shape(limit, pad_to_max_output_size)] * 2,
        (),
    ],
    **_OPTIONS,
)
def soft_suppression(
    boxes: Array,
    scores: Array,
    limit: Array,
    threshold: Array,
    least_score: Array,
    sigma: Array,
    *,
    pad_to_max_output_size: bool,
) -> list[Array]:
    if _scalar(sigma, "soft_nms_sigma") < 0:
        raise ValueError(f"soft_nms_sigma must not be negative, but is {sigma}")
    if sigma > 0:
        _check_boxes(boxes, scores)
        overlaps = _intersections_over_unions(boxes)
        chosen, kept = _soften(
            overlaps, scores, _limit(limit), sigma, _scalar(least_score, "score_threshold")
        )
    else:
        chosen = _select(boxes, scores, limit, threshold, least_score)
        kept = scores[chosen]
    length = limit if pad_to_max_output_size else len(chosen)
    return [_padded(chosen, length), _padded(kept, length), len(chosen)]


@op(
    "NonMaxSuppressionWithOverlaps(overlaps: float32, scores: float32, max_output_size: int32, "
    "overlap_threshold: float32, score_threshold: float32) -> selected_indices: int32",
    shape=lambda *_: (None,),
    **_OPTIONS,
)
def suppression_with_overlaps(
    overlaps: Array, scores: Array, limit: Array, threshold: Array, least_score: Array
) -> Array:
    check_rank(scores.shape, 1, "scores")
    check_shape(overlaps.shape, scores.shape * 2, "overlaps")
    threshold = _scalar(threshold, "overlap_threshold")
    return _suppress(
        lambda first, second: overlaps[np.ix_(first, second)],
        _best_first(scores, least_score),
        _limit(limit),
        threshold,
    )


@op(
    "CombinedNonMaxSuppression(boxes: float32, scores: float32, max_output_size_per_class: int32, "
    "max_total_size: int32, iou_threshold: float32, score_threshold: float32; pad_per_class: bool = False, "
    "clip_boxes: bool = True) -> nmsed_boxes: float32, nmsed_scores: float32, nmsed_classes: float32, "
    "valid_detections: int32",
    **_OPTIONS,
)
def combined_suppression(
    boxes: Array,
    scores: Array,
    class_limit: Array,
    total_limit: Array,
    threshold: Array,
    least_score: Array,
    *,
    pad_per_class: bool,
    clip_boxes: bool,
) -> list[Array]:
    check_rank(scores.shape, 3, "scores")
    batch, _, classes = scores.shape
    if boxes.shape not in ((*scores.shape, 4), (*scores.shape[:2], 1, 4)):
        raise ValueError(
            "boxes must be [batch, boxes, 1 or classes, 4] for scores of [batch, boxes, classes]"
        )
    each, total = _limit(class_limit, "max_output_size_per_class"), _limit(total_limit, "max_total_size")
    if not (each and total):
        raise ValueError("max_output_size_per_class and max_total_size must be positive")
    total = min(total, each * classes) if pad_per_class else total
    boxes = np.broadcast_to(boxes, (*scores.shape, 4))
    found, counts = np.zeros((batch, total, 6), np.float32), np.zeros(batch, np.int32)
    for image in range(batch if classes else 0):
        chosen = [
            _select(boxes[image, :, kind], scores[image, :, kind], min(each, total), threshold, least_score)
            for kind in range(classes)
        ]
        places, kinds = np.concatenate(chosen), np.repeat(np.arange(classes), list(map(len, chosen)))
        best = np.argsort(-scores[image, places, kinds], kind="stable")[:total]
        at = (image, places[best], kinds[best])
        found[image, : len(best)], counts[image] = (
            np.column_stack([boxes[at], scores[at], kinds[best]]),
            len(best),
        )
    return [
        np.clip(found[..., :4], 0, 1) if clip_boxes else found[..., :4],
        found[..., 4],
        found[..., 5],
        counts,
    ]


@combined_suppression.shape
def _(
    boxes: Fact, scores: Fact, class_limit: Fact, total_limit: Fact, *_: Fact, pad_per_class: bool
) -> list[shapes.Shape]:
    batch, _count, classes = shapes.with_rank(scores.shape, 3)
    each, total = (
        None if limit.value is None else limit.value.item() for limit in (class_limit, total_limit)
    )
    if pad_per_class:
        total = None if each is None or total is None or classes is None else min(total, each * classes)
    return [(batch, total, 4), (batch, total), (batch, total), (batch,)]


#: Yellow, blue, red, lime, purple, olive, maroon, navy, aqua and fuchsia, in halves.
_COLOURS = "2202 0022 2002 0202 1012 1102 1002 0012 0222 2022"


def _draw(images: Array, boxes: Array, colours: Array = None) -> Array:
    check_rank(images.shape, 4, "The images")
    check_shape(boxes.shape, (len(images), *boxes.shape[1:2], 4), "boxes")
    _, height, width, depth = images.shape
    if depth not in (1, 3, 4):
        raise ValueError("The images must have 1, 3 or 4 channels")
    if colours is not None and (colours.ndim != 2 or (colours.size and colours.shape[1] < depth)):
        raise ValueError("colors must be a matrix with a column for each channel")
    if colours is None or not colours.size:
        colours = (
            np.array([list(map(int, colour)) for colour in _COLOURS.split()]) / 2
            if depth > 1
            else np.ones((1, 1))
        )
    result = np.array(images)
    for image, corners in zip(
        result, (boxes * np.array([height - 1, width - 1] * 2, np.float32)).astype(np.int64).tolist()
    ):
        for index, (top, left, bottom, right) in enumerate(corners):
            if max(top, 0) <= min(bottom, height - 1) and max(left, 0) <= min(right, width - 1):
                colour = colours[index % len(colours), :depth]
                image[[row for row in (top, bottom) if 0 <= row < height], max(left, 0) : right + 1] = colour
                image[
                    max(top, 0) : bottom + 1, [column for column in (left, right) if 0 <= column < width]
                ] = colour
    return result


for _head in (
    "DrawBoundingBoxes(images: T, boxes: float32",
    "DrawBoundingBoxesV2(images: T, boxes: float32, colors: float32",
):
    OpDef(
        _head + "; T: float16|float32 = float32) -> output: T",
        _draw,
        shape=lambda images, *_: shapes.with_rank(images.shape, 4),
        differentiable=False,
    )
