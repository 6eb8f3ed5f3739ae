"""The functions of `tf.linalg`."""
