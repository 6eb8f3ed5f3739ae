import numpy as np
import pytest
from oracle import Op, assert_same, plain, rand, table

import tensorlet as tf

X, VOLUME = rand(2, 7, 8, 4), rand(2, 4, 5, 6, 2)
TIES = rand(1, 6, 6, 2, dtype="int32", low=0, high=2).astype("float32")
WINDOW = {"ksize": [1, 3, 2, 1], "strides": [1, 2, 2, 1], "padding": "SAME"}
WINDOW_3D = {"ksize": [1, 2, 3, 2, 1], "strides": [1, 1, 2, 3, 1], "padding": "SAME"}
POOLED = tf.raw_ops.MaxPool(input=X, **WINDOW).numpy()
ARGMAX = tf.raw_ops.MaxPoolWithArgmax(input=X, **WINDOW).argmax.numpy()
VECTORS = np.int32(WINDOW["ksize"]), np.int32(WINDOW["strides"])

CASES = [
    *(
        Op(name, X, ksize=[1, *size, 1], strides=[1, *step, 1], padding=padding)
        for name in ("MaxPool", "AvgPool")
        for size, step in (((2, 2), (2, 2)), ((3, 4), (1, 3)), ((7, 8), (1, 1)), ((1, 1), (3, 2)))
        for padding in ("SAME", "VALID")
    ),
    Op("MaxPool", TIES, **WINDOW),
    Op("MaxPool", X, **WINDOW | {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 2, 1, 0, 1, 0, 0]}),
    Op("MaxPool", X, ksize=[1, 1, 1, 2], strides=[1, 1, 1, 2], padding="VALID").no_gradient(),
    Op("MaxPool", X, ksize=[1, 1, 1, 3], strides=[1, 1, 1, 3], padding="VALID").fails(),
    Op("MaxPool", X[0], **WINDOW).fails(),
    Op("MaxPool", rand(0, 4, 4, 2), **WINDOW),
    *(Op("MaxPool", (X * 30).astype(dtype), **WINDOW) for dtype in ("int8", "int64", "float16", "float64")),
    Op("AvgPool", X.astype("float64"), **WINDOW),
    Op("AvgPool", X, **WINDOW | {"ksize": [1, 0, 2, 1]}).fails(),
    Op("AvgPoolGrad", np.int32(X.shape), POOLED, **WINDOW),
    Op("MaxPool3D", VOLUME, **WINDOW_3D),
    Op("AvgPool3D", VOLUME, **WINDOW_3D),
    Op("MaxPoolV2", X, *VECTORS, padding="SAME"),
    Op("MaxPoolGrad", X, POOLED, rand(*POOLED.shape), **WINDOW).no_gradient(),
    Op("MaxPoolGradV2", X, POOLED, rand(*POOLED.shape), *VECTORS, padding="SAME"),
    Op("MaxPoolGradGrad", X, POOLED, rand(*X.shape, seed=1), **WINDOW).no_gradient(),
    Op("MaxPoolWithArgmax", X, **WINDOW),
    Op("MaxPoolWithArgmax", TIES, **WINDOW),
    Op("MaxPoolWithArgmax", X, include_batch_in_index=True, **WINDOW),
    Op("MaxPoolGradWithArgmax", X, POOLED, ARGMAX, **WINDOW),
]
test_cases = table(CASES)


@pytest.mark.parametrize("pool", [tf.nn.max_pool, tf.nn.avg_pool])
def test_channels_first_is_a_transposed_channels_last(pool):
    x, results = tf.constant(X), []
    for order, data_format in (([0, 1, 2, 3], "NHWC"), ([0, 3, 1, 2], "NCHW")):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.transpose(
                pool(tf.transpose(x, order), [3, 2], [2, 3], "SAME", data_format), np.argsort(order)
            )
            loss = y * y
        results.append(plain([y, tape.gradient(loss, x)]))
    assert_same(*results)


def test_padding_never_takes_the_gradient():
    x = np.full((1, 2, 2, 1), -np.inf, "float32")
    attrs = {"ksize": [1, 3, 3, 1], "strides": [1, 1, 1, 1], "padding": "SAME"}
    grad = tf.raw_ops.MaxPoolGrad(orig_input=x, orig_output=x, grad=np.ones_like(x), **attrs)
    assert grad.numpy().ravel().tolist() == [4, 0, 0, 0]
