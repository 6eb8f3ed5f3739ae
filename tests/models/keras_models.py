"""Small Keras models that use its layers between them, and a way to export one with TensorFlow."""

import keras
import numpy as np
import tensorflow
from keras import layers
from oracle import rand

WORDS = np.array(["The cat sat.", "a dog, barks loudly", "", "über CAT", "dog", "cat"], object)


def floats(*shape):
    return lambda batch: rand(batch, *shape)


def pixels(*shape):
    return lambda batch: rand(batch, *shape, low=0, high=255)


def ids(*shape):
    """Each row ends in another number of zeros, which stand for padding."""

    def make(batch):
        values = rand(batch, *shape, dtype="int32", low=1, high=9)
        for row in range(batch):
            values[row, shape[0] - row :] = 0
        return values

    return make


def texts(*shape):
    return lambda batch: WORDS[rand(batch, *shape, dtype="int32", low=0, high=len(WORDS) - 1)]


def each(*branches):
    return lambda x: [branch(x) for branch in branches]


def masked(*branches):
    return lambda x: each(*branches)(layers.Embedding(10, 6, mask_zero=True)(x))


def attending(layer, **options):
    return lambda x: layer(x, x, **options)


def paired(layer):
    return lambda x: layer([x, keras.ops.tanh(x)])


def adapted(layer, data):
    layer.adapt(data)
    return layer


def in_all_ranks(rank):
    """Convolution, pooling and reshaping layers with `rank` spatial axes."""

    def layer(name, *args, **kwargs):
        return getattr(layers, name.format(f"{rank}D"))(*args, **kwargs)

    first = {"data_format": "channels_first"}
    branches = [
        layer("Conv{}", 5, 3, strides=2, padding="same", activation="relu"),
        layer("Conv{}", 6, 2, dilation_rate=2),
        layer("Conv{}Transpose", 3, 3, strides=2, padding="same"),
        layer("Conv{}Transpose", 3, 2, strides=3),
        layer("MaxPooling{}", 3, 2, padding="same"),
        layer("MaxPooling{}", 2, **first),
        layer("AveragePooling{}", 3, 2, padding="same"),
        layer("GlobalMaxPooling{}"),
        layer("GlobalAveragePooling{}", keepdims=True),
        layer("ZeroPadding{}", 2),
        layer("Cropping{}", 1),
        layer("UpSampling{}", 2),
        layer("SpatialDropout{}", 0.5),
    ]
    if rank < 3:
        branches += [
            layer("DepthwiseConv{}", 3, strides=2, depth_multiplier=2, padding="same"),
            layer("SeparableConv{}", 5, 3, dilation_rate=2, padding="same"),
        ]
    return each(*branches)


def text_vectors(mode, **options):
    return adapted(layers.TextVectorization(output_mode=mode, **options), WORDS.astype(str))


def application(build):
    """Its batch norms get the statistics of real activations, without which outputs vanish."""
    model = build(weights=None, input_shape=(48, 48, 3), classes=10, classifier_activation=None)
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
    model(pixels(48, 48, 3)(16), training=True)
    return model


ACTIVATIONS = """celu elu exponential gelu glu hard_shrink hard_sigmoid hard_silu hard_tanh leaky_relu log_sigmoid
log_softmax mish relu6 selu sigmoid silu soft_shrink softmax softplus softsign sparse_plus sparsemax squareplus
tanh_shrink""".split()  # noqa: SIM905
RESIZINGS = ("bilinear", "nearest", "bicubic", "lanczos3", "lanczos5")

#: For each model, what makes a batch of its input, and what makes the function that applies its layers.
MODELS = {
    "mobilenet_v3": (pixels(48, 48, 3), lambda: application(keras.applications.MobileNetV3Small)),
    "masked_lstm": (ids(7), lambda: masked(layers.Bidirectional(layers.LSTM(5, return_sequences=True)))),
    "masked_gru": (
        ids(7),
        lambda: masked(
            layers.GRU(5, go_backwards=True, return_state=True),
            layers.GRU(4, reset_after=False, unroll=True),
            layers.GlobalAveragePooling1D(),
        ),
    ),
    "cells": (
        floats(6, 3),
        lambda: each(
            layers.SimpleRNN(4, return_sequences=True),
            layers.RNN([layers.LSTMCell(4), layers.GRUCell(3), layers.SimpleRNNCell(2)]),
            layers.TimeDistributed(layers.Dense(3)),
            keras.Sequential([layers.Masking(), layers.Bidirectional(layers.GRU(3), merge_mode="mul")]),
        ),
    ),
    "stateful": (floats(5, 3), lambda: each(layers.LSTM(4, stateful=True), layers.GRU(4, stateful=True))),
    "conv_lstm_1d": (floats(3, 6, 2), lambda: layers.ConvLSTM1D(3, 3, strides=2)),
    "conv_lstm_2d": (
        floats(3, 6, 5, 2),
        lambda: layers.ConvLSTM2D(3, 3, padding="same", return_sequences=True),
    ),
    "conv_lstm_3d": (floats(2, 4, 4, 3, 2), lambda: layers.ConvLSTM3D(2, 2)),
    "attention": (
        ids(7),
        lambda: masked(
            attending(layers.MultiHeadAttention(2, 4), use_causal_mask=True),
            attending(layers.GroupQueryAttention(4, 4, 2), return_attention_scores=True),
            paired(layers.Attention(use_scale=True)),
            paired(layers.Attention(score_mode="concat")),
            paired(layers.AdditiveAttention()),
        ),
    ),
    "image_attention": (
        floats(4, 5, 6),
        lambda: attending(layers.MultiHeadAttention(2, 3, attention_axes=(1, 2))),
    ),
    "spatial_1d": (
        floats(11, 4),
        lambda: each(in_all_ranks(1), layers.Conv1D(3, 3, padding="causal", dilation_rate=2)),
    ),
    "spatial_2d": (floats(9, 8, 4), lambda: in_all_ranks(2)),
    "spatial_3d": (floats(5, 6, 7, 4), lambda: in_all_ranks(3)),
    "grouped": (floats(7, 8, 4), lambda: each(layers.Conv2D(6, 3, groups=2), layers.Conv2D(4, 1, groups=4))),
    "normalization": (
        floats(5, 4, 8),
        lambda: each(
            layers.BatchNormalization(axis=1),
            layers.LayerNormalization(axis=(2, 3)),
            layers.GroupNormalization(4),
            layers.RMSNormalization(),
            layers.UnitNormalization(),
            layers.SpectralNormalization(layers.Dense(3)),
            adapted(layers.Normalization(), rand(9, 5, 4, 8)),
        ),
    ),
    "reshaping_and_merging": (
        floats(4, 6),
        lambda: each(
            keras.Sequential([layers.Permute((2, 1)), layers.Flatten(), layers.RepeatVector(2)]),
            layers.Reshape((-1, 3)),
            layers.EinsumDense("abc,cde->abde", (4, 2, 3), bias_axes="de"),
            paired(layers.Dot((2, 2), normalize=True)),
            *(paired(getattr(layers, name)()) for name in ("Subtract", "Average", "Maximum", "Minimum")),
        ),
    ),
    "activations": (
        floats(3, 8),
        lambda: each(*map(layers.Activation, ACTIVATIONS), layers.PReLU("ones"), layers.ReLU(1.5, 0.1, 0.2)),
    ),
    "images": (
        pixels(9, 12, 3),
        lambda: each(
            *(layers.Resizing(5, 14, method) for method in RESIZINGS),
            layers.Resizing(4, 4, antialias=True, crop_to_aspect_ratio=True),
            layers.Resizing(6, 6, pad_to_aspect_ratio=True),
            layers.UpSampling2D(interpolation="bilinear"),
            layers.CenterCrop(4, 5),
            layers.Rescaling(1 / 255, -0.5),
            layers.AutoContrast(),
            layers.Solarization(),
            layers.RandomFlip(),
            layers.RandomCrop(4, 4),
        ),
    ),
    "augmentation": (
        pixels(9, 12, 3),
        lambda: each(
            *(
                lambda x, layer=layer: layer(x, training=True)
                for layer in (
                    layers.RandomRotation((0.1, 0.1)),
                    layers.RandomZoom((0.2, 0.2)),
                    layers.RandomTranslation((0.1, 0.1), (0.2, 0.2)),
                    layers.RandomBrightness((0.1, 0.1)),
                    layers.RandomHue((0.1, 0.1)),
                    layers.RandomSharpness((0.8, 0.8)),
                )
            )
        ),
    ),
    "audio": (
        floats(400),
        lambda: each(
            layers.MelSpectrogram(64, 32, num_mel_bins=8),
            keras.Sequential(
                [layers.Reshape((400, 1)), layers.STFTSpectrogram("magnitude", 32, 16, window=None)]
            ),
        ),
    ),
    "numbers": (
        ids(4),
        lambda: each(
            *(layers.CategoryEncoding(10, mode) for mode in ("one_hot", "multi_hot", "count")),
            layers.IntegerLookup(vocabulary=[1, 4, 7], num_oov_indices=2),
            layers.IntegerLookup(vocabulary=[1, 4, 7], output_mode="multi_hot"),
            layers.Hashing(5, salt=[1, 2]),
            layers.Discretization([2.0, 5.5]),
            lambda x: layers.HashedCrossing(7)((x[:, 0], x[:, 1])),
        ),
    ),
    "text": (
        texts(1),
        lambda: each(
            text_vectors("int", output_sequence_length=5),
            text_vectors("int", split="character"),
            text_vectors("count", ngrams=2),
            text_vectors("tf_idf"),
            layers.StringLookup(vocabulary=["cat", "dog"], output_mode="one_hot"),
            layers.Hashing(11, mask_value=""),
        ),
    ),
}


def export(name, folder):
    """Saves a model, and returns (input, outputs) for two calls of it, in order."""
    keras.utils.set_random_seed(0)
    make_input, make_layers = MODELS[name]
    batches = [make_input(size) for size in ((3, 3) if name == "stateful" else (1, 4))]
    dtype = tensorflow.as_dtype(batches[0].dtype)
    shape = (3 if name == "stateful" else None, *batches[0].shape[1:])
    x = keras.Input(batch_shape=shape, dtype=dtype.name)
    model = keras.Model(x, tensorflow.nest.flatten(make_layers()(x)))
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", model.__call__, [tensorflow.TensorSpec(shape, dtype)])
    archive.write_out(str(folder), verbose=False)
    loaded = tensorflow.saved_model.load(str(folder))
    return [(batch, [y.numpy() for y in tensorflow.nest.flatten(loaded.serve(batch))]) for batch in batches]
