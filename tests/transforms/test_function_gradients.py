"""Gradients through calls, conditionals and loops: traced, loaded and in a graph."""

import numpy as np
import pytest
import tensorflow
from oracle import assert_same, plain, rand

import tensorlet
from tensorlet.graph.importing import import_graph_def

X, WEIGHTS, ROWS = (rand(*shape, dtype="float64", low=-1, high=1) for shape in [(4, 3), (3, 3), (5, 3)])
MODELS = []


def model(function):
    MODELS.append(function)
    return function


@model
def calls(tf, x, weights, rows):
    inner = tf.function(lambda a, b: (tf.tanh(a @ weights) * b, b, tf.shape(a)[0]))
    first, same, count = inner(x, x[0])
    return inner(first, same)[0] * tf.cast(count, x.dtype)


@model
def conditional(tf, x, weights, rows):
    def branch(x):
        return tf.cond(
            tf.reduce_sum(x) > 0, lambda: tf.sin(x @ weights), lambda: x * x * tf.gather(rows, [1])
        )

    return branch(x) * branch(-x)


@model
def switch(tf, x, weights, rows):
    branches = [lambda: x, lambda: tf.exp(x) @ weights, lambda: tf.ones_like(x)]
    return tf.add_n([tf.switch_case(tf.shape(x)[0] - shift, branches) ** 2 for shift in (2, 3, 4)])


@model
def loop(tf, x, weights, rows):
    def body(i, state, last, total):
        return i + 1, tf.tanh(state @ weights + tf.gather(rows, [i, 0])[0]), state, total + last * last

    return tf.while_loop(lambda i, *_: i < 3, body, [0, x, tf.ones_like(x), tf.zeros_like(x)])[3]


@model
def loop_that_never_runs(tf, x, weights, rows):
    return tf.while_loop(lambda y: tf.shape(y)[0] < 0, lambda y: [tf.sin(y @ weights)], [x * x])[0]


@model
def growing_loop(tf, x, weights, rows):
    def body(y):
        return [tf.concat([y, tf.sin(y[-2:] @ weights)], 0)]

    return tf.while_loop(lambda y: tf.shape(y)[0] < 7, body, [x], [tf.TensorShape([None, 3])])[0]


@model
def recurrent(tf, x, weights, rows):
    return tf.scan(lambda state, row: tf.tanh(tf.linalg.matvec(weights, state) + row), x, rows[0])


@model
def nested_control_flow(tf, x, weights, rows):
    def inner(j, y):
        return j + 1, tf.cond(j % 2 == 0, lambda: tf.sin(y @ weights), lambda: y * x)

    def outer(i, y):
        return i + 1, tf.while_loop(lambda j, _: j < i, inner, [0, y])[1] + y

    return tf.while_loop(lambda i, _: i < 3, outer, [0, x])[1]


@model
def custom(tf, x, weights, rows):
    @tf.custom_gradient
    def squash(x):
        y, only_for_the_gradient = tf.tanh(x @ weights), tf.cos(x)
        return y, lambda grad, variables: (grad * y * only_for_the_gradient, [tf.transpose(x) @ grad])

    return squash(x * x) ** 2


def slopes(tf, function, x, variables, order):
    """The gradients of a function, and of the sum of their sines, and so on."""
    if not order:
        return [function(x)]
    with tf.GradientTape() as tape:
        tape.watch(x)
        total = tf.add_n([tf.reduce_sum(tf.sin(y)) for y in slopes(tf, function, x, variables, order - 1)])
    return list(
        map(tf.convert_to_tensor, tape.gradient(total, [x, *variables], unconnected_gradients="zero"))
    )


def build(tf, function, shape=(None, 3)):
    root = tf.Module()
    root.state = [tf.Variable(WEIGHTS), tf.Variable(ROWS)]
    root.eager = lambda x: function(tf, x, *root.state)
    root.call = tf.function(root.eager, input_signature=[tf.TensorSpec(shape, tf.float64)], autograph=False)
    return root


def expected(function, order):
    root = build(tensorflow, function)
    return plain(slopes(tensorflow, root.eager, tensorflow.constant(X), root.state, order))


@pytest.mark.parametrize("function", MODELS)
@pytest.mark.parametrize("order", [1, 2])
def test_traced(function, order):
    tf, want = tensorlet, expected(function, order)
    root = build(tf, function)
    assert_same(plain(slopes(tf, root.call, tf.constant(X), root.state, order)), want)
    signature = [tf.TensorSpec([None, 3], tf.float64)]
    inside = tf.function(lambda x: slopes(tf, root.call, x, root.state, order), input_signature=signature)
    assert_same(plain(inside(X)), want)


@pytest.mark.parametrize("function", MODELS)
def test_symbolic(function):
    tf = tensorlet
    root = build(tf, function)

    def differentiate(x):
        results = [root.eager(x) + root.call(x) * 0]
        for _ in range(2):
            grads = tf.gradients(list(map(tf.sin, results)), [x, *root.state], unconnected_gradients="zero")
            results = list(map(tf.convert_to_tensor, grads))
        return results

    assert_same(plain(tf.function(differentiate, autograph=False)(X)), expected(function, 2))


@pytest.mark.parametrize(
    ("function", "writer", "reader"),
    [(function, writer, tensorlet) for function in MODELS for writer in (tensorflow, tensorlet)]
    # TensorFlow cannot differentiate nested loops that read variables, even from its own files.
    + [(function, tensorlet, tensorflow) for function in MODELS if function is not nested_control_flow],
)
def test_reloaded(function, writer, reader, tmp_path):
    writer.saved_model.save(build(writer, function), str(tmp_path))
    root = reader.saved_model.load(str(tmp_path))
    assert_same(plain(slopes(reader, root.call, reader.constant(X), root.state, 1)), expected(function, 1))


@pytest.mark.parametrize("function", [calls, conditional, loop, recurrent])
def test_forward_mode_and_finite_differences(function):
    tf, tangent = tensorlet, rand(4, 3, dtype="float64")
    call, x = build(tf, function).call, tf.constant(X)
    [theoretical], [numerical] = tf.test.compute_gradient(call, [x], 1e-6)
    np.testing.assert_allclose(theoretical, numerical, atol=1e-7)
    with tf.autodiff.ForwardAccumulator(x, tangent) as forward:
        y = call(x)
    np.testing.assert_allclose(forward.jvp(y).numpy().ravel(), theoretical @ tangent.ravel(), atol=1e-12)


def test_third_order_through_a_loop():
    tf = tensorlet
    power = tf.function(lambda x: tf.while_loop(lambda i, _: i < 4, lambda i, y: (i + 1, y * x), [0, x])[1])
    x = tf.Variable(2.0)
    with tf.GradientTape(persistent=True) as tape:
        first = tape.gradient(power(x), x)
        second = tape.gradient(first, x)
    assert [float(first), float(second), float(tape.gradient(second, x))] == [80, 160, 240]


def test_the_forward_pass_runs_once():
    tf = tensorlet
    count, x = tf.Variable(0), tf.Variable(np.ones(50, np.float32))

    def body(i, y):
        count.assign_add(1)
        return i + 1, y * tf.random.uniform([50])

    with tf.GradientTape() as tape:
        y = tf.function(lambda: tf.while_loop(lambda i, _: i < 2, body, [0, x * tf.random.normal([50])])[1])()
    x.assign(x * 7)
    np.testing.assert_allclose(tape.gradient(y, x), y, 1e-6)
    assert int(count) == 2


def test_a_loop_that_assigns_the_variable_it_reads():
    tf = tensorlet
    factor = tf.Variable(2.0)

    def body(i, y):
        y *= factor
        factor.assign_add(1.0)
        return i + 1, y

    with tf.GradientTape() as tape:
        y = tf.function(lambda: tf.while_loop(lambda i, _: i < 3, body, [0, 1.0])[1])()
    assert [float(y), float(tape.gradient(y, factor))] == [24, 12 + 8 + 6]


@pytest.mark.parametrize("function", [conditional, loop])
def test_sparse_gradients_stay_sparse(function):
    root = build(tensorlet, function)
    with tensorlet.GradientTape() as tape:
        y = root.call(X)
    assert isinstance(tape.gradient(y, root.state[1]), tensorlet.IndexedSlices)


def test_a_missing_gradient_matters_only_when_it_is_needed():
    tf = tensorlet
    x, y = tf.Variable(1.0), tf.Variable(2.0)
    with tf.GradientTape(persistent=True) as tape:
        z = tf.function(lambda: tf.raw_ops.PreventGradient(input=x, message="not today") * y)()
    assert float(tape.gradient(z, y)) == 1
    with pytest.raises(LookupError, match="not today"):
        tape.gradient(z, x)


def test_wrong_shapes_fail_as_they_do_without_a_tape():
    tf = tensorlet
    weights = tf.Variable(WEIGHTS)
    call = tf.function(lambda x: x @ weights, input_signature=[tf.TensorSpec([None, None], tf.float64)])
    with pytest.raises(tf.errors.InvalidArgumentError), tf.GradientTape():
        call(X.T)


def test_library_gradients():
    from tensorflow.python.framework.function import Defun

    tf, single = tensorlet, tensorflow.float32
    with tensorflow.Graph().as_default() as graph:
        x = tensorflow.compat.v1.placeholder(single, name="x")
        slope = Defun(single, single, func_name="slope")(lambda x, grad: 7 * x * grad)
        paired = Defun(single, grad_func=slope, func_name="paired")(lambda x: x * x)
        outputs = [paired(x), Defun(single, func_name="cube")(lambda x: x * x * x)(x)]
        outputs += [tensorflow.gradients(y, x)[0] for y in outputs]
    assert "SymbolicGradient" in {op.type for op in graph.get_operations()}
    graph_def = tf.compat.v1.GraphDef.FromString(graph.as_graph_def().SerializeToString())

    @tf.function(autograph=False)
    def run(x):
        import_graph_def(graph_def, x.graph, prefix="old/", input_map={"x:0": x})
        results = [x.graph.by_name[f"old/{y.op.name}"].outputs[0] for y in outputs]
        return results, [tf.gradients(y, x)[0] for y in results]

    assert np.array(run(tf.constant(2.0))).tolist() == [[4, 8, 14, 12], [14, 12, 7, 12]]


def test_a_loaded_recurrent_model(tmp_path):
    layers, tokens = tensorflow.keras.layers, np.int32([[1, 2, 3, 0], [4, 4, 1, 2]])
    stack = [layers.Input([None], dtype="int32"), layers.Embedding(9, 4, mask_zero=True), layers.GRU(3)]
    tensorflow.keras.Sequential(stack).export(tmp_path, verbose=False)

    def gradients(tf):
        model = tf.saved_model.load(str(tmp_path))
        with tf.GradientTape() as tape:
            y = model.serve(tokens)
        return plain(tape.gradient(y, list(model.trainable_variables)))

    assert_same(gradients(tensorlet), gradients(tensorflow))
