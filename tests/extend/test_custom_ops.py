import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from compiling import labels, plan_for
from numpy.testing import assert_allclose, assert_array_equal

import tensorlet as tf
from tensorlet import extend
from tensorlet.core import registry

v1 = tf.compat.v1
SIGNATURE = "ScaleAndSign(x: T; factor: float = 1.0, T: floats) -> scaled: T, negative: bool"
X = np.array([[-1, 2, 3]], np.float32)


def forget():
    registry.defined.pop("ScaleAndSign", None)


@pytest.fixture(autouse=True)
def undefined():
    yield
    forget()


def define(signature=SIGNATURE):
    @extend.define_op(signature)
    def op(x, *, factor):
        return x * factor, x < 0

    op.shape(lambda x: (x.shape, x.shape))
    op.gradient("x")(lambda grad, factor: grad[0] * factor)
    return op


@pytest.fixture
def saved(tmp_path):
    """A model whose op is unknown again. It reads the op's second output first."""
    op, module = define(), tf.Module()
    module.weight = tf.Variable(2.0)

    @tf.function(input_signature=[tf.TensorSpec([None, 3], name="x")])
    def call(x):
        scaled, negative = op(x * module.weight, factor=5.0)
        return {"y": tf.cast(negative, tf.float32) + scaled}

    module.call = call
    tf.saved_model.save(module, str(tmp_path / "model"), signatures=call)
    forget()
    return str(tmp_path / "model")


@pytest.mark.parametrize("when", ["before loading", "after loading", "after failing"])
def test_a_definition_makes_a_saved_model_run(saved, when, tmp_path):
    if when == "before loading":
        define()
    model = tf.saved_model.load(saved)
    if when == "after failing":
        for call in (model.call, model.signatures["serving_default"]):
            with pytest.raises(tf.errors.NotFoundError, match="ScaleAndSign"):
                call(x=tf.constant(X))
    if when != "before loading":
        define()
    with tf.GradientTape() as tape:
        y = model.call(X)["y"]
    assert_array_equal(y, [[-9, 20, 30]])
    assert tape.gradient(y, model.weight) == 20
    assert_array_equal(model.signatures["serving_default"](x=tf.constant(X))["y"], y)
    tf.saved_model.save(model, str(tmp_path / "again"))
    assert_array_equal(tf.saved_model.load(str(tmp_path / "again")).call(X)["y"], y)


def test_a_definition_makes_an_imported_graph_run():
    with tf.Graph().as_default() as graph:
        define()(v1.placeholder(tf.float32, [1, 3], "x"), factor=4.0, name="custom")
    graph_def = graph.as_graph_def()
    forget()
    with tf.Graph().as_default(), v1.Session() as session:
        tf.import_graph_def(graph_def, name="")
        with pytest.raises(tf.errors.NotFoundError, match="ScaleAndSign"):
            session.run("custom:0", {"x:0": X})
        define()
        assert_array_equal(session.run(["custom:0", "custom:1"], {"x:0": X}), [4 * X, X < 0])


@pytest.mark.parametrize(
    "old, new, named",
    [("scaled:", "y:", "scaled"), ("bool", "int32", "int32"), ("factor: float", "factor: int", "factor")],
)
def test_a_definition_that_does_not_fit_can_be_corrected(saved, old, new, named):
    model = tf.saved_model.load(saved)
    with pytest.raises(tf.errors.NotFoundError):
        model.call(X)
    with pytest.raises(tf.errors.InvalidArgumentError, match=named):
        define(SIGNATURE.replace(old, new).replace("int = 1.0", "int = 1"))
    define()
    assert_array_equal(model.call(X)["y"], [[-9, 20, 30]])


def test_a_portable_kernel_is_compiled():
    @extend.define_op("ScaleAndSign(x: float32) -> y: float32")
    def op(xp, x):
        return xp.where(x < 0, -x, x * 3)

    x = np.random.default_rng(0).normal(size=1 << 15).astype(np.float32)
    plan = plan_for(op, x)
    assert_allclose(plan.run(x)[0], np.where(x < 0, -x, x * 3))
    assert labels(plan) and not plan.reasons
    assert_allclose(tf.raw_ops.ScaleAndSign(x=x), op(x))


def test_bad_definitions():
    for signature in (
        "",
        "lower(x: T)",
        "ScaleAndSign(x)",
        "ScaleAndSign(x: T; factor: real)",
        "ScaleAndSign(x: T)",
    ):
        with pytest.raises(tf.errors.InvalidArgumentError):
            define(signature)
    define()
    for signature in (SIGNATURE, SIGNATURE.replace("ScaleAndSign", "Zeta")):
        with pytest.raises(tf.errors.AlreadyExistsError):
            define(signature)


def test_plugins_arrive_through_entry_points(saved, tmp_path):
    (tmp_path / "extras-1.dist-info").mkdir()
    (tmp_path / "extras-1.dist-info" / "METADATA").write_text("Name: extras\nVersion: 1\n")
    entries = "[tensorlet.plugins]\nbroken = extras:absent\nextras = extras:register\n"
    (tmp_path / "extras-1.dist-info" / "entry_points.txt").write_text(entries)
    plugin = f"""
        import io, os
        from tensorlet import extend

        class Echo(extend.FileSystem):
            def open(self, path, mode):
                return io.BytesIO(path.encode())

        def register():
            extend.register_filesystem("echo", Echo())
            extend.define_op({SIGNATURE!r})(lambda xp, x, *, factor: (x * factor * int(os.environ["GAIN"]), x < 0))
    """
    (tmp_path / "extras.py").write_text(textwrap.dedent(plugin))

    def run(expression, **environment):
        program = "import sys, tensorlet as tf; -tf.ones(2); assert 'extras' not in sys.modules\n"
        program += f"print({expression})"
        environment = os.environ | {"PYTHONPATH": str(tmp_path)} | environment
        return subprocess.run(
            [sys.executable, "-c", program], env=environment, capture_output=True, text=True
        )

    # Large enough to be compiled: a plan kept on disk would hold the first kernel.
    call = f"tf.saved_model.load({saved!r}).signatures['serving_default'](x=tf.ones([20000, 3]))['y'][0, 0].numpy()"
    first, second = run(call, GAIN="1"), run(call, GAIN="2")
    assert (first.stdout, second.stdout) == ("10.0\n", "20.0\n"), first.stderr
    assert "'broken'" in first.stderr
    assert "ScaleAndSign" in run(call, TENSORLET_PLUGINS="0").stderr
    assert run("tf.io.gfile.GFile('echo://a/../b').read()").stdout == "echo://b\n"
