"""The names of `tf.compat.v1` for building graphs and running them in sessions."""
