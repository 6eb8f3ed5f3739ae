"""TensorFlow has no CPU kernel for cuDNN's layers, so Keras traces them, and its own plain layers give the answer."""

import keras
import numpy as np
import pytest
import tensorflow
from keras.src.backend.tensorflow import rnn
from oracle import rand

import tensorlet as tf

X = rand(3, 5, 2)


@pytest.mark.parametrize(
    ("lengths", "backwards"), [((5, 5, 5), False), ((5, 1, 3), False), ((5, 5, 5), True)]
)
@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_a_layer_as_keras_exports_it_beside_a_gpu(kind, lengths, backwards, tmp_path, monkeypatch):
    layer = getattr(keras.layers, kind)(
        4, return_sequences=True, return_state=True, go_backwards=backwards, zero_output_for_mask=True
    )
    layer.build(X.shape)
    weights = [rand(*weight.shape, seed=index) / 2 for index, weight in enumerate(layer.weights)]
    layer.set_weights(weights)
    states, mask = (
        [rand(3, 4, seed=n) for n in range(1 + (kind == "LSTM"))],
        np.arange(5) < np.c_[list(lengths)],
    )
    wanted = layer(X, initial_state=list(map(tensorflow.constant, states)), mask=tensorflow.constant(mask))

    def exported(x):
        given = map(tensorflow.constant, (*states, *weights, mask))
        _, outputs, last = getattr(rnn, "_cudnn_" + kind.lower())(x, *given, False, backwards, True)
        return [outputs, *last]

    monkeypatch.setattr(
        tensorflow.sysconfig, "get_build_info", lambda: {"is_cuda_build": True, "is_rocm_build": False}
    )
    model = tensorflow.Module()
    model.call = tensorflow.function(exported, [tensorflow.TensorSpec([None, None, 2])], autograph=False)
    tensorflow.saved_model.save(model, str(tmp_path))
    for got, want in zip(tf.saved_model.load(tmp_path).call(X), wanted, strict=True):
        np.testing.assert_allclose(got, want, atol=2e-6)


INPUTS = {"input": X, "input_h": rand(1, 5, 4), "input_c": rand(1, 5, 4, seed=1), "params": rand(128)}


def test_the_versions_and_layouts_agree():
    turned = {name: array.swapaxes(0, 1) if array.ndim == 3 else array for name, array in INPUTS.items()}
    wanted = tf.raw_ops.CudnnRNNV3(**turned, sequence_lengths=[3] * 5, time_major=False)
    for op in (tf.raw_ops.CudnnRNN, tf.raw_ops.CudnnRNNV2):
        for got, want in zip(op(**INPUTS)[:3], wanted):
            np.testing.assert_allclose(got, want.numpy().swapaxes(0, 1), atol=1e-6)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"direction": "bidirectional"}, "Unimplemented", "direction"),
        ({"num_proj": 2}, "Unimplemented", "num_proj"),
        ({"rnn_mode": "rnn_tanh"}, "Unimplemented", "rnn_tanh"),
        ({"input_h": rand(2, 5, 4)}, "Unimplemented", "not 2"),
        ({"params": rand(127)}, "InvalidArgument", "params"),
        ({"sequence_lengths": [4] * 5}, "InvalidArgument", "from 0 to 3"),
    ],
)
def test_refusals(change, error, message):
    with pytest.raises(getattr(tf.errors, error + "Error"), match=message):
        tf.raw_ops.CudnnRNNV3(**INPUTS | {"sequence_lengths": [3] * 5} | change)
