"""`tf.optimizers`: Keras's optimizers, without Keras."""
