"""Random ops, which give TensorFlow's numbers for a seed wherever they can."""
