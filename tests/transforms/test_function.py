import copy
import gc
import threading
import warnings
import weakref
from collections import namedtuple

import numpy as np
import pytest
from oracle import Program, table

import tensorlet as tf

Pair = namedtuple("Pair", "left right")
CASES = []


def case(run):
    CASES.append(Program(run.__name__, run))


def failing(run):
    CASES.append(Program(run.__name__, run).fails())


@case
def structures(tf):
    @tf.function
    def f(pair, *rest, scale=2, **named):
        return {"z": Pair(pair.right * scale, None), "a": [rest[0]["k"] + named["extra"], "text", 3]}

    x = tf.constant([1.0, 2.0])
    return [f(Pair(x, x + i), {"k": np.ones(2, "f")}, extra=x, scale=i) for i in (2, 3, 2)]


@case
def retracing(tf):
    counts, traced = [], tf.function(lambda x, y=None: x)
    one, marker = tf.ones([1]), type("Marker", (), {})
    first, second = marker(), marker()
    for args in [
        (one,),
        (one + 1,),
        (np.ones(1, "f"),),
        (tf.ones([2]),),
        (one, "a"),
        (one, "a"),
        (one, first),
        (one, first),
        (one, second),
        ([one],),
        ((one,),),
    ]:
        with warnings.catch_warnings(action="ignore"):
            traced(*args)
        counts.append(traced.experimental_get_tracing_count())
    return counts


@case
def keywords_in_any_order(tf):
    f = tf.function(lambda a, b, c=1.0: a - b * c)
    x, y = tf.constant(5.0), tf.constant(2.0)
    return [
        [f(x, x), f(x, y), f(b=x, a=x), f(b=x, a=y), f(x, c=y, b=x), f(y, x, x)] for _ in range(2)
    ], f.experimental_get_tracing_count()


@case
def input_signature(tf):
    f = tf.function(lambda x, d, n=2: x * d["w"] * n, [tf.TensorSpec([None]), {"w": tf.TensorSpec([])}])
    results = [
        f([1, 2], {"w": 3}),
        f(tf.ones([3]), d={"w": tf.constant(2.0)}),
        f(np.ones(1), {"w": tf.Variable(4.0)}),
    ]
    return (
        results,
        f.experimental_get_tracing_count(),
        repr(f.get_concrete_function().structured_input_signature),
    )


@case
def repeated_calls_with_arrays_and_flags(tf):
    f = tf.function(lambda x, negate=False, y=None: (-x if negate else x) + (0 if y is None else y))
    fixed = tf.function(lambda a, b: (a, b), [tf.TensorSpec([1], tf.float32), tf.TensorSpec([1], tf.float64)])
    x, wide = np.arange(2, dtype="f"), np.ones(1)
    return [
        [f(x + i), f(x, True), f(x, y=x + i), f(x.astype("i"), negate=True), fixed(wide, x[:1] + i)]
        for i in range(3)
    ]


@case
def reduce_retracing(tf):
    shapes = []
    f = tf.function(lambda x: shapes.append(x.shape) or tf.reduce_sum(x), reduce_retracing=True)
    return [f(tf.ones(shape)) for shape in ([1, 2], [3, 2], [4, 2], [4, 3], [2], [5, 5, 5])], shapes


@case
def composite_tensors(tf):
    f = tf.function(lambda r, s: (r * 2, tf.SparseTensor(s.indices, s.values + 1, s.dense_shape)))
    sparse = tf.SparseTensor([[0, 1]], [2.0], [2, 2])
    results = [f(tf.ragged.constant(rows), sparse) for rows in ([[1], [2, 3]], [[], [4]])]
    return results, f.experimental_get_tracing_count()


@case
def concrete_function(tf):
    weight, frozen = tf.Variable(2.0), tf.Variable(1.0, trainable=False)
    f = tf.function(lambda pair, power: (pair[0] * weight + frozen) ** power + pair[1])
    concrete = f.get_concrete_function([tf.TensorSpec([None]), tf.TensorSpec([], name="bias")], 2)
    x, bias = tf.constant([1.0, 2.0]), tf.constant(0.5)
    described = (
        [t.name for t in concrete.inputs[:2] + concrete.outputs],
        len(concrete.variables),
        len(concrete.trainable_variables),
    )
    return (
        concrete([x, bias], 2),
        concrete([x, bias], power=2),
        concrete(pair=x, bias=bias),
        described,
        concrete.output_shapes,
    )


@case
def ordered_effects(tf):
    v = tf.Variable(1.0)

    @tf.function
    def f(x):
        before = v.read_value()
        v.assign(x)
        v.assign_add(v * 2)
        return before, v

    return f(tf.constant(3.0)), f(tf.constant(4.0)), v


@case
def variables_made_on_the_first_call(tf):
    class Model:
        total = None

        @tf.function
        def __call__(self, x):
            if self.total is None:
                self.total = tf.Variable(x * 2)
                self.scale = tf.Variable(self.total + 1)
            return self.total.assign_add(x) * self.scale

    first, second = Model(), Model()
    outer = tf.function(lambda x: second(x + 1))
    return first(tf.constant(1.0)), first(tf.constant(5.0)), outer(tf.constant(3.0)), outer(tf.constant(1.0))


@case
def variable_made_in_a_loop(tf):
    class Model:
        weight = None

        @tf.function
        def __call__(self, x):
            for _ in tf.range(3):
                x = self.layer(x)
            return x

        def layer(self, x):
            if self.weight is None:
                self.weight = tf.Variable(tf.ones([2]) * 2)
            return x * self.weight

    return Model().layer(1.0), (model := Model())(tf.ones([2])), model.weight


@case
def init_scope(tf):
    v = tf.Variable(0)

    @tf.function
    def f():
        with tf.init_scope():
            v.assign_add(1)
            outside = tf.executing_eagerly()
        return outside, tf.inside_function()

    return f(), f(), v


@case
def small_capture_watched_after_tracing(tf):
    c = tf.constant([1.0, 2.0])
    f = tf.function(lambda: tf.cond(c[0] > 0, lambda: c * c, lambda: c))
    f()
    with tf.GradientTape() as tape:
        tape.watch(c)
        y = f()
    return tape.gradient(y, c)


@case
def variable_arguments(tf):
    a, b = tf.Variable(1.0), tf.Variable(2.0)
    f = tf.function(lambda v, w: v.assign_add(w) * w)
    concrete = f.get_concrete_function(a, b)
    results = f(a, b), f(b, a), f(a, a), concrete(b, a)
    square = tf.function(lambda v: v * v)
    with tf.GradientTape() as tape:
        y = square(a)
    return results, a, b, tape.gradient(y, a)


@case
def run_eagerly(tf):
    f = tf.function(lambda x: x + int(tf.executing_eagerly()))
    before = f(tf.constant(0))
    tf.config.run_functions_eagerly(True)
    try:
        return before, f(tf.constant(0)), tf.config.functions_run_eagerly()
    finally:
        tf.config.run_functions_eagerly(False)


@case
def name_scopes(tf):
    names = []

    @tf.function
    def f(x):
        with tf.name_scope("a"), tf.name_scope("b") as scope:
            names.extend([scope, tf.identity(x, name="y").name])

    with tf.name_scope("outer") as scope:
        names.extend([scope, tf.Variable(1, name="v").name, tf.get_current_name_scope()])
    return f(tf.constant(1)), names


@failing
def variable_made_in_every_call(tf):
    tf.function(lambda: tf.Variable(1.0) + 1)()


@failing
def leaked_tensor_used_eagerly(tf):
    leaked = []
    tf.function(lambda x: leaked.append(x + 1))(tf.constant(1))
    return leaked[0] + 1


@failing
def leaked_tensor_used_in_another_trace(tf):
    leaked = []
    tf.function(lambda x: leaked.append(x + 1))(tf.constant(1))
    tf.function(lambda: leaked[0] * 2)()


@failing
def leaked_from_a_branch(tf):
    leaked = []
    tf.function(lambda x: tf.cond(x > 0, lambda: leaked.append(x + 1) or x, lambda: x) + leaked[0])(
        tf.constant(1)
    )


@failing
def symbolic_bool(tf):
    tf.function(lambda x: 1 if x > 0 else 2, autograph=False)(tf.constant(1))


@failing
def unhashable_argument(tf):
    tf.function(lambda x: 1)({1, 2})


@failing
def unconvertible_result(tf):
    tf.function(lambda: object())()


for _args in [(np.ones([2, 2], "f"),), ("text",), (), ([1.0], 3)]:
    CASES.append(
        Program(
            "misfit", lambda tf, args=_args: tf.function(lambda x, n=2: x, [tf.TensorSpec([None])])(*args)
        ).fails()
    )
for _call in [
    lambda tf, f: f(tf.ones([1], tf.int32)),
    lambda tf, f: f(y=tf.ones([1])),
    lambda tf, f: f(tf.ones([1]), 3),
]:
    CASES.append(
        Program(
            "concrete_misfit",
            lambda tf, call=_call: call(
                tf, tf.function(lambda x, n=2: x).get_concrete_function(tf.TensorSpec([None]))
            ),
        ).fails()
    )

test_against_tensorflow = table(CASES)


def test_a_trace_for_one_variable_does_not_answer_for_another():
    gain, offset = tf.Variable(2.0), tf.Variable(1.0)

    @tf.function
    def slope(wrt):
        with tf.GradientTape() as tape:
            y = gain * gain * gain + 7.0 * offset
        return tape.gradient(y, wrt, unconnected_gradients="zero")

    assert [slope(gain), slope(offset), slope.get_concrete_function(gain)(offset)] == [12, 7, 7]


def test_equal_python_values_of_different_types_have_their_own_traces():
    f = tf.function(tf.constant)
    assert [f(value).dtype for value in (1, 1.0, True)] == [tf.int32, tf.float32, tf.bool]


def test_wrong_shape_is_refused_by_name():
    concrete = tf.function(lambda x: x).get_concrete_function(tf.TensorSpec([None, 2]))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"argument x must have .* shape \(None, 2\)"):
        concrete(tf.ones([3]))


@pytest.mark.parametrize(
    ("argument", "words"),
    [
        (lambda i: {"rate": i}, r"argument 'x\['rate'\]' changed from 3 to 4"),
        (lambda i: tf.ones([i]), r"argument 'x' changed shape from \(3,\) to \(4,\)"),
        (lambda i: [1] * i, "structure of the argument 'x' changed"),
    ],
)
def test_repeated_retracing_warns_once_at_the_callers_line(argument, words):
    f = tf.function(lambda fixed, x: fixed)
    with pytest.warns(UserWarning, match=words) as caught:
        for i in range(12):
            f(1, argument(i))
    assert [warning.filename for warning in caught] == [__file__]


class Scaler:
    def __init__(self, factor):
        self.factor = tf.Variable(factor)

    @tf.function(input_signature=[tf.TensorSpec([])])
    def apply(self, x):
        return x * self.factor


def test_methods_trace_for_each_instance_and_do_not_keep_it_alive():
    gc.disable()
    try:
        model = Scaler(2.0)
        assert [model.apply(3.0), Scaler(5.0).apply(3.0), copy.deepcopy(model).apply(1.0)] == [6, 15, 2]
        assert model.apply.experimental_get_tracing_count() == 1
        tf.function(lambda given: given.apply(1.0))(model)
        reference = weakref.ref(model)
        del model
        assert reference() is None
    finally:
        gc.enable()


def test_threads_share_one_trace():
    f, results = tf.function(lambda x: x * 2), {}
    threads = [
        threading.Thread(target=lambda i=i: results.update({i: int(f(tf.constant(i)))})) for i in range(8)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {i: 2 * i for i in range(8)}
    assert f.experimental_get_tracing_count() == 1


def test_result_does_not_alias_a_numpy_argument():
    array = np.ones(2, "f")
    f = tf.function(lambda x: x)
    results = [f(array), f(array)]
    array[0] = 7
    assert np.array(results).tolist() == [[1, 1]] * 2


def test_repeated_calls_with_containers_keep_each_tensor_in_its_place():
    @tf.function
    def f(batch, count):
        return batch["b"][0] - 2 * batch["a"] + count * len(batch["b"]) * batch["b"][-1]

    one, two, three = (tf.constant([float(n)]) for n in (1, 2, 3))
    for _ in range(3):
        assert f({"b": [one, two], "a": three}, 1) == -1
        assert f({"a": one, "b": [two, three]}, 1) == 6
        assert f({"a": one, "b": [one, one]}, 2) == 3
        assert f({"a": np.ones(1, np.float32), "b": (three,)}, count=1) == 4


def test_a_known_integer_is_a_python_index():
    x = tf.ones([2])
    assert tf.function(lambda x: [5, 6, 7][tf.shape(x)[0]])(x) == 7
    with pytest.raises(TypeError, match="not an integer known while tracing"):
        tf.function(lambda i: [5, 6, 7][i])(tf.constant(1))


def test_a_traced_custom_gradient_takes_arrays_as_tensors():
    scaled = tf.custom_gradient(lambda x: (x * x.shape.rank, lambda grad: grad))
    assert tf.function(lambda: scaled(np.ones((1, 1))))() == 2


def test_shapes_are_not_inferred_from_inputs_of_the_wrong_dtype():
    with tf.Graph().as_default() as graph:
        tf.constant([7.0], name="floats")
        tf.raw_ops.Fill(dims=tf.constant([3]), value=1.0, name="filled")
    proto = graph.as_graph_def()
    proto.node[-1].input[0] = "floats"
    with tf.Graph().as_default():
        [filled] = tf.graph_util.import_graph_def(proto, return_elements=["filled:0"])
    assert filled.shape.rank is None


def test_arguments_with_equal_trace_types_share_a_trace():
    class Kind(tf.types.experimental.TraceType):
        def __init__(self, size):
            self.size = size

        def __eq__(self, other):
            return self.size == other.size

        def __hash__(self):
            return self.size

    class Box:
        def __init__(self, size):
            self.size = size

        def __tf_tracing_type__(self, context):
            return Kind(self.size)

    double = tf.function(lambda box: 2 * box.size)
    assert [int(double(Box(size))) for size in (1, 2, 1)] == [2, 4, 2]
    assert double.experimental_get_tracing_count() == 2
