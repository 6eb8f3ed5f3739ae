"""`tf.function`: from Python functions to graph functions, and calls to those."""
