"""Fine-tunes a model that TensorFlow exported, and saves it for either library to load.

    python examples/fine_tune.py [FOLDER]

The demo model has seen only bright lines on a dark ground. Here it learns dark lines on a bright one.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from line_pictures import draw

import tensorlet as tf


def main(folder):
    model = tf.saved_model.load(Path(__file__).parent / "demo_model")
    weights = model.signatures["serving_default"].trainable_variables
    optimizer = tf.optimizers.Adam(0.02)
    generator = np.random.default_rng(1)

    def inverted(count):
        pictures, labels = draw(generator, count)
        return 1 - pictures, labels

    def accuracy(classifier):
        pictures, labels = inverted(300)
        return np.mean(np.argmax(classifier(pictures), 1) == labels)

    @tf.function
    def step(pictures, labels):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, model(pictures)))
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))

    print(f"accuracy before: {accuracy(model):.2f}")
    for _ in range(200):
        step(*inverted(32))
    tf.saved_model.save(model, folder)
    print(f"accuracy after: {accuracy(tf.saved_model.load(folder)):.2f}")
    print(f"saved in {folder}")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else tempfile.mkdtemp(prefix="fine-tuned-"))
