"""`tf.random`, dropout and the initializers."""
