"""Says so when a program reaches for a part of TensorFlow that tensorlet leaves out."""

_LEFT_OUT = {
    "keras": "Keras. It runs SavedModels that Keras exported, with tf.saved_model.load",
    "data": "tf.data. Feed NumPy arrays or tensors instead",
    "lite": "TensorFlow Lite",
    "tpu": "TPU support",
    "estimator": "Estimators. It runs the SavedModels that they exported",
    "feature_column": "feature columns. It runs saved models that use them",
    "summary": "TensorBoard summaries",
    "profiler": "TensorFlow's profiler",
    "contrib": "tf.contrib",
    "layers": "the TF1 layers",
}


def explain(module: str, attribute: str) -> str:
    message = f"module '{module}' has no attribute '{attribute}'"
    return (
        f"{message}: tensorlet does not include {_LEFT_OUT[attribute]}."
        if attribute in _LEFT_OUT
        else message
    )
