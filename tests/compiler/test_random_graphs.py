"""Seeded random graphs and shapes: compiled code against the reference kernels, between guard pages."""

import os
import random

import numpy as np
import pytest
from compiling import changed_settings, check_compiled

import tensorlet as tf

#: Set these to search further than the usual run does.
FIRST, ROUNDS = int(os.environ.get("FUZZ_FIRST", 0)), int(os.environ.get("FUZZ_ROUNDS", 1))
SIZES = (1, 1, 2, 3, 4, 5, 6, 7, 8, 12, 15, 16, 17, 24, 33)


def seeds(count):
    return pytest.mark.parametrize("seed", range(FIRST, FIRST + count * ROUNDS))


@pytest.fixture
def draw(seed, guard_pages, use_target):
    use_target(seed % 4)
    with changed_settings(threads=1 + seed % 3):
        yield Draw(seed)


class Draw(random.Random):
    def array(self, *shape):
        return np.random.default_rng(self.getrandbits(32)).uniform(-1, 1, shape).astype(np.float32)

    def weight(self, *shape):
        with tf.init_scope():
            return tf.constant(self.array(*shape)) if self.random() < 0.5 else tf.Variable(self.array(*shape))

    def axis(self, x):
        return self.randrange(len(x.shape))


def _reshape(draw, x, _):
    rest, shape = int(np.prod(x.shape)), []
    for _ in range(draw.randrange(3)):
        shape.append(draw.choice([n for n in range(1, max(rest, 1) + 1) if rest % n == 0]))
        rest //= shape[-1]
    return tf.reshape(x, [*shape, rest])


def _slice(draw, x, _):
    starts = [draw.randrange(max(size, 1)) for size in x.shape]
    return x[
        tuple(draw.choice([slice(None), slice(start, None, draw.choice([1, 2, -1, -3]))]) for start in starts)
    ]


def _binary(draw, x, others):
    partner = draw.choice([y for y in others if y.shape == x.shape])
    stretched = draw.weight(*[draw.choice([1, size]) for size in x.shape][draw.axis(x) :])
    y = draw.choice([partner, partner, stretched, 0.75, tf.reduce_mean(partner, draw.axis(x), keepdims=True)])
    return draw.choice([tf.add, tf.subtract, tf.multiply, tf.maximum, tf.minimum])(x, y)


def _reduce(draw, x, _):
    axes = draw.sample(range(len(x.shape)), draw.randint(1, len(x.shape)))
    y = draw.choice([tf.reduce_sum, tf.reduce_max, tf.reduce_min, tf.reduce_mean])(
        x, axes, draw.random() < 0.5
    )
    return y if len(y.shape) else y[None]


def _concat(draw, x, others):
    return tf.concat([draw.choice([y for y in others if y.shape == x.shape]), x], draw.axis(x))


def _gather(draw, x, _):
    axis = draw.axis(x)
    return tf.gather(x, [draw.randrange(x.shape[axis]) for _ in range(draw.choice(SIZES))], axis=axis)


def _segments(draw, x, _):
    return tf.math.unsorted_segment_sum(x, [draw.randrange(-1, 4) for _ in range(x.shape[0])], 4)


def _matmul(draw, x, _):
    x = x if len(x.shape) > 1 else x[None]
    if draw.random() < 0.4:
        return tf.tanh(tf.matmul(x, x, **{draw.choice(["transpose_a", "transpose_b"]): True}) * 0.1)
    return tf.tanh(tf.matmul(x, draw.weight(x.shape[-1], draw.choice([*SIZES, 70]))) * 0.1)


MOVES = [
    _reshape, _reshape, _slice, _binary, _binary, _binary, _reduce, _concat, _gather, _segments, _matmul, _matmul,
    lambda draw, x, _: draw.choice([tf.nn.relu, tf.tanh, tf.sigmoid, tf.abs, tf.nn.softmax, tf.nn.gelu, tf.sin])(x),
    lambda draw, x, _: tf.transpose(x, draw.sample(range(len(x.shape)), len(x.shape))),
    lambda draw, x, _: tf.transpose(x, draw.sample(range(len(x.shape)), len(x.shape))),
    lambda draw, x, _: tf.pad(x, [draw.choices(range(3), k=2) for _ in x.shape], "CONSTANT", x.shape[0] % 2),
    lambda draw, x, _: tf.tile(x, [draw.choice([1, 1, 2, 3]) for _ in x.shape]),
    lambda draw, x, _: tf.stack([x, -x], draw.axis(x)),
    lambda draw, x, _: tf.cast(tf.cast(x, tf.float64) * 2, tf.float32),
    lambda draw, x, _: tf.where(x > 0, x, x * 0.5),
]  # fmt: skip


@seeds(80)
def test_graphs(draw):
    data = draw.array(*(draw.choice(SIZES) for _ in range(draw.randint(1, 4))))

    def graph(x):
        values = [tf.ensure_shape(x, data.shape)]
        for _ in range(draw.randint(2, 12)):
            y = draw.choice(MOVES)(draw, draw.choice(values[-2:]), values)
            if y.shape.num_elements() < 60_000 and len(y.shape) < 6:
                values.append(y)
        return [values[-1], draw.choice(values)]

    check_compiled(graph, data, tolerance=1e-4)


def _with_gradients(layer, cotangent):
    def run(*inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            y = layer(*inputs)
        return y, tape.gradient(y, inputs, cotangent(y))

    return run


def _cotangent(y):
    return tf.sin(tf.reshape(tf.cast(tf.range(tf.size(y)), tf.float32), tf.shape(y)))


@seeds(50)
def test_convolutions(draw):
    rank, groups = draw.choice([1, 2, 2, 2, 2, 3]), draw.choice([1, 1, 1, 2, 5, 19])
    channels, filters = (draw.choice([1, 2, 3] if groups > 2 else [1, 3, 8, 17, 32, 40]) for _ in range(2))
    plain = draw.random() < 0.3
    window, strides, gaps = (
        [size if plain else draw.choice(sizes) for _ in range(rank)]
        for size, sizes in ((3, [1, 2, 3, 5]), (1, [1, 1, 2, 3]), (1, [1, 1, 2]))
    )
    gaps = gaps if max(strides) == 1 else [1] * rank
    sizes = [(taps - 1) * gap + draw.randint(1, 30 // rank) for taps, gap in zip(window, gaps)]
    x, w = (
        draw.array(draw.choice([0, 1, 1, 1, 2, 3]), *sizes, channels * groups),
        draw.array(*window, channels, filters * groups),
    )
    padding, bias = draw.choice(["SAME", "VALID"]), draw.array(filters * groups)

    def layer(x, w):
        return tf.nn.convolution(x, w, strides, padding, dilations=gaps)

    check_compiled(lambda x: tf.nn.relu((layer(x, w) + bias) * bias), x)
    check_compiled(_with_gradients(layer, _cotangent), x, w, tolerance=1e-4)


@seeds(25)
def test_pooling(draw):
    rank = draw.choice([1, 2, 2, 3])
    window, strides = ([draw.choice(sizes) for _ in range(rank)] for sizes in ([1, 2, 2, 3, 4], [1, 2, 2, 3]))
    x = draw.array(
        draw.choice([1, 2]), *(size + draw.randrange(40 // rank) for size in window), draw.choice(SIZES)
    )
    pool, padding = draw.choice([tf.nn.max_pool, tf.nn.avg_pool]), draw.choice(["SAME", "VALID"])
    # Ties are common after rounding, and only the first maximum gets the gradient.
    check_compiled(_with_gradients(lambda x: pool(x, window, strides, padding), _cotangent), np.round(x * 4))


@seeds(30)
def test_products(draw):
    rows, depth, columns = (draw.choice([0, 1, 2, 7, 13, 49, 64, 100, 130, 300]) for _ in range(3))
    depth = draw.choice([depth, depth, 4099])
    batch, flags = (
        draw.choice([(), (), (3,)]),
        {name: draw.random() < 0.3 for name in ("transpose_a", "transpose_b")},
    )
    a = draw.array(*batch, *(rows, depth)[:: 1 - 2 * flags["transpose_a"]])
    b = draw.array(*draw.choice([(), batch]), *(depth, columns)[:: 1 - 2 * flags["transpose_b"]])
    residual, finish = draw.array(*batch, rows, columns), draw.choice([tf.nn.relu, tf.nn.gelu])
    check_compiled(lambda a, b, residual: finish(tf.matmul(a, b, **flags) + residual), a, b, residual)
    check_compiled(lambda a: finish(tf.matmul(a, b, **flags)), a)


@seeds(8)
def test_long_reductions(draw):
    shape = draw.choice([(100_003,), (3, 70_001), (50_001, 3), (300, 300, 2), (9000, 20)])
    axis = draw.choice([None, int(np.argmax(shape))])
    check_compiled(lambda x: [tf.reduce_sum(x * x, axis), tf.argmax(x, axis or 0)], draw.array(*shape))
