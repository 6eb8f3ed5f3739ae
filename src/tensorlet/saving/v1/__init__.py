"""The files of TensorFlow 1: MetaGraphs, their checkpoints, and SavedModels without objects."""
