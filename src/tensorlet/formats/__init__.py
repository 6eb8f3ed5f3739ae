"""TensorFlow's file formats: bytes to arrays and back."""
