"""Reductions and scans."""

import itertools

import numpy as np
import pytest
from oracle import SPECIAL, Op, assert_same, plain, rand, table

import tensorlet as tf

X = rand(2, 3, 4)
INTEGERS = rand(3, 4, dtype="int32", low=-9, high=9)
TIES = np.array([[1, 3, 3], [0, 0, 3]], np.float32)
NONE = np.array([], np.int32)
NUMERIC = ["Sum", "Mean", "Prod", "Max", "Min", "EuclideanNorm"]
SCANS = ["Cumsum", "Cumprod", "CumulativeLogsumexp"]
FLAGS = [{"exclusive": a, "reverse": b} for a, b in itertools.product([False, True], repeat=2)]

test_reductions = table(
    [
        *(Op(name, X, axes) for name in NUMERIC for axes in (0, -1, [2, 0], [0, 1, 2], NONE)),
        *(Op(name, X, np.array([1]), keep_dims=True) for name in NUMERIC),
        *(Op(name, x, 1) for name in NUMERIC for x in (INTEGERS, TIES, X.astype(np.float16))),
        *(
            Op(name, rand(0, 3, dtype=d), a).no_gradient()
            for name in NUMERIC
            for d in ("float32", "int32")
            for a in (0, 1)
        ),
        *(Op(name, SPECIAL.reshape(4, 3), 1).no_gradient() for name in NUMERIC),
        *(Op(name, rand(2, 3, dtype="complex64"), 1) for name in ("Sum", "Mean", "Prod", "EuclideanNorm")),
        *(
            Op(name, x, axis)
            for name in ("All", "Any")
            for x in (X > -1, rand(0, 2) > 0)
            for axis in (0, [0, 1])
        ),
        *(Op("Sum", X, axes).fails() for axes in (3, -4, [0, 0], [2, -1])),
        Op("Sum", 1.0, NONE),
        Op("Sum", 1.0, 0).fails(),
        Op("Sum", np.full(3, 100, np.int8), 0),
        Op("Mean", np.full(3, 200, np.uint8), 0),
        Op("Mean", [2**31 - 1] * 2, 0),
        Op("Mean", rand(0, 3), 1),
    ]
)

test_positions = table(
    [
        case
        for name in ("ArgMax", "ArgMin")
        for case in (
            *(Op(name, x, axis) for x in (X, TIES, INTEGERS, X > 0) for axis in (0, -1)),
            Op(name, np.array([[np.nan, 1, 3], [2, np.nan, 1], [np.nan] * 3], np.float32), 1),
            Op(name, X, np.array(1), output_type=tf.int32),
            Op(name, rand(0, 3), 1),
            Op(name, rand(0, 3), 0).fails(),
            Op(name, X, 3).fails(),
            Op(name, X, [0]).fails(),
        )
    ]
)

test_scans = table(
    [
        *(Op(name, X, axis, **flags) for name in SCANS for flags, axis in zip(FLAGS, (0, 1, -1, 1))),
        *(Op(name, rand(0, 2), 0, exclusive=True) for name in SCANS),
        *(Op(name, INTEGERS.astype(np.int8) * 9, 1) for name in SCANS[:2]),
        Op("CumulativeLogsumexp", np.array([-np.inf, -np.inf, 1000, 1001, -5], np.float32), 0).no_gradient(),
        Op("Cumsum", rand(3, dtype="complex64"), 0),
        Op("Cumsum", X, 3).fails(),
        Op("Cumsum", rand(2, 300, 3), 1, exclusive=True, reverse=True),
        Op("Cumsum", rand(3, 33, dtype="int8", low=-99, high=99), -1),
        Op("Cumsum", np.tile(SPECIAL, 3), 0),
        Op("Cumsum", rand(0, 20), 1),
        Op("Cumsum", rand(2, 0), 1),
        Op("Cumsum", X, [0]).fails(),
        *(Op("LinSpace", 1.0, -0.3, count) for count in (1, 2, 7)),
        Op("LinSpace", 0.0, 1.0, 0).fails(),
    ]
)


@pytest.mark.parametrize("name", ["Sum", "Mean"])
def test_long_sums_over_outer_axes_stay_accurate(name):
    x = np.full((300_000, 2), 0.1, np.float32)
    found = getattr(tf.raw_ops, name)(input=x, axis=0)
    np.testing.assert_allclose(found.numpy(), 30_000 if name == "Sum" else 0.1, rtol=2e-6)


def gradient_of(function):
    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
            total = tf.reduce_sum(y * tf.reshape(tf.range(1, tf.size(y) + 1, dtype=y.dtype), tf.shape(y)))
        return tape.gradient(total, x)

    return gradient


@pytest.mark.parametrize("values", [[2.0, 0, 3, 5], [0.0, 4, 0, 5], [0.0, 0, 2, 0]])
@pytest.mark.parametrize(
    "function", [tf.reduce_prod, *(lambda x, flags=flags: tf.math.cumprod(x, **flags) for flags in FLAGS)]
)
def test_products_have_two_right_derivatives_at_zeros(function, values):
    """They are linear in each element, so a finite difference is exact."""
    x = tf.constant(values, tf.float64)
    for _ in range(2):
        weights = np.arange(1, tf.size(function(x)) + 1)
        wanted = [np.sum(weights * (function(x + step) - function(x)).numpy()) for step in np.eye(4)]
        function = gradient_of(function)
        np.testing.assert_allclose(function(x).numpy(), wanted, atol=1e-9)


@pytest.mark.parametrize("shape", [[None, 3, None], None])
@pytest.mark.parametrize("name", NUMERIC)
def test_gradients_with_shapes_and_axes_known_only_at_run_time(name, shape):
    def gradient(x, axes):
        return gradient_of(lambda x: getattr(tf.raw_ops, name)(input=x, axis=axes))(x)

    wanted = plain(gradient(tf.constant(X), [-1, 0]))
    spec = tf.TensorSpec(shape)
    assert_same(plain(tf.function(lambda x: gradient(x, [-1, 0]), input_signature=[spec])(X)), wanted)
    traced = tf.function(gradient, input_signature=[spec, tf.TensorSpec([None], tf.int32)])
    assert_same(plain(traced(X, [-1, 0])), wanted)
