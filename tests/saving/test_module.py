import collections
import copy
import json
import pickle

import numpy as np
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


def test_containers_in_a_module_act_as_the_originals():
    module, sizes, table = tf.Module(), [2], collections.OrderedDict(b=1)
    module.sizes, module.table = sizes, table
    sizes.append(3)
    table["a"] = [4]
    assert ([1] + module.sizes, module.sizes * 2, [*module.sizes]) == ([1, 2, 3], [2, 3, 2, 3], [2, 3])  # noqa: RUF005
    assert (
        sizes == module.sizes == pickle.loads(pickle.dumps(module.sizes)) == np.array(module.sizes).tolist()
    )
    assert json.dumps(module.table) == json.dumps({**module.table}) == '{"b": 1, "a": [4]}'
    assert tf.zeros(module.sizes).shape == tf.reshape(tf.range(6), module.sizes).shape == (2, 3)
    grown = same = [0]
    grown += module.sizes
    assert grown is same
    copy.copy(module.sizes).append(9)
    module.sizes.sort(reverse=True)
    module.sizes[1:] = iter([5, 6])
    module.table.move_to_end("b")
    assert (sizes, list(table), {"c": 0} | module.table) == ([3, 5, 6], ["a", "b"], {"c": 0, **table})
    assert type(tf.nest.map_structure(abs, module.table)) is collections.OrderedDict
    function = tf.function(sum)
    assert function(module.sizes) == function(sizes) == 14
    assert function.experimental_get_tracing_count() == 1
    assert (module.sizes.pop(), module.table.pop("a"), module.table.pop("z", 0)) == (6, [4], 0)
    assert (list.copy(module.sizes), json.dumps(module.table)) == ([3, 5], '{"b": 1}')
    sizes.append(sizes)
    module.cycle = sizes
    assert module.cycle[2] is module.cycle


def test_variables_are_found_in_any_sequence():
    module = tf.Module()
    module.recent = collections.deque([kept := tf.Variable(1.0)])
    assert [id(variable) for variable in module.variables] == [id(kept)]
