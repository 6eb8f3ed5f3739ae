"""Exports the benchmark's models with Keras 3 and real TensorFlow: `python bench/models.py FOLDER NAME...`.

Each has a free batch size, an input `x` and an output `y`. Weights are random and seeded.
"""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers


def calibrated(model):
    """Gives batch norms the statistics of real activations, without which outputs vanish."""
    generator = np.random.default_rng(0)
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
            layer.beta.assign(generator.normal(0, 0.1, layer.beta.shape))
    model(generator.normal(size=(4, *model.input_shape[1:])).astype("float32"), training=True)
    return model


def application(name, size=224):
    build = getattr(keras.applications, name)
    return lambda: calibrated(build(weights=None, input_shape=(size, size, 3), classifier_activation=None))


def encoder():
    hidden = x = keras.Input((128, 768))
    for _ in range(6):
        hidden = layers.LayerNormalization()(hidden + layers.MultiHeadAttention(12, 64)(hidden, hidden))
        widened = layers.Dense(3072, activation="gelu")(hidden)
        hidden = layers.LayerNormalization()(hidden + layers.Dense(768)(widened))
    return keras.Model(x, hidden)


def lstm():
    return keras.Sequential(
        [keras.Input((100,), dtype="int32"), layers.Embedding(10000, 128), layers.LSTM(256)]
    )


def mlp():
    hidden = [layers.Dense(128, activation="relu") for _ in range(3)]
    return keras.Sequential([keras.Input((64,)), *hidden, layers.Dense(10)])


def odd_unet():
    """Odd channel counts and sizes, with concatenation, pooling and upsampling."""
    hidden = x = keras.Input((92, 124, 5))
    skips = []
    for channels in (19, 37):
        for _ in range(2):
            hidden = layers.Conv2D(channels, 3, padding="same", activation="elu")(hidden)
        skips.append(hidden)
        hidden = layers.MaxPool2D()(hidden)
    hidden = layers.SeparableConv2D(75, 5, padding="same", activation="swish")(hidden)
    for channels in (37, 19):
        hidden = layers.Concatenate()([layers.UpSampling2D()(hidden), skips.pop()])
        hidden = layers.Conv2D(channels, 3, padding="same", activation="relu")(hidden)
    return keras.Model(x, layers.Conv2D(3, 1)(hidden))


def gru():
    recurrent = layers.Bidirectional(layers.GRU(100, return_sequences=True))
    return keras.Sequential(
        [keras.Input((80, 40)), layers.Conv1D(72, 5, activation="relu"), recurrent, layers.Dense(29)]
    )


MODELS = {
    "resnet50": application("ResNet50"),
    "mobilenet_v2": application("MobileNetV2"),
    "encoder": encoder,
    "lstm": lstm,
    "mlp": mlp,
    "efficientnet_b0": application("EfficientNetB0"),
    "densenet121": application("DenseNet121"),
    "inception_v3": application("InceptionV3", 299),
    "odd_unet": odd_unet,
    "gru": gru,
}


def export(name, folder):
    keras.utils.set_random_seed(0)
    model = MODELS[name]()
    spec = tf.TensorSpec(model.input_shape, model.inputs[0].dtype, name="x")
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", lambda x: {"y": model(x, training=False)}, input_signature=[spec])
    archive.write_out(str(folder / "model"), verbose=False)
    generator, shape = np.random.default_rng(1), (32, *model.input_shape[1:])
    x = generator.integers(0, 10000, shape) if spec.dtype.is_integer else generator.normal(size=shape)
    x = x.astype(spec.dtype.name)
    np.save(folder / "y.npy", model(x, training=False).numpy())
    np.save(folder / "x.npy", x)


if __name__ == "__main__":
    for name in sys.argv[2:]:
        export(name, Path(sys.argv[1]) / name)
