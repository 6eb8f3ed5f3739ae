"""From `--input` arguments to the batches that a model is called with."""
