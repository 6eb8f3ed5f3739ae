"""Functions whose time is in a loop. Every engine must give the same answer."""

import engines
import numpy as np
import turns
from report import Table

from sections.training import reference_losses, with_first_losses


def _normal(generator, *shape):
    return generator.normal(0, shape[-2] ** -0.5, shape).astype("float32")


def lstm_training(tf, generator, steps=50, batch=32, inputs=64, units=128):
    x = tf.constant(_normal(generator, steps, batch, inputs))
    weights = [tf.Variable(_normal(generator, size, 4 * units)) for size in (inputs, units, 1)]

    def turn(t, h, c, outputs):
        gates = x[t] @ weights[0] + h @ weights[1] + weights[2]
        entering, forgetting, candidate, leaving = tf.split(gates, 4, 1)
        c = tf.sigmoid(forgetting) * c + tf.sigmoid(entering) * tf.tanh(candidate)
        h = tf.sigmoid(leaving) * tf.tanh(c)
        return t + 1, h, c, outputs.write(t, h)

    def step():
        start = 0, tf.zeros([batch, units]), tf.zeros([batch, units]), tf.TensorArray(tf.float32, steps)
        with tf.GradientTape() as tape:
            outputs = tf.while_loop(lambda t, *_: t < steps, turn, start, maximum_iterations=steps)[3]
            loss = tf.reduce_mean(outputs.stack() ** 2)
        for weight, gradient in zip(weights, tape.gradient(loss, weights)):
            weight.assign_sub(gradient)
        return loss

    return step, ()


def greedy_decoding(tf, generator, steps=48, width=256, words=4000, layers=2):
    embedding = tf.constant(_normal(generator, words, width) * 20)
    shapes = [(width, 3 * width), (width, 4 * width), (4 * width, width)]
    weights = [[tf.constant(_normal(generator, *shape)) for shape in shapes] for _ in range(layers)]

    def decode(prompt):
        word, score, caches = prompt[0], 0.0, [tf.zeros([steps, 2, width])] * layers
        for t in tf.range(steps):
            x, caches = embedding[word][None], list(caches)
            for layer, (attention, expand, project) in enumerate(weights):
                parts = tf.reshape(x @ attention, [3, width])
                caches[layer] = cache = tf.tensor_scatter_nd_update(caches[layer], [[t]], parts[None, 1:])
                matches = tf.matmul(parts[:1], cache[:, 0], transpose_b=True) / 16
                x += tf.nn.softmax(tf.where(tf.range(steps) <= t, matches, -1e9)) @ cache[:, 1]
                x = tf.tanh(x + tf.nn.relu(x @ expand) @ project)
            logits = tf.matmul(x, embedding, transpose_b=True)[0]
            score += tf.reduce_max(logits)
            word = prompt[t + 1] if t + 1 < len(prompt) else tf.argmax(logits, output_type=tf.int32)
        return score

    return decode, (tf.constant(generator.integers(0, words, 8), tf.int32),)


def viterbi(tf, generator, steps=200, states=20):
    transitions = tf.constant(_normal(generator, states, states))

    def best_path(emissions):
        scores, pointers = emissions[0], tf.TensorArray(tf.int32, steps)
        for t in tf.range(1, steps):
            reached = scores[:, None] + transitions
            pointers = pointers.write(t, tf.argmax(reached, 0, tf.int32))
            scores = tf.reduce_max(reached, 0) + emissions[t]
        state, changes = tf.argmax(scores, 0, tf.int32), 0.0
        for t in tf.range(steps - 1, 0, -1):
            before = pointers.read(t)[state]
            if before != state:
                changes += 1.0
            state = before
        return tf.reduce_max(scores) + changes

    return best_path, (tf.constant(_normal(generator, steps, states)),)


PROGRAMS = {
    "training step of an LSTM, 128 units, 50 steps, batch 32": lstm_training,
    "greedy decoding with a key-value cache, 48 words": greedy_decoding,
    "Viterbi, 20 states, 200 steps": viterbi,
}


def program(engine, name):
    tf = engines.package(engine)
    function, arguments = PROGRAMS[name](tf, np.random.default_rng(0))
    traced = tf.function(function, jit_compile=True) if engine == "xla" else tf.function(function)
    return with_first_losses(lambda: traced(*arguments).numpy())


def run(options):
    table = Table("Loops in a traced function")
    with turns.workers(options, ("tensorlet", "tensorflow", "xla")) as team:
        for name in PROGRAMS:
            table.add(
                name,
                "ms",
                turns.race(options, team, program, name, expected=reference_losses, tolerance=1e-4),
            )
    return table
