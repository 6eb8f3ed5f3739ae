"""Traced training steps with plain SGD at batch 64. Every engine must give the same losses."""

import engines
import numpy as np
import turns
from report import Table

BATCH, LEARNING_RATE, CHECKED_STEPS = 64, 0.05, 5


def mlp(tf, x, first, first_bias, last, last_bias):
    return tf.matmul(tf.nn.relu(tf.matmul(x, first) + first_bias), last) + last_bias


def convnet(tf, x, *weights):
    for filters, bias in (weights[0:2], weights[2:4]):
        x = tf.nn.max_pool2d(tf.nn.relu(tf.nn.conv2d(x, filters, 1, "SAME") + bias), 2, 2, "VALID")
    return mlp(tf, tf.reshape(x, [BATCH, -1]), *weights[4:])


#: Each network's function, input shape and weight shapes. Every weight is followed by a bias.
NETWORKS = {
    "MLP 784-256-10": (mlp, (784,), [(784, 256), (256, 10)]),
    "convnet 16-32-64-10": (
        convnet,
        (28, 28, 1),
        [(3, 3, 1, 16), (3, 3, 16, 32), (7 * 7 * 32, 64), (64, 10)],
    ),
}


def starting_point(network):
    """Inputs, labels and weights, the same in every process."""
    _, input_shape, weight_shapes = NETWORKS[network]
    generator, weights = np.random.default_rng(0), []
    for shape in weight_shapes:
        weights += [generator.normal(0, np.prod(shape[:-1]) ** -0.5, shape), np.zeros(shape[-1])]
    x = generator.normal(size=(BATCH, *input_shape)).astype("float32")
    return x, generator.integers(0, 10, BATCH), [weight.astype("float32") for weight in weights]


def training_step(engine, network, traced=True):
    tf, forward = engines.package(engine), NETWORKS[network][0]
    x, labels, weights = starting_point(network)
    x, labels, weights = tf.constant(x), tf.constant(labels), [tf.Variable(weight) for weight in weights]

    def step(x, labels):
        with tf.GradientTape() as tape:
            logits = forward(tf, x, *weights)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        for weight, gradient in zip(weights, tape.gradient(loss, weights)):
            weight.assign_sub(LEARNING_RATE * gradient)
        return loss

    if traced:
        step = tf.function(step, jit_compile=True) if engine == "xla" else tf.function(step)
    return with_first_losses(lambda: step(x, labels).numpy())


def with_first_losses(call):
    return call, [float(call()) for _ in range(CHECKED_STEPS)]


def reference_losses(answers):
    """TensorFlow's losses, or else another peer's."""
    return next(
        (losses for engine, losses in answers.items() if engine != "tensorlet"), answers.get("tensorlet")
    )


def run(options):
    table = Table(f"A traced training step (batch {BATCH}, SGD)")
    with turns.workers(options, ("tensorlet", "tensorflow", "xla")) as team:
        for network in NETWORKS:
            outcomes = turns.race(
                options, team, training_step, network, expected=reference_losses, tolerance=1e-4
            )
            table.add(network, "ms", outcomes)
    return table
