import numpy as np
import pytest

import tensorlet as tf


@pytest.mark.parametrize("width", [1, 5, 64])
@pytest.mark.parametrize("how", ["add", "sub"])
def test_rows_that_repeat_often_get_every_update(how, width):
    generator = np.random.default_rng(0)
    rows = np.minimum(generator.zipf(1.3, 5000), 99)
    start, updates = (generator.integers(-9, 9, (count, width)).astype(np.float32) for count in (100, 5000))
    variable = tf.Variable(start)
    before = variable.read_value()
    getattr(variable, f"scatter_{how}")(tf.IndexedSlices(tf.constant(updates), tf.constant(rows)))
    np.testing.assert_array_equal(before, start)
    (np.add if how == "add" else np.subtract).at(start, rows, updates)
    np.testing.assert_array_equal(variable, start)
