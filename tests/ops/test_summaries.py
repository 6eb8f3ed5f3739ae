import numpy as np
import tensorflow
from oracle import Op, Program, rand, table


def described(tf, name, **arguments):
    """A summary as TensorFlow reads it, with its images decoded: two encoders give different files."""
    traced = tf.function(lambda: getattr(tf.raw_ops, name)(**arguments), autograph=False)
    summary = tensorflow.compat.v1.Summary.FromString(traced().numpy())
    pixels = [tensorflow.io.decode_png(value.image.encoded_image_string) for value in summary.value]
    for value in summary.value:
        value.image.ClearField("encoded_image_string")
    return [str(summary), pixels]


def images(batch, **attrs):
    return Program("ImageSummary", lambda tf: described(tf, "ImageSummary", tag="t", tensor=batch, **attrs))


def merged(*tags):
    def run(tf):
        return tf.raw_ops.MergeSummary(
            inputs=[tf.raw_ops.ScalarSummary(tags=tag, values=2.0) for tag in tags]
        )

    return Program("MergeSummary", run)


SPOILED = rand(1, 3, 4, 3)
SPOILED[0, 1, 2, 1] = np.nan

test_cases = table(
    [
        Op("ScalarSummary", [b"a", b"b"], rand(2)),
        Op("ScalarSummary", b"steps", np.array(7)),
        Op("ScalarSummary", b"a", rand(2)).fails(),
        Op("HistogramSummary", b"h", rand(50, dtype="int32", low=-9, high=99).astype("float32") / 8),
        Op("HistogramSummary", b"h", rand(0)),
        Op("HistogramSummary", b"h", SPOILED).fails(),
        Op("AudioSummaryV2", b"a", rand(4, 9, 2, low=-1, high=1), 8000.0),
        Op("AudioSummaryV2", b"a", rand(2, 9), 8000.0, max_outputs=1),
        Op("TensorSummaryV2", b"t", rand(2, 3), b"\x12\x01n"),
        Op("TensorSummaryV2", b"t", np.array([b"some", b"text"], object), b""),
        images(rand(4, 3, 5, 3)),
        images(rand(2, 3, 5, 1, low=0), max_images=1),
        images(rand(1, 3, 5, 4, dtype="uint8", low=0, high=255)),
        images(SPOILED),
        images(rand(1, 3, 5, 2)).fails(),
        merged("a", "b"),
        merged("a", "a").fails(),
    ]
)
