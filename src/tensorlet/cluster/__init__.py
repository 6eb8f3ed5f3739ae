"""Work across processes, over gRPC with TensorFlow's protocol."""
