import numpy as np
import pytest

import tensorlet as tf


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int32", "uint8"])
@pytest.mark.parametrize("k", [2, 10, 100])
def test_top_k_of_long_rows_is_the_start_of_a_stable_sort(k, dtype):
    x = np.random.default_rng(0).uniform(0, 250, (4, 5003)).astype(dtype)
    if x.dtype.kind == "f":
        x[1, [7, 5002]], x[2, 5001] = np.nan, np.inf
    x[3, 100:104] = x[3].max()
    order = np.lexsort((-np.nan_to_num(x.astype("d")), ~np.isnan(x.astype("d"))), axis=1)[:, :k]
    for rows in (slice(None), slice(1, 2)):
        np.testing.assert_array_equal(tf.math.top_k(x[rows], k).indices, order[rows])
