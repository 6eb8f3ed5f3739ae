"""Trains the demo model with real TensorFlow, and exports it with a sample input.

    python examples/export_demo_model.py

The model sorts 8 x 8 pictures of one noisy line into horizontal, vertical and diagonal.
"""

from pathlib import Path

import numpy as np
import tensorflow as tf
from line_pictures import CLASSES, draw

HERE = Path(__file__).parent


class LineClassifier(tf.Module):
    def __init__(self):
        self.filters = tf.Variable(tf.random.normal([3, 3, 1, 8], stddev=0.3), name="filters")
        self.shift = tf.Variable(tf.zeros([8]), name="shift")
        self.weights = tf.Variable(tf.random.normal([8, len(CLASSES)], stddev=0.3), name="weights")
        self.bias = tf.Variable(tf.zeros([len(CLASSES)]), name="bias")

    @tf.function(input_signature=[tf.TensorSpec([None, 8, 8, 1])])
    def __call__(self, x):
        features = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, self.filters, 1, "SAME"), self.shift))
        return tf.reduce_max(features, [1, 2]) @ self.weights + self.bias

    @tf.function(input_signature=[tf.TensorSpec([None, 8, 8, 1])])
    def classify(self, x):
        logits = self(x)
        return {"label": tf.gather(CLASSES, tf.argmax(logits, 1)), "probabilities": tf.nn.softmax(logits)}


def main():
    tf.random.set_seed(0)
    generator, model = np.random.default_rng(0), LineClassifier()
    for _ in range(300):
        pictures, labels = draw(generator, 64)
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, model(pictures)))
        for variable, gradient in zip(model.variables, tape.gradient(loss, model.variables)):
            variable.assign_sub(0.1 * gradient)
    tf.saved_model.save(model, str(HERE / "demo_model"), signatures=model.classify)
    np.save(HERE / "demo_input.npy", draw(generator, len(CLASSES))[0])


if __name__ == "__main__":
    main()
