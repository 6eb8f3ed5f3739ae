"""Builds graphs with TensorFlow 1's own control flow and variables, and runs them in both libraries."""

import contextlib

import numpy as np
import tensorflow

import tensorlet

real, ours = tensorflow.compat.v1, tensorlet.compat.v1


@contextlib.contextmanager
def old_style_graph(graph=None):
    was_functional = real.control_flow_v2_enabled()
    real.disable_control_flow_v2()
    try:
        with (graph or real.Graph()).as_default() as graph, real.variable_scope("", use_resource=False):
            yield graph
    finally:
        if was_functional:
            real.enable_control_flow_v2()


def imported(graph):
    with ours.Graph().as_default() as copy:
        ours.import_graph_def(ours.GraphDef.FromString(graph.as_graph_def().SerializeToString()), name="")
    return copy


def outcome(action):
    """The result, or the name of the error's class."""
    try:
        return action()
    except Exception as error:
        return type(error).__name__


def assert_same(got, wanted):
    if isinstance(wanted, dict):
        assert list(got) == list(wanted)
        got, wanted = list(got.values()), list(wanted.values())
    if isinstance(wanted, list | tuple):
        assert (type(got).__name__, len(got)) == (type(wanted).__name__, len(wanted)), (got, wanted)
        for pair in zip(got, wanted):
            assert_same(*pair)
    elif isinstance(wanted, np.ndarray | np.generic):
        assert (type(got), got.dtype, got.shape) == (type(wanted), wanted.dtype, wanted.shape), got
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, rtol=2e-5, atol=1e-6)
        else:
            np.testing.assert_array_equal(got, wanted)
    else:
        assert got == wanted, (got, wanted)


def compare_program(program):
    """`program(v1, session)` builds and runs a graph of its own in each library."""
    results = []
    for v1 in (ours, real):
        with v1.Graph().as_default(), v1.Session() as session:
            results.append(program(v1, session))
    assert_same(*results)
