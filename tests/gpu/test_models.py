"""Small models of the benchmark's five kinds, and its training steps, with a count of host copies."""

import keras
import numpy as np
import pytest
import tensorflow
from keras import layers
from oracle import assert_same, plain, rand

import tensorlet as tf
from tensorlet.runtime.devices.gpu import namespace


@pytest.fixture(autouse=True)
def only_scalars_are_kept(monkeypatch):
    """These weights are so small that they would pass for constant tables, which are copied only once."""
    monkeypatch.setattr(namespace, "_MOST_KEPT_BYTES", 8)


def residual(x):
    x = layers.ReLU()(layers.BatchNormalization()(layers.Conv2D(4, 7, 2)(layers.ZeroPadding2D(3)(x))))
    x = layers.MaxPool2D(3, 2)(layers.ZeroPadding2D(1)(x))
    x = layers.ReLU()(layers.Conv2D(6, 1)(x) + layers.Conv2D(6, 3, padding="same")(x))
    return layers.Dense(5)(layers.GlobalAveragePooling2D()(x))


def inverted(x):
    hidden = layers.ReLU(6)(layers.BatchNormalization()(layers.Conv2D(8, 1, use_bias=False)(x)))
    hidden = layers.ReLU(6)(layers.DepthwiseConv2D(3, 2, "same")(hidden))
    return layers.Dense(5)(layers.GlobalAveragePooling2D()(layers.Conv2D(3, 1)(hidden)))


def encoder(x):
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x))
    return layers.LayerNormalization()(x + layers.Dense(8)(layers.Dense(16, activation="gelu")(x)))


MODELS = {
    "resnet": (residual, rand(2, 16, 16, 3)),
    "mobilenet": (inverted, rand(2, 9, 9, 3)),
    "encoder": (encoder, rand(2, 5, 8)),
    "lstm": (
        lambda x: layers.LSTM(6)(layers.Embedding(20, 4)(x)),
        rand(14, 5, dtype="int32", low=0, high=19),
    ),
    "mlp": (lambda x: layers.Dense(3)(layers.Dense(8, activation="relu")(x)), rand(2, 6)),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_model_stays_on_the_device(name, gpu, tmp_path):
    build, batch = MODELS[name]
    keras.utils.set_random_seed(0)
    x = keras.Input(batch.shape[1:], dtype=batch.dtype.name)
    model, archive = keras.Model(x, build(x)), keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", model.__call__, [tensorflow.TensorSpec(x.shape, x.dtype)])
    archive.write_out(str(tmp_path), verbose=False)

    with tf.device("GPU:0"):
        loaded = tf.saved_model.load(str(tmp_path))
        # The first call brings the graph's constants over.
        loaded.serve(tf.constant(batch[::-1]))
        x = tf.constant(batch)
        gpu.xp.traffic.clear()
        y = loaded.serve(x)
    # An embedding reads back one flag, which says that its ids are in range.
    assert gpu.xp.traffic == ({"checks": 1} if name == "lstm" else {})
    assert y.backing_device == loaded.variables[0].device == gpu.name
    assert_same(plain(y), plain(model(batch)), 1e-4)


def dense(x, first, first_bias, last, last_bias):
    return tf.matmul(tf.nn.relu(tf.matmul(x, first) + first_bias), last) + last_bias


def convnet(x, filters, bias, *rest):
    x = tf.nn.max_pool2d(tf.nn.relu(tf.nn.conv2d(x, filters, 1, "SAME") + bias), 2, 2, "VALID")
    return dense(tf.reshape(x, [x.shape[0], -1]), *rest)


NETWORKS = {
    dense: ((8, 6), [(6, 5), (5,), (5, 3), (3,)]),
    convnet: ((8, 4, 4, 1), [(3, 3, 1, 2), (2,), (8, 5), (5,), (5, 3), (3,)]),
}


def loss_of(network, x, labels, weights):
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, network(x, *weights)))


def trainer(network, wrap):
    input_shape, shapes = NETWORKS[network]
    x, labels = tf.constant(rand(*input_shape)), tf.identity(rand(8, dtype="int64", low=0, high=2))
    weights = [tf.Variable(rand(*shape, low=-1, high=1)) for shape in shapes]

    @wrap
    def step():
        with tf.GradientTape() as tape:
            loss = loss_of(network, x, labels, weights)
        for weight, gradient in zip(weights, tape.gradient(loss, weights)):
            weight.assign_sub(0.05 * gradient)
        return loss

    return step, weights


@pytest.mark.parametrize("wrap", [lambda step: step, tf.function], ids=["eager", "traced"])
@pytest.mark.parametrize("network", NETWORKS)
def test_a_training_step_stays_on_the_device(network, wrap, gpu):
    step, wanted_weights = trainer(network, wrap)
    wanted = [step() for _ in range(3)]
    with tf.device("GPU:0"):
        step, weights = trainer(network, wrap)
        losses = [step()]
        gpu.xp.traffic.clear()
        losses += [step(), step()]
    # Each step reads back one flag, which says that its labels are in range.
    assert gpu.xp.traffic == {"checks": 2}
    assert_same(plain([losses, weights]), plain([wanted, wanted_weights]), 1e-4)


@pytest.mark.parametrize("wrap", [lambda step: step, tf.function], ids=["eager", "traced"])
def test_mirrored_training_equals_training_on_one_device(wrap, context):
    step, wanted = trainer(convnet, wrap)
    step(), step()
    strategy = tf.distribute.MirroredStrategy(["GPU:0", "GPU:1"])
    input_shape, shapes = NETWORKS[convnet]
    with strategy.scope():
        weights = [tf.Variable(rand(*shape, low=-1, high=1)) for shape in shapes]
        optimizer = tf.optimizers.SGD(0.05)
    x, labels = rand(*input_shape), rand(8, dtype="int64", low=0, high=2)
    shares = strategy.experimental_distribute_values_from_function(
        lambda place: [tf.constant(np.split(each, 2)[place.replica_id_in_sync_group]) for each in (x, labels)]
    )

    def replica_step(x, labels):
        with tf.GradientTape() as tape:
            loss = loss_of(convnet, x, labels, weights) / 2
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))

    run = wrap(lambda: strategy.run(replica_step, args=shares))
    run(), run()
    gpus = context.devices[1:]
    assert [each.xp.traffic["downloads"] for each in gpus] == [0, 0]
    for index, gpu in enumerate(gpus):
        copies = [strategy.experimental_local_results(weight)[index] for weight in weights]
        assert {copy.device for copy in copies} == {gpu.name}
        assert_same(plain(copies), plain(wanted), 1e-4)
