"""Tensor lists and optionals. Their handles cannot be compared, so each case is a short program."""

import numpy as np
import pytest
import tensorflow
from compiling import changed_settings
from hypothesis import given, settings, strategies
from oracle import Program, rand, table

import tensorlet
from tensorlet.ops.containers import TensorList

X = rand(4, 2)


class Lists:
    """The list ops, with the element dtype filled in."""

    def __init__(self, tf):
        self.ops, self.typed = tf.raw_ops, {"element_dtype": tf.float32}

    def of(self, x, shape=-1):
        return self.ops.TensorListFromTensor(tensor=x, element_shape=shape)

    def reserved(self, count, shape=-1):
        return self.ops.TensorListReserve(element_shape=shape, num_elements=count, **self.typed)

    def empty(self, most=-1):
        return self.ops.EmptyTensorList(element_shape=-1, max_num_elements=most, **self.typed)

    def stack(self, handle, shape=-1, count=-1):
        return self.ops.TensorListStack(
            input_handle=handle, element_shape=shape, num_elements=count, **self.typed
        )

    def get(self, handle, index):
        return self.ops.TensorListGetItem(input_handle=handle, index=index, element_shape=-1, **self.typed)

    def set(self, handle, index, item, grows=False):
        return self.ops.TensorListSetItem(
            input_handle=handle, index=index, item=item, resize_if_index_out_of_bounds=grows
        )

    def push(self, handle, item):
        return self.ops.TensorListPushBack(input_handle=handle, tensor=item)

    def pop(self, handle):
        return self.ops.TensorListPopBack(input_handle=handle, element_shape=-1, **self.typed)

    def gather(self, handle, indices):
        return self.ops.TensorListGather(input_handle=handle, indices=indices, element_shape=-1, **self.typed)

    def resize(self, handle, size):
        return self.ops.TensorListResize(input_handle=handle, size=size)

    def split(self, x, lengths):
        return self.ops.TensorListSplit(tensor=x, element_shape=[-1, 2], lengths=np.int64(lengths))

    def scatter(self, x, indices, count):
        return self.ops.TensorListScatterV2(tensor=x, indices=indices, element_shape=[2], num_elements=count)

    def optional(self, handle):
        return self.ops.OptionalGetValue(
            optional=handle, output_types=[self.typed["element_dtype"]], output_shapes=[[4, 2]]
        )[0]


DIFFERENTIABLE = [
    lambda t, x: t.stack(t.of(x)),
    lambda t, x: t.get(handle := t.of(x), 1) * t.get(handle, 3),
    lambda t, x: t.stack(t.set(t.of(x), 2, x[0] * x[1])),
    lambda t, x: t.stack(t.set(t.reserved(3), 1, x)),
    lambda t, x: t.get(t.set(t.reserved(3), 1, x), 1) + t.get(t.reserved(1, [4, 2]), 0),
    lambda t, x: t.stack(t.push(t.push(t.empty(), x), x * x)),
    lambda t, x: t.pop(t.push(t.of(x), x[0] * 3))[1],
    lambda t, x: t.stack(t.pop(t.of(x, [2]))[0]),
    lambda t, x: t.gather(t.of(x), [3, 0]),
    lambda t, x: t.stack(t.resize(t.of(x, [2]), 2)),
    lambda t, x: t.stack(t.resize(t.of(x, [2]), 40)),
    lambda t, x: t.stack(t.scatter(x, [5, 0, 2, 1], 7)),
    lambda t, x: t.stack(t.ops.TensorListScatter(tensor=x, indices=[4, 0, 2, 1], element_shape=-1)),
    lambda t, x: t.stack(
        t.ops.TensorListScatterIntoExistingList(input_handle=t.of(x), tensor=x[:1] * 2, indices=[2])
    ),
    lambda t, x: t.ops.TensorListConcat(input_handle=t.split(x, [1, 0, 3]), **t.typed)[0],
    lambda t, x: t.get(t.split(x, [1, 3]), 1),
    lambda t, x: t.optional(t.ops.OptionalFromValue(components=[x * x])),
]
VALUES = [
    lambda t, x: t.stack(t.set(t.reserved(0), 2, x, grows=True)),
    lambda t, x: t.stack(t.reserved(0), [3]),
    lambda t, x: t.ops.TensorListLength(input_handle=t.of(x)),
    lambda t, x: [
        t.ops.TensorListElementShape(input_handle=t.of(x, s), shape_type="int64") for s in (-1, [-1], [2])
    ],
    lambda t, x: t.ops.TensorListConcatV2(
        input_handle=t.set(t.reserved(2), 1, x),
        element_shape=[-1, 2],
        leading_dims=np.int64([3, 4]),
        **t.typed,
    ),
    lambda t, x: t.stack(t.ops.TensorListConcatLists(input_a=t.of(x), input_b=t.of(x[:1]), **t.typed)),
    lambda t, x: t.stack(
        t.ops.TensorListPushBackBatch(input_handles=t.ops.Pack(values=[t.of(x), t.of(-x)]), tensor=x[:2])[1]
    ),
    lambda t, x: t.stack(
        t.ops.AddN(inputs=[t.of(x), t.set(t.reserved(4), 1, x[0]), t.ops.ZerosLike(x=t.of(x))])
    ),
    lambda t, x: [
        t.ops.OptionalHasValue(optional=o)
        for o in (t.ops.OptionalNone(), t.ops.OptionalFromValue(components=[x]))
    ],
]
FAILING = [
    lambda t, x: t.get(t.of(x), 4),
    lambda t, x: t.get(t.of(x), -1),
    lambda t, x: t.get(t.reserved(2), 0),
    lambda t, x: t.set(t.of(x), 4, x[0]),
    lambda t, x: t.set(t.of(x, [2]), 0, x),
    lambda t, x: t.set(t.of(x), 0, [1, 2]),
    lambda t, x: t.stack(t.set(t.of(x), 0, x)),
    lambda t, x: t.stack(t.of(x), count=3),
    lambda t, x: t.stack(t.empty()),
    lambda t, x: t.push(t.push(t.empty(1), x), x),
    lambda t, x: t.pop(t.empty()),
    lambda t, x: t.reserved(-1),
    lambda t, x: t.gather(t.of(x), [4]),
    lambda t, x: t.split(x, [1, 1]),
    lambda t, x: t.scatter(x, [0, 1, 2, 9], 4),
    lambda t, x: t.optional(t.ops.OptionalNone()),
]


def with_gradient(run):
    def program(tf):
        x = tf.constant(X)
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.sin(y := run(Lists(tf), x))
        return y, tape.gradient(loss, x)

    return program


def value_of(run):
    return lambda tf: run(Lists(tf), tf.constant(X))


def traced_shape(run):
    def program(tf):
        y = tf.function(value_of(run), autograph=False).get_concrete_function(tf)
        return y(), y.outputs[0].shape.is_compatible_with(y().shape)

    return program


test_against_tensorflow = table(
    [Program("gradient", with_gradient(run)) for run in DIFFERENTIABLE]
    + [Program("traced", traced_shape(run)) for run in DIFFERENTIABLE]
    + [Program("value", value_of(run)) for run in VALUES]
    + [Program("fails", value_of(run)).fails() for run in FAILING]
)


def test_an_item_gathered_twice_gets_both_gradients():
    _, gradient = with_gradient(lambda t, x: t.gather(t.of(x), [1, 1]))(tensorlet)
    np.testing.assert_allclose(gradient[1], 2 * np.cos(X[1]), 1e-6)


def scatter_into(t, handle, rows, indices):
    return t.ops.TensorListScatterIntoExistingList(input_handle=handle, tensor=rows, indices=indices)


def nested(t, x):
    outer = t.ops.TensorListReserve(element_shape=[], num_elements=1, element_dtype="variant")
    first = t.set(outer, 0, t.of(x))
    lists = (first, t.set(first, 0, t.of(x[:1] * 3)))
    a, b = (
        t.stack(t.ops.TensorListGetItem(input_handle=h, index=0, element_shape=[], element_dtype="variant"))
        for h in lists
    )
    return a * b


def overwriting_loop(t, x):
    def turn(i, handle):
        return i + 1, t.set(handle, 0, tensorlet.tile(t.get(handle, 0) * 2, [2]))

    return t.get(tensorlet.while_loop(lambda i, _: i < 2, turn, (0, t.of(x[:1])))[1], 0)


#: Programs that overwrite items, and the same without lists. TensorFlow's own gradients fail or are wrong here.
OVERWRITING = [
    (lambda t, x: t.stack(t.set(t.of(x[:1]), 0, x * 2)), lambda x: x[None] * 2),
    (lambda t, x: t.get(t.set(t.of(x), 1, x[0, 0]), 0), lambda x: x[0]),
    (lambda t, x: t.get(h := t.of(x), 1) * t.get(t.set(h, 1, x * 2), 1), lambda x: x[1] * x * 2),
    (lambda t, x: t.stack(t.set(t.set(t.reserved(1), 0, x[0, 0]), 0, x)), lambda x: x[None]),
    (lambda t, x: t.stack(t.push(t.pop(t.of(x[:1]))[0], x)), lambda x: x[None]),
    (lambda t, x: t.stack(t.resize(t.push(t.of(x), x), 4)), lambda x: x),
    (
        lambda t, x: t.stack(h := t.of(x[:2])) * t.stack(scatter_into(t, h, x[2:, 0], [1, 0])),
        lambda x: x[:2] * x[:1:-1, 0],
    ),
    (lambda t, x: t.stack(scatter_into(t, t.split(x, [1, 3]), x[:2, None], [0, 1])), lambda x: x[:2, None]),
    (lambda t, x: t.stack(t.scatter(x, [0, 1, 0, 1], 2)), lambda x: x[2:]),
    (nested, lambda x: x * x[:1] * 3),
    (overwriting_loop, lambda x: tensorflow.tile(x[0] * 4, [4])),
]


def two_orders(tf, run, x):
    with tf.GradientTape() as outer:
        outer.watch(x)
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.sin(run(x))
        first = tf.convert_to_tensor(tape.gradient(loss, x))
    return first, tf.convert_to_tensor(outer.gradient(first, x))


@pytest.mark.parametrize("mode", ["eager", "traced", "reloaded"])
@pytest.mark.parametrize(("run", "reference"), OVERWRITING, ids=range(len(OVERWRITING)))
def test_an_overwritten_item_has_no_gradient_whatever_its_shape(run, reference, mode, tmp_path):
    def gradients(x):
        return two_orders(tensorlet, lambda x: run(Lists(tensorlet), x), x)

    model = tensorlet.Module()
    spec = tensorlet.TensorSpec([4, 2] if mode == "traced" else [None, None])
    model.call = gradients if mode == "eager" else tensorlet.function(gradients, [spec], autograph=False)
    if mode == "reloaded":
        tensorlet.saved_model.save(model, tmp_path)
        model = tensorlet.saved_model.load(tmp_path)
    with changed_settings(always_compile=True):
        got = model.call(tensorlet.constant(X))
    np.testing.assert_allclose(got, two_orders(tensorflow, reference, tensorflow.constant(X)), 1e-4, 1e-5)


def test_tensorflow_runs_the_saved_gradient_of_a_write(tmp_path):
    def gradients(tf, x):
        return two_orders(tf, lambda x: DIFFERENTIABLE[2](Lists(tf), x), x)

    model = tensorlet.Module()
    model.call = tensorlet.function(lambda x: gradients(tensorlet, x), [tensorlet.TensorSpec([4, 2])])
    tensorlet.saved_model.save(model, tmp_path)
    got = tensorflow.saved_model.load(str(tmp_path)).call(X)
    np.testing.assert_allclose(got, gradients(tensorflow, tensorflow.constant(X)), 1e-4, 1e-5)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    strategies.lists(
        strategies.tuples(
            strategies.booleans(), strategies.sampled_from([0, 1, 31, 32, 33, 1023, 1024, 1025])
        )
    )
)
def test_every_version_of_a_list_keeps_its_items(changes):
    versions = [(TensorList(tensorlet.int32, ()), [])]
    for step, (resizes, index) in enumerate(changes):
        handle, items = versions[-1]
        if resizes:
            versions.append((handle.resized(index), (items + [None] * index)[:index]))
        else:
            padded = items + [None] * (index + 1 - len(items))
            versions.append((handle.set(index, step), [*padded[:index], step, *padded[index + 1 :]]))
    for handle, items in versions:
        assert handle.items == items == [handle.get(index) for index in range(handle.size)]
        assert TensorList(tensorlet.int32, (), items).items == items
