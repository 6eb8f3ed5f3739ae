"""Each elementwise function, on ordinary and special values, against NumPy in double precision."""

import math

import numpy as np
import pytest
from compiling import check_compiled

import tensorlet as tf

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
