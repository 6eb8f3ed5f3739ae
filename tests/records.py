"""Serialized examples for the parsing tests, written by TensorFlow."""

import numpy as np
from tensorflow import train


def texts(*values):
    return np.array([value.encode() if isinstance(value, str) else value for value in values], object)


def text(value):
    return texts(value).reshape(())


def feature(values):
    """None is a feature with no list, and a type is an empty list of that type."""
    if values is None:
        return train.Feature()
    kind, values = (values, []) if isinstance(values, type) else (type(values[0]), values)
    return train.Feature(
        **{{bytes: "bytes_list", int: "int64_list", float: "float_list"}[kind]: {"value": values}}
    )


def _features(features):
    return {"feature": {key: feature(values) for key, values in features.items()}}


def example(**features):
    return train.Example(features=_features(features)).SerializeToString()


def sequence_example(context, **lists):
    steps = {key: {"feature": list(map(feature, values))} for key, values in lists.items()}
    return train.SequenceExample(
        context=_features(context), feature_lists={"feature_list": steps}
    ).SerializeToString()
