import itertools

import numpy as np
import pytest
import tensorflow
from oracle import Op, assert_same, plain, rand, table

import tensorlet
from tensorlet.core.registry import raw
from tensorlet.ops.nn import sliding

X, W, VOLUME = rand(2, 7, 8, 4), rand(3, 2, 4, 6), rand(2, 4, 5, 6, 2)
ONES = [1, 1, 1, 1]
UNEVEN = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 2, 0, 1, 3, 0, 0]}
SIZES = np.array(X.shape, np.int32)
MARGINS = np.int32([[0, 0], [1, 2], [2, 0], [0, 0]])

CASES = [
    *(
        Op(name, X, W, strides=[1, step, step, 1], **padding)
        for name in ("Conv2D", "DepthwiseConv2dNative")
        for step in (1, 2, 3)
        for padding in ({"padding": "SAME"}, {"padding": "VALID"}, UNEVEN)
    ),
    Op("Conv2D", X, W, strides=[1, 1, 3, 1], padding="SAME"),
    Op("Conv2D", X, W, strides=ONES, padding="SAME", dilations=[1, 2, 3, 1]),
    Op("Conv2D", X, W, strides=[1, 2, 1, 1], padding="VALID", dilations=[1, 2, 3, 1]).no_gradient(),
    Op("Conv2D", X, rand(3, 3, 2, 6), strides=[1, 2, 1, 1], padding="SAME").no_gradient(),
    Op("Conv2D", X, rand(3, 3, 1, 8), strides=ONES, padding="SAME").no_gradient(),
    Op("Conv2D", X, rand(1, 1, 4, 3), strides=[1, 2, 2, 1], padding="SAME"),
    Op("Conv2D", rand(1, 2, 2, 1), rand(5, 5, 1, 1), strides=ONES, padding="SAME"),
    *(
        Op("Conv2D", X.astype(dtype), W.astype(dtype), strides=ONES, padding="SAME")
        for dtype in ("float64", "int32")
    ),
    Op("Conv2D", X.astype("float16"), W.astype("float16"), strides=ONES, padding="SAME").within(1e-2),
    Op("Conv2D", X, rand(3, 3, 3, 2), strides=ONES, padding="SAME").fails(),
    Op("Conv2D", X, rand(3, 3, 2, 3), strides=ONES, padding="SAME").fails(),
    Op("Conv2D", X[0], W, strides=ONES, padding="SAME").fails(),
    Op("Conv2D", X, W, strides=[1, 1], padding="SAME").fails(),
    Op("Conv2D", X, W, strides=[1, 0, 1, 1], padding="SAME").fails(),
    Op("Conv2D", X, rand(12, 3, 4, 1), strides=ONES, padding="VALID").fails(),
    Op("DepthwiseConv2dNative", X, rand(3, 3, 4, 1), strides=[1, 2, 2, 1], padding="SAME"),
    Op("Conv2DBackpropInput", SIZES, W, rand(2, 4, 4, 6), strides=[1, 2, 2, 1], padding="SAME"),
    Op("Conv2DBackpropInput", SIZES[1:3], W, rand(2, 4, 4, 6), strides=[1, 2, 2, 1], padding="SAME"),
    Op("Conv2DBackpropFilter", X, np.int32(W.shape), rand(2, 5, 7, 6), strides=ONES, padding="VALID"),
    Op("DepthwiseConv2dNativeBackpropInput", SIZES, W, rand(2, 7, 8, 24), strides=ONES, padding="SAME"),
    Op(
        "DepthwiseConv2dNativeBackpropFilter",
        X,
        np.int32(W.shape),
        rand(2, 7, 8, 24),
        strides=ONES,
        padding="SAME",
    ),
    Op("Conv3D", VOLUME, rand(2, 3, 2, 2, 3), strides=[1, 2, 1, 3, 1], padding="SAME"),
    Op("Conv3D", VOLUME, rand(2, 3, 2, 2, 3), strides=[1] * 5, padding="VALID"),
    Op("Conv", X, W, strides=[1, 2, 1, 1], padding="SAME"),
    Op("Conv", rand(2, 3, 7, 8, 4), W, strides=ONES, padding="VALID", batch_dims=2),
    Op("FusedPadConv2D", X[:1], MARGINS, W, mode="REFLECT", strides=ONES, padding="VALID"),
    Op(
        "FusedResizeAndPadConv2D",
        X[:1],
        np.int32([9, 5]),
        MARGINS,
        W,
        mode="SYMMETRIC",
        strides=ONES,
        padding="SAME",
    ),
    *(
        Op(
            "ExtractImagePatches",
            X,
            ksizes=[1, 3, 2, 1],
            strides=[1, 2, 1, 1],
            rates=[1, 1, rate, 1],
            padding=padding,
        )
        for rate, padding in ((1, "SAME"), (3, "SAME"), (2, "VALID"))
    ),
    Op("ExtractVolumePatches", VOLUME, ksizes=[1, 2, 3, 2, 1], strides=[1, 2, 1, 3, 1], padding="SAME"),
    Op("Dilation2D", X, W[..., 0], strides=[1, 2, 1, 1], rates=[1, 1, 2, 1], padding="SAME"),
    Op("Dilation2D", X.round(), W[..., 0].round(), strides=ONES, rates=ONES, padding="VALID"),
]
test_cases = table(CASES)


@pytest.mark.parametrize(
    ("name", "x", "w", "attrs"),
    [
        ("Conv2D", X, W, {"strides": [1, 2, 3, 1], **UNEVEN}),
        ("DepthwiseConv2dNative", X, W, {"strides": [1, 2, 2, 1], "padding": "SAME"}),
        ("Conv3D", VOLUME, rand(2, 3, 2, 2, 3), {"strides": [1, 2, 1, 3, 1], "padding": "SAME"}),
    ],
)
def test_channels_first_is_a_transposed_channels_last(name, x, w, attrs):
    order = [0, x.ndim - 1, *range(1, x.ndim - 1)]
    moved = {
        k: v if k == "padding" else np.reshape(v, (x.ndim, -1))[order].ravel().tolist()
        for k, v in attrs.items()
    }
    data_format = "NCHW" if x.ndim == 4 else "NCDHW"
    got = getattr(tensorlet.raw_ops, name)(
        input=x.transpose(order), filter=w, data_format=data_format, **moved
    )
    want = getattr(tensorflow.raw_ops, name)(input=x, filter=w, **attrs)
    assert_same(plain(got), plain(want.numpy().transpose(order)))


def test_an_empty_batch_keeps_its_other_sizes():
    assert tensorlet.nn.conv2d(X[:0], W, 2, "SAME").shape == (0, 4, 4, 6)


def test_shapes_that_do_not_fit_are_refused():
    with pytest.raises(tensorlet.errors.InvalidArgumentError, match="4 and 2"):
        tensorlet.nn.depthwise_conv2d(X, rand(3, 3, 2, 1), ONES, "SAME")
    with pytest.raises(tensorlet.errors.InvalidArgumentError, match="out_backprop must have shape"):
        tensorlet.nn.conv2d_transpose(rand(2, 4, 5, 6), W, SIZES, 2)


def test_ops_that_take_a_tensor_for_its_shape():
    w, grad, attrs = rand(2, 2, 2, 2, 3), rand(2, 3, 4, 5, 3), {"strides": [1] * 5, "padding": "VALID"}
    got = [op(VOLUME, w, grad, **attrs) for op in (raw.Conv3DBackpropInput, raw.Conv3DBackpropFilter)]
    want = [
        raw.Conv3DBackpropInputV2(VOLUME.shape, w, grad, **attrs),
        raw.Conv3DBackpropFilterV2(VOLUME, w.shape, grad, **attrs),
    ]
    assert_same(plain(got), plain(want))


def test_fused_ops_are_their_parts():
    nn, bias, attrs = tensorlet.nn, rand(6), {"strides": ONES, "padding": "SAME"}
    statistics = [rand(6, low=1, seed=seed) for seed in range(4)]
    scale, offset, mean, variance = statistics
    y = nn.conv2d(X, W, **attrs)
    got = [
        raw._FusedConv2D(X, W, [bias], [], num_args=1, fused_ops=["BiasAdd", "Relu6"], **attrs),
        raw._FusedConv2D(
            X, W, statistics, [], num_args=4, fused_ops=["FusedBatchNorm", "LeakyRelu"], **attrs
        ),
        raw._FusedMatMul(X[0, 0], W[0, 0], [bias], fused_ops=["BiasAdd", "Tanh"]),
        raw.FusedPadConv2D(X, MARGINS, W, mode="REFLECT", **attrs),
    ]
    want = [
        nn.relu6(y + bias),
        nn.leaky_relu((y - mean) * scale / np.sqrt(variance + 1e-4) + offset),
        np.tanh(X[0, 0] @ W[0, 0] + bias),
        nn.conv2d(np.pad(X, MARGINS, "reflect"), W, **attrs),
    ]
    assert_same(plain(got), plain(want))


def naive_conv(x, w, strides, padding, dilations, groups):
    x = np.pad(x, [(0, 0), *padding, (0, 0)])
    spans = [(size - 1) * rate + 1 for size, rate in zip(w.shape, dilations)]
    counts = [(extent - span) // step + 1 for extent, span, step in zip(x.shape[1:], spans, strides)]
    result, (depth, width) = np.zeros((len(x), *counts, w.shape[-1])), w.shape[-2:]
    for at, out in itertools.product(np.ndindex(*counts), range(width)):
        window = [
            slice(i * step, i * step + span, rate)
            for i, step, span, rate in zip(at, strides, spans, dilations)
        ]
        first = out // (width // groups) * depth
        product = x[(slice(None), *window, slice(first, first + depth))] * w[..., out]
        result[(slice(None), *at, out)] = product.reshape(len(x), -1).sum(1)
    return result


@pytest.mark.parametrize("seed", range(60))
def test_primitives_are_a_convolution_and_its_transposes(seed, monkeypatch):
    random = np.random.default_rng(seed)
    if seed % 2:
        monkeypatch.setattr(sliding, "_SCRATCH", 16)
        monkeypatch.setattr(sliding, "_LEAST_ROWS", seed % 7 + 1)
    rank, groups, depth, width = random.integers(1, 4, 4).tolist()
    kernel, strides, dilations = (
        tuple(row) for row in random.integers(1, [[4], [4], [3]], (3, rank)).tolist()
    )
    geometry = strides, tuple(map(tuple, random.integers(0, 3, (rank, 2)).tolist())), dilations, groups
    x = random.normal(size=(3, *random.integers(5, 7, rank), groups * depth))
    w = random.normal(size=(*kernel, depth, groups * width))
    y = sliding.conv(x, w, *geometry)
    np.testing.assert_allclose(y, naive_conv(x, w, *geometry), atol=1e-10)
    grad = random.normal(size=y.shape)
    assert np.vdot(sliding.conv_input_gradient(grad, w, x.shape, *geometry), x) == pytest.approx(
        np.vdot(grad, y)
    )
    assert np.vdot(sliding.conv_filter_gradient(x, grad, w.shape, *geometry), w) == pytest.approx(
        np.vdot(grad, y)
    )
