import collections

import pytest
import tensorflow

import tensorlet as tf


def describe(lib):
    class HTTPDenseLayer2D(lib.Module):
        @lib.Module.with_name_scope
        def build(self):
            self.w = lib.Variable(1.0, name="w")
            self.frozen = lib.Variable(2.0, name="frozen", trainable=False)
            return self

    root = lib.Module("outer")
    with root.name_scope:
        root.layers = [
            HTTPDenseLayer2D().build(),
            {"z": HTTPDenseLayer2D("z"), "a": HTTPDenseLayer2D("a").build()},
        ]
        root.own = lib.Variable(3.0, name="own")
    root.layers[0].inner = HTTPDenseLayer2D("inner").build()
    root.layers[0].parent, root.tied = root, root.layers[0].w
    groups = (root.variables, root.trainable_variables, root.non_trainable_variables, root.submodules)
    return [[item.name for item in group] for group in groups], type(root.variables)


def test_names_and_order_are_tensorflows():
    assert describe(tf) == describe(tensorflow)


def test_a_name_is_an_identifier():
    with pytest.raises(ValueError, match="not a valid module name"):
        tf.Module("two words")


def test_a_long_chain_of_modules(tmp_path):
    root = last = tf.Module()
    for _ in range(1500):
        last.n = last = tf.Module()
    last.variable = tf.Variable(1)
    path = tf.train.Checkpoint(root).write(tmp_path / "ckpt")
    last.variable.assign(0)
    tf.train.Checkpoint(root).read(path).assert_consumed()
    assert [variable.numpy() for variable in root.variables] == [1]


def test_variables_are_found_in_any_sequence():
    module = tf.Module()
    module.recent = collections.deque([kept := tf.Variable(1.0)])
    assert [id(variable) for variable in module.variables] == [id(kept)]
