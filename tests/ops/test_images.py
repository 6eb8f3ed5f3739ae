import numpy as np
from oracle import Op, rand, table

X, RGB, BYTES = rand(2, 7, 9, 2), rand(2, 4, 5, 3, low=0, high=1), rand(1, 12, 5, 3, dtype="uint8", high=255)
GRIDS = {}, {"align_corners": True}, {"half_pixel_centers": True}
KERNELS = ("lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic")
CROPS = np.float32([[0, 0, 1, 1], [0.1, 0.2, 0.7, 0.9], [0.8, 0.9, 0.1, 0.3], [-0.3, 0.5, 0.6, 1.4]])
OWNERS = np.int32([1, 0, 0, 1])
WARPS = np.float32([[0.9, 0.4, -7.3, -0.3, 1.7, 4.1, 0.01, 0], [3.1, 0, -19.2, 0.2, -4.3, 11.4, 0, 0.02]])
BOXES, SCORES = rand(400, 4, low=0, high=1), rand(400, low=-0.2, high=1)
GREYS = np.float32([[[0, 0, 0], [0.5, 0.5, 0.5], [1, 1, 0], [0, 1, 1], [1, 0, 1], [200, 10, 90]]])


def ints(*values):
    return np.int32(values)


def scalars(limit, *thresholds):
    return [np.array(limit, "int32"), *(np.array(value, "float32") for value in thresholds)]


CASES = [
    *(
        Op("Resize" + name, X, ints(*size), **grid)
        for name in ("Bilinear", "Bicubic", "NearestNeighbor")
        for grid in GRIDS
        for size in ((13, 4), (3, 20), (1, 1), (7, 9))
    ),
    *(Op("ResizeArea", X, ints(*size), **grid) for grid in GRIDS[:2] for size in ((13, 4), (1, 3))),
    *(Op("Resize" + name, BYTES, ints(5, 8)) for name in ("Bilinear", "Bicubic", "NearestNeighbor", "Area")),
    Op("ResizeBilinear", X.astype("float64"), ints(5, 8)).within(1e-5),
    Op("ResizeBilinear", X[:0], ints(5, 8)),
    *(Op("ResizeBilinear", X, size).fails() for size in (ints(0, 3), ints(-1, 3), ints(3))),
    Op("ResizeBilinear", X[0], ints(3, 3)).fails(),
    Op("ResizeBilinear", X, ints(3, 3), align_corners=True, half_pixel_centers=True).fails(),
    *(
        Op(
            "ScaleAndTranslate",
            X,
            ints(4, 15),
            np.float32([0.45, 1.5]),
            np.float32([0.3, -1]),
            kernel_type=kernel,
            antialias=antialias,
        )
        for kernel in KERNELS
        for antialias in (False, True)
    ),
    Op(
        "ScaleAndTranslate", X, ints(4, 4), np.float32([1, 1]), np.float32([0, 0]), kernel_type="other"
    ).fails(),
    *(
        Op("CropAndResize", X, CROPS, OWNERS, ints(*size), method=method, extrapolation_value=7)
        for method in ("bilinear", "nearest")
        for size in ((5, 6), (1, 3))
    ),
    Op("CropAndResize", X, CROPS, OWNERS, ints(50, 54), extrapolation_value=7).no_gradient(),
    Op("CropAndResize", np.tile(X, 40), CROPS, OWNERS, ints(9, 8), extrapolation_value=7).no_gradient(),
    # A box for each image: TensorFlow's threads race, and lose terms, when large crops share one.
    Op("CropAndResize", np.tile(X, 40), CROPS[:2], OWNERS[:2], ints(9, 8), extrapolation_value=7),
    Op("CropAndResize", np.tile(X, 40), CROPS[:0], OWNERS[:0], ints(4, 4)),
    Op("CropAndResize", BYTES, CROPS, OWNERS * 0, ints(4, 4)),
    Op("CropAndResize", X, CROPS[:0], OWNERS[:0], ints(4, 4)),
    Op("CropAndResize", X, CROPS, OWNERS - 1, ints(4, 4)).fails(),
    Op("CropAndResize", X, CROPS * np.nan, OWNERS, ints(4, 4)).fails(),
    *(
        Op(
            "ImageProjectiveTransformV3",
            X,
            WARPS,
            ints(8, 11),
            np.array(0.5, "float32"),
            interpolation=interpolation,
            fill_mode=mode,
        ).within(1e-4)
        for interpolation in ("NEAREST", "BILINEAR")
        for mode in ("CONSTANT", "REFLECT", "WRAP", "NEAREST")
    ),
    Op("ImageProjectiveTransformV2", BYTES, WARPS[:1], ints(8, 11), interpolation="BILINEAR"),
    *(
        Op(
            name,
            X,
            ints(3, 4),
            np.float32([[0.3, -0.8], [0.9, 1.2]]),
            centered=centered,
            normalized=normalized,
            uniform_noise=False,
            noise="zero",
        )
        for name in ("ExtractGlimpse", "ExtractGlimpseV2")
        for centered in (False, True)
        for normalized in (False, True)
    ),
    Op("RGBToHSV", RGB),
    Op("RGBToHSV", GREYS).no_gradient(),
    Op("AdjustHue", X, np.array(0.1, "float32")).fails(),
    Op("HSVToRGB", RGB),
    *(
        Op(name, images, np.array(amount, "float32"))
        for name in ("AdjustHue", "AdjustSaturation", "AdjustContrastv2")
        for images, amount in ((RGB, -0.3), (RGB, 1.7), (GREYS, 0.5))
    ),
    Op("NonMaxSuppression", BOXES, SCORES, *scalars(20), iou_threshold=0.3),
    Op("NonMaxSuppressionV2", BOXES, SCORES.round(1), *scalars(500, 0.2)),
    Op("NonMaxSuppressionV2", BOXES.round(1), SCORES, *scalars(500, 0)),
    Op("NonMaxSuppressionV2", BOXES[:0], SCORES[:0], *scalars(5, 0.5)),
    Op("NonMaxSuppressionV2", BOXES, SCORES, *scalars(5, 1.5)).fails(),
    Op("NonMaxSuppressionV2", BOXES, SCORES[1:], *scalars(5, 0.5)).fails(),
    Op("NonMaxSuppressionV3", BOXES, SCORES, *scalars(500, 0.6, 0.4)),
    Op("NonMaxSuppressionV4", BOXES, SCORES, *scalars(90, 0.1, 0.4), pad_to_max_output_size=True),
    *(
        Op(
            "NonMaxSuppressionV5",
            BOXES[:60],
            SCORES[:60],
            *scalars(50, 0.4, least, sigma),
            pad_to_max_output_size=True,
        )
        for least, sigma in ((0.1, 0), (0.1, 0.3), (-1, 0.5))
    ),
    Op("NonMaxSuppressionWithOverlaps", rand(200, 200, low=0, high=1), SCORES[:200], *scalars(99, 0.95, 0)),
    *(
        Op(
            "CombinedNonMaxSuppression",
            rand(2, 30, kinds, 4),
            rand(2, 30, 3),
            *scalars(4),
            *scalars(total, 0.3, 1),
            **attrs,
        )
        for kinds, total, attrs in (
            (1, 7, {}),
            (3, 20, {"clip_boxes": False}),
            (3, 20, {"pad_per_class": True}),
        )
    ),
    *(
        Op(
            "DrawBoundingBoxes",
            rand(1, 30, 30, depth),
            np.sort(rand(1, 12, 2, 2, low=-0.1, high=1.1), 2).reshape(1, 12, 4),
        )
        for depth in (1, 3, 4)
    ),
    Op("DrawBoundingBoxesV2", RGB, CROPS.reshape(2, 2, 4), rand(3, 4)),
]
test_cases = table(CASES)
