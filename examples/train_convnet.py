"""Trains a small convolutional network to tell which way a line runs.

python examples/train_convnet.py
"""

import numpy as np
from line_pictures import CLASSES, draw

import tensorlet as tf


class ConvNet(tf.Module):
    def __init__(self):
        super().__init__()
        self.filters = [tf.Variable(tf.random.normal([3, 3, depth, 8], stddev=0.2)) for depth in (1, 8)]
        self.biases = [tf.Variable(tf.zeros([8])) for _ in self.filters]
        self.dense = tf.Variable(tf.random.normal([2 * 2 * 8, len(CLASSES)], stddev=0.2))

    @tf.function
    def __call__(self, x):
        for filters, bias in zip(self.filters, self.biases):
            x = tf.nn.max_pool2d(tf.nn.relu(tf.nn.conv2d(x, filters, 1, "SAME") + bias), 2, 2, "VALID")
        return tf.reshape(x, [-1, 2 * 2 * 8]) @ self.dense


def main():
    tf.random.set_seed(0)
    generator = np.random.default_rng(0)
    model, optimizer = ConvNet(), tf.optimizers.Adam(0.01)

    @tf.function
    def step(pictures, labels):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, model(pictures)))
        weights = model.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
        return loss

    for number in range(101):
        loss = step(*draw(generator, 32))
        if number % 25 == 0:
            print(f"step {number}: loss {float(loss):.3f}")
    pictures, labels = draw(generator, 300)
    print(f"accuracy: {np.mean(np.argmax(model(pictures), 1) == labels):.2f}")


if __name__ == "__main__":
    main()
