import os

import numpy as np
import pytest
from compiling import changed_settings
from numpy.testing import assert_array_equal

import tensorlet as tf
from tensorlet.extend import register_graph_optimizer
from tensorlet.runtime import optimizer_options
from tensorlet.runtime.settings import settings

v1 = tf.compat.v1


def swapping(old, new):
    """A wrong optimizer, so that its work shows."""

    def swap(item):
        for node in item.graph_def.node:
            node.op = new if node.op == old else node.op
        return item.graph_def

    return swap


def test_it_applies_only_while_registered_and_only_to_its_device_type():
    function, x = tf.function(lambda x: x * 3.0), tf.constant(5.0)
    assert function(x) == 15
    with register_graph_optimizer("GPU", swapping("Mul", "Sub")):
        assert function(x) == 15
    with register_graph_optimizer("CPU", swapping("Mul", "Sub")):
        assert (function(x), x * 3.0) == (2, 15)
        with register_graph_optimizer("CPU", swapping("Sub", "AddV2")):
            assert function(x) == 8
    assert function(x) == 15


@pytest.mark.parametrize("compiled", [False, True])
def test_each_function_is_given_once_and_effects_keep_their_order(compiled):
    total, seen = tf.Variable(0.0), []
    triple = tf.function(lambda x: x * 3.0)

    @tf.function
    def function(x):
        total.assign(1.0)
        x = tf.while_loop(lambda i, x: i < 2, lambda i, x: (i + 1, triple(x)), (0, x))[1]
        before = total.read_value()
        total.assign_add(tf.cond(x > 0, lambda: x * 10.0, lambda: x))
        return before

    def optimize(item):
        seen.append(item.name)
        return swapping("Mul", "AddV2")(item).SerializeToString()

    with changed_settings(jit=compiled, always_compile=compiled), register_graph_optimizer("CPU", optimize):
        assert (function(tf.constant(1.0)), total.numpy()) == (1, 1 + 1 + 3 + 3 + 10)
    assert len(seen) == len(set(seen)) == 6


def test_a_loaded_model_bypasses_the_plans_on_disk(tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORLET_CACHE_DIR", str(tmp_path / "cache"))
    module = tf.Module()
    module.weights = tf.Variable(tf.ones([8, 8]))
    serve = tf.function(lambda x: x @ module.weights * 3.0, input_signature=[tf.TensorSpec([8, 8])])
    tf.saved_model.save(module, str(tmp_path / "model"), signatures=serve)

    def answer():
        return tf.saved_model.load(str(tmp_path / "model")).signatures["serving_default"](tf.ones([8, 8]))[
            "output_0"
        ]

    assert answer()[0, 0] == 24
    assert any(name.endswith(".plan") for _, _, names in os.walk(tmp_path / "cache") for name in names)
    with register_graph_optimizer("CPU", swapping("Mul", "Sub")):
        assert answer()[0, 0] == 5
    assert answer()[0, 0] == 24


def test_what_it_sees_of_a_session():
    items = []
    with tf.Graph().as_default(), v1.Session() as session, register_graph_optimizer("CPU", items.append):
        x = v1.placeholder(tf.float32, [None, 3], "x")
        weights = v1.get_variable("weights", initializer=tf.ones([3, 2]))
        y = tf.identity(tf.matmul(x, weights, name="product"), "y")
        session.run(weights.initializer)
        assert_array_equal(session.run([y, y], {x: np.ones((1, 3))}), [[[3, 3]]] * 2)
    initializing, item = items
    assert weights.initializer.name in initializing.nodes_to_preserve
    assert item.fetch_nodes == ["y"] and item.feed_nodes[0] == "x"
    assert {"x", "y"} <= item.nodes_to_preserve and "product" not in item.nodes_to_preserve
    assert [fact.shape for fact in item.input_properties("product")] == [(None, 3), (3, 2)]
    assert [(fact.dtype, fact.shape) for fact in item.output_properties("product")] == [
        (tf.float32, (None, 2))
    ]
    assert [argument.name for argument in item.op_signature("MatMul").inputs] == ["a", "b"]
    for look_up in (item.input_properties, item.op_signature, item.function_signature):
        with pytest.raises(tf.errors.NotFoundError):
            look_up("Absent")


def edit(change):
    def optimize(item):
        change(item.graph_def, next(node for node in item.graph_def.node if node.op == "Neg"))
        return item.graph_def

    return optimize


BROKEN = {
    "not a GraphDef": lambda item: 7,
    "the graph": lambda item: b"\xff\xff",
    "preserved": lambda item: v1.GraphDef(),
    "Unheard": swapping("Neg", "Unheard"),
    "inputs are needed": swapping("Neg", "Mul"),
    "unknown input": edit(lambda graph, node: node.input.append("^absent")),
    "cycle": edit(lambda graph, node: node.input.append("^" + node.name)),
    "unique": edit(lambda graph, node: graph.node.append(node)),
    "int32": edit(lambda graph, node: setattr(node.attr["T"], "type", 3)),
    "shape": swapping("Neg", "L2Loss"),
}


@pytest.mark.parametrize("reason", BROKEN)
def test_a_broken_graph_names_the_plugin(reason):
    function = tf.function(lambda x: -x)
    with (
        register_graph_optimizer("CPU", BROKEN[reason], name="vandal"),
        pytest.raises(tf.errors.InvalidArgumentError, match=f"'vandal' returned a broken graph.*{reason}"),
    ):
        function(tf.ones(2))
    assert_array_equal(function(tf.ones(2)), [-1, -1])


def test_a_plugin_that_raises_is_named_and_one_may_run_functions():
    function = tf.function(lambda x: -x)
    with (
        register_graph_optimizer("CPU", lambda item: 1 / 0, name="clumsy"),
        pytest.raises(tf.errors.UnknownError, match=r"'clumsy' failed.*ZeroDivisionError"),
    ):
        function(tf.ones(2))
    results = []
    with register_graph_optimizer("CPU", lambda item: results.append(tf.function(tf.square)(tf.constant(3)))):
        assert function(tf.constant(1)) == -1
    assert results == [9]


def test_a_renamed_node_gains_no_rights(tmp_path):
    (tmp_path / "private").write_text("private")
    module = tf.Module()
    module.read = tf.function(lambda: tf.io.read_file(str(tmp_path / "private")), input_signature=[])
    tf.saved_model.save(module, str(tmp_path / "model"))

    def rename(item):
        for node in item.graph_def.node:
            node.name = node.name.replace("ReadFile", "moved")
            node.input[:] = [name.replace("ReadFile", "moved") for name in node.input]
        return item.graph_def if not any("ReadFile" in name for name in item.nodes_to_preserve) else None

    for optimize in (rename, lambda item: item.graph_def):
        with register_graph_optimizer("CPU", optimize):
            assert module.read() == b"private"
            with pytest.raises(tf.errors.PermissionDeniedError):
                tf.saved_model.load(str(tmp_path / "model")).read()


def test_options(monkeypatch):
    monkeypatch.setattr(optimizer_options, "options", {})
    function = tf.function(lambda x: x * 3.0)
    with register_graph_optimizer("CPU", swapping("Mul", "Sub"), switch_off=["constant_folding"]):
        assert settings.switched_off == {"constant_folding"}
        for name, off in (("use_plugin_optimizers", False), ("disable_meta_optimizer", True)):
            tf.config.optimizer.set_experimental_options({name: off})
            assert function(tf.constant(5.0)) == 15
            tf.config.optimizer.set_experimental_options({name: not off})
            assert function(tf.constant(5.0)) == 2
    assert not settings.switched_off
    for arguments in (("", print), (None, print), ("CPU", None)):
        with pytest.raises(tf.errors.FailedPreconditionError):
            register_graph_optimizer(*arguments)
    with pytest.raises(ValueError, match="unheard"):
        register_graph_optimizer("CPU", print, switch_off=["unheard"])
