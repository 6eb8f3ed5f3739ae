import pickle

import pytest
import tensorflow

import tensorlet as tf

CLASSES = [name for name in dir(tensorflow.errors) if name.endswith("Error")]


@pytest.mark.parametrize("name", CLASSES)
def test_each_class_has_tensorflows_bases_and_code(name):
    mine, theirs = getattr(tf.errors, name), getattr(tensorflow.errors, name)
    assert [base.__name__ for base in mine.__mro__] == [base.__name__ for base in theirs.__mro__]
    if theirs.__base__ is tensorflow.errors.OpError:
        error = pickle.loads(pickle.dumps(mine(None, None, "why")))
        assert (type(error), error.message, str(error)) == (mine, "why", "why")
        assert error.error_code == theirs(None, None, "why").error_code


def test_the_codes_are_tensorflows():
    codes = {name: value for name, value in vars(tensorflow.errors).items() if name.isupper()}
    assert len(codes) == 17
    assert {name: getattr(tf.errors, name) for name in codes} == codes


def test_a_kernels_error_names_the_node_the_op_and_the_shapes():
    product = tf.function(lambda x: tf.matmul(x, x, name="square"), input_signature=[tf.TensorSpec(None)])
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"square.*MatMul.*\[2, ?3\]"):
        product(tf.ones([2, 3]))
