import os
import subprocess
import sys

import numpy as np
import pytest
from compiling import changed_settings, plan_for
from limits import limited_graphs as graphs

import tensorlet as tf
from tensorlet.core import limits
from tensorlet.graph.listing import fold_constants


@pytest.mark.skipif(sys.platform != "linux", reason="needs a working RLIMIT_AS")
def test_each_refusal_is_clear_within_a_gibibyte():
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run([sys.executable, graphs.__file__], capture_output=True, text=True, env=environment)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("always_compile", [False, True])
@pytest.mark.parametrize(("kind", "depth"), [("PartitionedCall", 3000), ("If", 64), ("While", 64)])
def test_nesting_up_to_the_limit_runs(tmp_path, kind, depth, always_compile):
    with changed_settings(always_compile=always_compile):
        assert graphs.run(graphs.nested(kind, depth), tmp_path) == 0
    assert limits.deeper.depth == 0


def test_recursion_that_ends_runs(tmp_path):
    less = {"name": "less", "op": "Sub", "input": ["x", "step:output:0"], "attr": graphs.FLOAT}
    step = graphs.constant("step", 1, [1 / 32])
    del step["attr"]["value"]["tensor"]["tensor_shape"]
    stored = graphs.recursive("If")
    body = graphs.function("f", step, less, graphs.call("If", "f", source="less:z:0"))
    stored.library.function[0].CopyFrom(type(stored.library.function[0])(**body))
    assert graphs.run(stored, tmp_path) == 0


def test_shape_inference_does_not_build_endless_strings():
    with tf.Graph().as_default():
        texts = [tf.constant("ab")]
        for _ in range(22):
            texts.append(tf.strings.join([texts[-1], texts[-1]]))
        assert tf.get_static_value(texts[1]) == b"abab"
        assert tf.get_static_value(texts[-1]) is None


def test_folding_stops_at_its_budget(monkeypatch):
    def chain():
        values = tf.fill([1000], 0.0)
        for _ in range(20):
            values += 1
        return values

    monkeypatch.setattr(limits, "FOLDED_BYTES", 5 * 4000)
    plan = plan_for(chain)
    assert len(fold_constants(plan.listing).instructions) == 16
    np.testing.assert_array_equal(plan.reference()[0], np.full(1000, 20))
