"""Each elementwise function, on ordinary and special values, against NumPy in double precision."""

import math

import numpy as np
import pytest
from compiling import check_compiled, labels

import tensorlet as tf
from tensorlet.compiler import target

SPECIAL = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    1e-30,
    -1e-30,
    87.0,
    -87.0,
    88.7,
    89.0,
    -200.0,
    3e38,
    -3e38,
    np.inf,
    -np.inf,
    np.nan,
]
POINTS = np.concatenate(
    [np.linspace(-12, 12, 20001), np.geomspace(1e-20, 1e20, 2001), np.linspace(-87, 88, 999), SPECIAL]
).astype(np.float32)
EXACT = {
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "tanh": np.tanh,
    "sin": np.sin,
    "cos": np.cos,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "erf": np.vectorize(math.erf),
    "erfc": np.vectorize(math.erfc),
}


@pytest.mark.parametrize("narrower", range(3))
@pytest.mark.parametrize("name", EXACT)
def test_polynomials_are_accurate_and_keep_special_values(name, narrower, use_target):
    use_target(narrower)
    [got] = check_compiled(getattr(tf.math, name), POINTS).run(POINTS)
    with np.errstate(all="ignore"):
        want = EXACT[name](POINTS.astype(np.float64)).astype(np.float32)
    # Far out, erfc is as sensitive as exp(-x * x) to the rounding of its argument.
    np.testing.assert_allclose(got, want, rtol=1e-5 if name == "erfc" else 5e-7, atol=3e-38)


@pytest.mark.parametrize("narrower", range(3))
@pytest.mark.parametrize("name", [name for name in EXACT if "erf" not in name])
def test_polynomials_in_double_precision(name, narrower, use_target):
    use_target(narrower)
    wide = [np.linspace(-708, 709.7, 999), np.geomspace(1e-300, 1e300, 999), np.arange(1, 999) * np.pi / 2]
    points = np.concatenate([POINTS / np.float64(1.0001), *wide, [-1, 709.8, -800]])
    [got] = check_compiled(getattr(tf.math, name), points).run(points)
    with np.errstate(all="ignore"):
        want = EXACT[name](points)
    np.testing.assert_allclose(got, want, rtol=1e-15, atol=3e-308)
    assert np.array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


@pytest.mark.parametrize("narrower", range(3))
def test_powers(narrower, use_target):
    use_target(narrower)
    x, y = (
        array.reshape(-1) for array in np.meshgrid(*[np.float32([*POINTS[::97], *SPECIAL, 2, -3, 0.5])] * 2)
    )
    with np.errstate(all="ignore"):
        want = np.power(x.astype(np.float64), y).astype(np.float32)
    np.testing.assert_allclose(check_compiled(tf.pow, x, y).run(x, y)[0], want, rtol=2e-7, atol=3e-38)


@pytest.mark.parametrize("narrower", range(2))
@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16], ids=["float16", "bfloat16"])
def test_every_half_widens_exactly_and_floats_round_to_the_nearest(dtype, narrower, use_target):
    use_target(narrower)
    if dtype is tf.float16 and not target.current().converts_float16:
        use_target(0)
    halves = np.arange(1 << 16, dtype=np.uint16).view(dtype.as_numpy_dtype)
    with np.errstate(all="ignore"):
        wide = halves.astype(np.float32)
        between = np.concatenate([wide[1:] / 2 + wide[:-1] / 2, POINTS])
        between = between[~(np.abs(between) < 2e-38)]
        want = between.astype(halves.dtype).astype(np.float32)
    got = check_compiled(lambda a, b: [tf.cast(a, tf.float32), tf.cast(b, dtype)], halves, between).run(
        halves, between
    )
    np.testing.assert_array_equal(got[0], wide)
    np.testing.assert_array_equal(got[1].astype(np.float32), want)


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16], ids=["float16", "bfloat16"])
def test_a_mixed_precision_network_rounds_after_each_op_with_no_pass_of_its_own(dtype, guard_pages):
    random = np.random.default_rng(0)
    x, w = (
        random.integers(-4, 5, (2, 6, 6, 8)).astype("f"),
        tf.Variable(random.integers(-9, 9, (1, 1, 8, 8)) / 7, dtype="float32"),
    )

    def network(x):
        y = tf.nn.relu(tf.nn.conv2d(tf.cast(x, dtype), tf.cast(w, dtype), 1, "SAME") * 0.3)
        y = tf.nn.max_pool(tf.transpose(y, [0, 2, 1, 3]), 2, 2, "SAME")
        return y, tf.argmax(y, -1), tf.where(y > 1, y, -y)[:, ::-1]

    assert [label.split()[0] for label in labels(check_compiled(network, x))][:3] == ["map", "product", "max"]


@pytest.mark.parametrize("narrower", range(3))
@pytest.mark.parametrize("sizes", [(1, 5, 3), (13, 700, 37), (130, 64, 131)], ids=str)
def test_products_in_double_precision(sizes, narrower, use_target, guard_pages):
    use_target(narrower)
    a, b = (np.random.default_rng(0).normal(size=shape) for shape in (sizes[:2], sizes[1:]))
    check_compiled(lambda x, y: [tf.tanh(x @ b), x @ y, tf.matmul(x, x, True)], a, b, tolerance=1e-13)


def test_top_k_in_a_loop_ranks_ties_and_nan_as_the_reference_does():
    x = np.float32([[1, 3, 3, np.nan, 2, np.nan], [-np.inf] * 5 + [0], [0, -0.0, 5, 4, 5, 1]])

    def ranked(x, turns):
        start = 0, tf.zeros([3, 4]), tf.zeros([3, 4], tf.int32)
        return tf.while_loop(lambda i, *_: i < turns, lambda i, *_: (i + 1, *tf.math.top_k(x, 4)), start)

    check_compiled(lambda x, turns: ranked(tf.ensure_shape(x, [3, 6]), turns), x, np.array(2, np.int32))


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64", "uint8", "uint32"])
def test_integers_wrap_and_never_trap(dtype):
    info = np.iinfo(dtype)
    edges = np.array(
        [info.min, info.min + 1, 0, 1, 2, 7, 31, 32, 64, info.max] + [-1, -7] * bool(info.min), dtype
    )
    x, y = (array.reshape(-1) for array in np.meshgrid(edges, edges[edges != 0]))
    shifts = tf.bitwise.left_shift, tf.bitwise.right_shift
    check_compiled(
        lambda x, y: [x + y, x * y, x - y, x // y, x % y, *(shift(x, y) for shift in shifts)], x, y
    )


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "int64", "uint8", "bool"])
def test_casts_of_floats_that_do_not_fit(dtype):
    check_compiled(
        lambda x: tf.cast(x, dtype), np.tile(np.float32([*SPECIAL, 2**31, -(2**31), 300.7, -0.9]), 4)
    )


def test_nan_passes_through_extremes():
    x = np.float32([[1, np.nan, 3] * 7, [4, 5, -np.inf] * 7])
    check_compiled(
        lambda x: [tf.nn.relu(x), tf.maximum(x[::-1], x), tf.reduce_max(x, 1), tf.reduce_min(x, 0)], x
    )
