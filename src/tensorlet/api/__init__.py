"""TensorFlow's Python names. Each function converts its arguments and calls down."""
