"""Tapes, custom gradients and forward mode, against TensorFlow."""

import gc
import weakref

import numpy as np
import pytest
from oracle import Program, rand, table

import tensorlet
from tensorlet.core.dispatch import state

CASES = []


def traced(run):
    def wrapped(tf):
        variables = tf.Variable(rand(4, 2)), tf.Variable(rand(2))
        return tf.function(lambda x: run(tf, x, *variables), autograph=False)(rand(3, 2))

    return wrapped


def eager(run):
    return lambda tf: run(tf, tf.constant(rand(3, 2)), tf.Variable(rand(4, 2)), tf.Variable(rand(2)))


def both(run):
    """A case that takes a tensor, a matrix variable and a vector variable."""
    CASES.extend([Program(run.__name__, eager(run)), Program(f"{run.__name__}-traced", traced(run))])


def fails(run):
    CASES.append(Program(run.__name__, eager(run)).fails())


@both
def structures(tf, x, w, b):
    with tf.GradientTape() as tape:
        tape.watch({"x": x})
        hidden = tf.tanh(x + b)
        y = tf.matmul(hidden, w, transpose_b=True)
    return tape.gradient([y, hidden], {"x": x, "rest": (w, [b, x])}, [2 * y, x])


@both
def source_is_target(tf, x, w, b):
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        y = x * x
    unwatched = tf.constant(2.0)
    return tape.gradient([x, y], x), tape.gradient(unwatched, unwatched), tape.gradient(b, b)


@both
def unconnected(tf, x, w, b):
    with tf.GradientTape(persistent=True) as tape:
        y = tf.stop_gradient(w * 2) + b + tf.cast(tf.cast(w, tf.int32), tf.float32)
    return tape.gradient(y, [x, w]), tape.gradient(y, [x, w, b], unconnected_gradients="zero")


@both
def unused_outputs(tf, x, w, b):
    with tf.GradientTape() as tape:
        y = tf.identity_n([w, b])[1]
    return tape.gradient(y, [w, b])


@both
def chosen_variables(tf, x, w, b):
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(b)
        y = w * b
        with tape.stop_recording():
            ignored = b * b
        y += ignored
    return tape.gradient(y, [w, b]), len(tape.watched_variables())


@both
def reset(tf, x, w, b):
    with tf.GradientTape() as tape:
        y = w * w
        tape.reset()
        y += 3 * w
    return tape.gradient(y, w)


@both
def value_at_the_time_of_reading(tf, x, w, b):
    with tf.GradientTape() as tape:
        y = b * b
        b.assign_add([1, 1])
        y += b * b * b
    return tape.gradient(y, b)


@both
def third_order(tf, x, w, b):
    with tf.GradientTape(persistent=True) as tape:
        y = tf.sin(b) * tf.exp(b)
        second = tape.gradient(tape.gradient(y, b), b)
    return tape.gradient(second, b)


@both
def sparse(tf, x, w, b):
    with tf.GradientTape(persistent=True) as tape:
        y = tf.reduce_sum(tf.gather(w, [3, 0, 3]) * x) + tf.reduce_sum(tf.gather(tf.identity(w), [[1]]))
        mixed = y + tf.reduce_sum(w * w)
    grad = tape.gradient(y, w)
    return isinstance(grad, tf.IndexedSlices), [
        tf.convert_to_tensor(g) for g in (grad, tape.gradient(mixed, w))
    ]


@both
def other_gathers(tf, x, w, b):
    with tf.GradientTape() as tape:
        places = np.int32([[1], [0], [0], [1]])
        y = tf.raw_ops.ResourceGather(resource=w.handle, indices=places, dtype=tf.float32, batch_dims=0)
        y = [
            y * w.gather_nd([[0, 1], [0, 1]]),
            w.gather_nd([[2]]) * b,
            tf.gather(w, places, batch_dims=1) ** 2,
        ]
    return tf.convert_to_tensor(tape.gradient(y[1:], w))


@both
def jacobians(tf, x, w, b):
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        y = tf.tanh(tf.matmul(x, w, transpose_b=True))
    return tape.jacobian(y, [x, w, b]), tape.batch_jacobian(y, x), tape.jacobian(y, b, "zero")


@both
def hessian(tf, x, w, b):
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            y = tf.reduce_sum(tf.exp(x * b)) ** 2
        slope = inner.gradient(y, b)
    return outer.jacobian(slope, b)


@both
def custom(tf, x, w, b):
    @tf.custom_gradient
    def pair(first, second):
        grown = tf.exp(first)
        return (grown, second * 3), lambda one, other: (one * grown * grown, None)

    with tf.GradientTape() as outer:
        outer.watch(x)
        with tf.GradientTape() as tape:
            tape.watch(x)
            y, _ = pair(x, b * 1)
        grads = tape.gradient(y, [x, b])
    return y, grads[0], outer.gradient(grads[0], x)


@both
def custom_with_variables(tf, x, w, b):
    @tf.custom_gradient
    def shift(x):
        return x + b, lambda grad, variables: (2 * grad, [5 * tf.reduce_sum(grad, 0) * variables[0]])

    with tf.GradientTape() as tape:
        tape.watch(x)
        y = shift(x) ** 2
    return tape.gradient(y, [x, b])


@both
def custom_method(tf, x, w, b):
    class Layer:
        @tf.custom_gradient
        def double(self, x):
            return 2 * x, lambda grad: 5 * grad

    with tf.GradientTape() as tape:
        y = Layer().double(b * b)
    return tape.gradient(y, b)


@both
def pass_through_and_recompute(tf, x, w, b):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.recompute_grad(lambda x: tf.sin(x * b))(tf.grad_pass_through(tf.round)(x * x))
    return tape.gradient(y, [x, b])


@both
def forward_mode(tf, x, w, b):
    with tf.autodiff.ForwardAccumulator(
        [x, w], [tf.ones_like(x), tf.constant(rand(4, 2, seed=1))]
    ) as forward:
        y = tf.nn.softmax(tf.matmul(x, w, transpose_b=True)) + tf.reduce_sum(tf.gather(w, [1, 1]))
        other = b * 2
    return forward.jvp([y, other]), forward.jvp(other, "zero")


@both
def forward_over_reverse_and_forward(tf, x, w, b):
    b = tf.identity(b)
    with tf.GradientTape() as around, tf.autodiff.ForwardAccumulator(b, tf.constant([1.0, 2.0])) as outer:
        around.watch(b)
        with tf.autodiff.ForwardAccumulator(b, tf.constant([3.0, 1.0])) as inner, tf.GradientTape() as tape:
            tape.watch(b)
            y = tf.reduce_sum(tf.sin(x * b)) ** 2
        slope = tape.gradient(y, b)
    return outer.jvp(slope), outer.jvp(inner.jvp(y)), around.gradient(outer.jvp(y), b)


@both
def complex_numbers(tf, x, w, b):
    z = tf.complex(x, 2 * x)
    with tf.GradientTape() as tape, tf.autodiff.ForwardAccumulator(z, z * 1j) as forward:
        tape.watch(z)
        y = z * z
    return tape.gradient(y, z), forward.jvp(y)


def symbolic(tf, x, w, b):
    y = tf.sin(x * b)
    z = tf.reduce_sum(y * y * x)
    return (
        tf.gradients([y, z], [x, b, w], [x, None]),
        tf.gradients(z, [x, y], stop_gradients=y),
        tf.hessians(z, x),
    )


def overridden(tf, x, w, b):
    tf.RegisterGradient("Tripled")(lambda op, grad: 3 * grad * op.inputs[0])
    with pytest.raises(KeyError):
        tf.no_gradient("Tripled")
    with tf.GradientTape(), x.graph.gradient_override_map({"Identity": "Tripled", "Round": "Identity"}):
        y = tf.identity(x) + tf.round(x)
    return tf.gradients(y, x)


CASES += [Program("symbolic", traced(symbolic)), Program("overridden", traced(overridden))]
fails(symbolic)


@fails
def used_twice(tf, x, w, b):
    with tf.GradientTape() as tape:
        y = b * b
    return tape.gradient(y, b), tape.gradient(y, b)


@fails
def too_few_seeds(tf, x, w, b):
    with tf.GradientTape() as tape:
        y = b * b
    return tape.gradient([y, y], b, [y])


@fails
def no_rule(tf, x, w, b):
    with tf.GradientTape() as tape:
        y = tf.raw_ops.PreventGradient(input=b)
    return tape.gradient(y, b)


@fails
def too_many_custom_gradients(tf, x, w, b):
    with tf.GradientTape() as tape:
        y = tf.custom_gradient(lambda x: (x, lambda grad: (grad, grad)))(b * 1)
    return tape.gradient(y, b)


@fails
def custom_gradient_without_variables(tf, x, w, b):
    return tf.custom_gradient(lambda x: (x * b, lambda grad: grad))(x)


CASES += [
    Program("watch a number", lambda tf: tf.GradientTape().watch(1.0)).fails(),
    Program("registered twice", lambda tf: tf.RegisterGradient("Exp")(lambda op, grad: grad)).fails(),
    Program(
        "checker", lambda tf: tf.test.compute_gradient(lambda a, b: a * b[:1], [rand(3), rand(2)])
    ).within(1e-3),
]
test_cases = table(CASES)
tf = tensorlet


def test_the_checker_finds_a_wrong_gradient():
    wrong = tf.custom_gradient(lambda x: (x * x, lambda grad: grad * x))
    [theoretical], [numerical] = tf.test.compute_gradient(wrong, [np.float64([1, 3])])
    np.testing.assert_allclose([theoretical, numerical], [np.diag([1, 3]), np.diag([2, 6])])


def test_only_what_gradients_need_is_kept():
    x = tf.Variable([1.0, 2.0])
    with tf.GradientTape() as tape:
        added = x + 1
        squared = added + 2
        y = squared * squared
        dead_end = x * 3
        tf.sin(dead_end)
        added, squared, dead_end = map(weakref.ref, (added, squared, dead_end))
        for _ in range(40):
            y = y + 1
    assert (added() is None, dead_end() is None, squared() is None) == (True, True, False)
    assert tape.gradient(y, x).numpy().tolist() == [8, 10]
    assert squared() is None


def test_the_backward_pass_frees_as_it_goes():
    seen = []

    @tf.custom_gradient
    def probe(x):
        return x, lambda grad: seen.append(later()) or grad

    x = tf.Variable(1.0)
    with tf.GradientTape() as tape:
        middle = probe(x * 1) + 1
        y, later = tf.sin(middle), weakref.ref(middle)
    del middle
    tape.gradient(y, x)
    assert seen == [None]


def test_a_long_chain_needs_no_recursion():
    x = tf.Variable(1.0)
    with tf.GradientTape(persistent=True) as tape:
        y = x
        for _ in range(100_000):
            y = -y
    assert float(tape.gradient(y, x)) == 1
    del tape
    gc.collect()


def test_tapes_work_after_an_error():
    x = tf.Variable([1.0, 2.0])
    with pytest.raises(tf.errors.InvalidArgumentError), tf.GradientTape():
        x + tf.ones([3])
    assert state.recorders == ()
    with tf.GradientTape() as tape:
        y = x * x
    assert tape.gradient(y, x).numpy().tolist() == [2, 4]


def test_a_variable_argument_that_is_also_captured():
    gain, offset = tf.Variable(2.0), tf.Variable(1.0)

    @tf.function
    def slope(source):
        with tf.GradientTape() as tape:
            y = gain * gain * gain + 7.0 * offset
        return tape.gradient(y, source, unconnected_gradients="zero")

    assert [float(slope(gain)), float(slope(offset))] == [12, 7]
