import re
import runpy
from pathlib import Path

import numpy as np
import tensorflow
from numpy.testing import assert_allclose
from oracle import rand

import tensorlet as tf

EXAMPLES = Path(__file__).parents[2] / "examples"


def tuned(lib, folder, x):
    """The model after a step of descent, and what it then gives."""
    model = lib.saved_model.load(str(folder))
    signature = model.signatures["serving_default"]
    with lib.GradientTape() as tape:
        loss = lib.reduce_mean(signature(lib.constant(x))["output_0"] ** 2)
    weights = signature.trainable_variables
    for weight, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
        weight.assign_sub(0.1 * lib.convert_to_tensor(gradient))
    return model, model.serve(x).numpy()


def test_a_keras_3_export_goes_back_and_forth(tmp_path):
    import keras

    keras.utils.set_random_seed(0)
    layers = keras.layers
    original = keras.Sequential(
        [
            keras.Input((3, 4)),
            layers.BatchNormalization(),
            layers.LSTM(5),
            layers.Dropout(0.1),
            layers.Dense(2),
        ]
    )
    original.export(tmp_path / "first", verbose=False)
    x = rand(2, 3, 4)
    assert_allclose(tf.saved_model.load(tmp_path / "first").serve(x), original(x), atol=1e-5)
    model, ours = tuned(tf, tmp_path / "first", x)
    assert_allclose(ours, tuned(tensorflow, tmp_path / "first", x)[1], atol=1e-5)
    tf.saved_model.save(model, tmp_path / "second")
    again = tuned(tensorflow, tmp_path / "second", x)[1]
    assert_allclose(tuned(tf, tmp_path / "second", x)[1], again, atol=1e-5)
    assert np.sum(again**2) < np.sum(ours**2) < np.sum(original(x) ** 2)


def test_the_example(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(EXAMPLES)
    runpy.run_path(EXAMPLES / "fine_tune.py")["main"](tmp_path)
    before, after = map(float, re.findall(r"accuracy \w+: (\S+)", capsys.readouterr().out))
    assert before < 0.7 < 0.95 < after
    signature = tensorflow.saved_model.load(str(tmp_path)).signatures["serving_default"]
    labels = signature(tensorflow.constant(1 - np.load(EXAMPLES / "demo_input.npy")))["label"]
    assert labels.numpy().tolist() == [b"horizontal", b"vertical", b"diagonal"]
