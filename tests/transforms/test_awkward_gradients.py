"""Gradients at zeros and singular points, and where a shortcut is right only to first order."""

import numpy as np
import pytest
from oracle import Program, rand, table

import tensorlet


def gradient(tf, function, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.sin(function(tf, x))
    return tape.gradient(y, x)


def first(name, function, x):
    return Program(name, lambda tf: gradient(tf, function, tf.constant(x)))


def traced(name, function, x):
    def run(tf):
        spec = tf.TensorSpec([None] * x.ndim, x.dtype)
        return tf.function(lambda x: gradient(tf, function, x), [spec], autograph=False)(x)

    return Program(name, run)


def second(name, function, x):
    return first(name, lambda tf, x: gradient(tf, function, x), x)


def forward(name, function, x):
    def run(tf):
        primal = tf.constant(x)
        with tf.autodiff.ForwardAccumulator(primal, tf.cos(primal)) as accumulator:
            y = function(tf, primal)
        return accumulator.jvp(y)

    return Program(name, run)


def determinant(tf, x):
    return tf.linalg.det(x)


ROWS = np.float64([[0, 0], [3, 4]])
MATRICES = np.float64([[[1, 2], [2, 4]], [[1, 2], [3, 4]], [[0, 0], [0, 0]], [[0, 3], [0, 0]]])
test_cases = table(
    [
        first("norm", lambda tf, x: tf.norm(x, axis=1), ROWS),
        first("distances", lambda tf, x: tf.norm(x[:, None] - x, axis=-1), ROWS),
        first("euclidean norm", lambda tf, x: tf.math.reduce_euclidean_norm(x, 1), ROWS),
        first("xlogy", lambda tf, x: tf.math.xlogy(x, ROWS + 0.5), ROWS),
        first("xlog1py", lambda tf, x: tf.math.xlog1py(x, ROWS + 0.5), ROWS),
        first("sign", lambda tf, x: tf.sign(x), np.complex128([1 + 2j, 0, -3j])),
        first("determinant", determinant, MATRICES),
        first("determinant", determinant, MATRICES[0]),
        first("determinant", determinant, MATRICES * (1 + 0.5j) / 2),
        traced("determinant", determinant, MATRICES),
        traced("determinant", determinant, MATRICES[1]),
        second("determinant", determinant, rand(2, 3, 3, dtype="float64")),
        second("moments", lambda tf, x: tf.nn.moments(x, [0])[1], rand(4, 3, dtype="float64")),
        forward("logsumexp", lambda tf, x: tf.math.cumulative_logsumexp(x, 1), rand(2, 3, dtype="float64")),
    ]
)


def test_a_weighted_loss_has_its_true_slope_at_zero():
    def loss(tf, x):
        return tf.asin(tf.nn.weighted_cross_entropy_with_logits(1.0, x, 0.5))

    assert float(gradient(tensorlet, loss, tensorlet.constant(0.0))) == pytest.approx(-0.25)
