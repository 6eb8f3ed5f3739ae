"""Older and newer versions of everyday ops, which no Python function uses but saved graphs hold."""

import numpy as np
import pytest
import tensorflow
from oracle import Op, Program, assert_same, plain, rand, table

import tensorlet

ROWS, IDS = rand(5, 3), np.int32([0, 0, 1, 3, 3])
IMAGES, FILTER, VOLUMES = rand(2, 6, 5, 3), rand(3, 2, 3, 4), rand(1, 4, 4, 4, 2)
SQUARES = rand(2, 3, 3) @ rand(2, 3, 3).mT + np.eye(3, dtype="float32")
WAVES = rand(2, 3, 4, 2, dtype="complex64")
ONES, TWOS = [1] * 4, [1, 2, 2, 1]
SEED = np.int64([3, 4])
LABELS = np.int64([[0, 0], [0, 1], [1, 0]]), np.int32([1, 2, 3])


def seeded(name, **arguments):
    def run(tf):
        tf.random.set_seed(1)
        result = getattr(tf.raw_ops, name)(**arguments, seed=5, seed2=6)
        tf.random.set_seed(None)
        return result

    return Program(name, run)


def skipped(tf):
    state = tf.Variable(np.int64([1, 2, 3]))
    tf.raw_ops.RngSkip(resource=state.handle, algorithm=np.int64(1), delta=np.int64(7))
    return state.read_value()


def counted_segments(kind):
    def run(tf):
        name = f"UnsortedSegment{kind}" if tf is tensorflow else f"Segment{kind}V2"
        return getattr(tf.raw_ops, name)(data=ROWS, segment_ids=IDS, num_segments=5)

    return Program(f"Segment{kind}V2", run)


def convolution_gradient(kind):
    def run(tf):
        given = {"input": IMAGES, "filter": FILTER, "out_backprop": rand(2, 3, 3, 4)}
        if tf is tensorflow:  # It has kernels only for the first version.
            given[kind.lower() + "_sizes"] = given.pop(kind.lower()).shape
        name = f"Conv2DBackprop{kind}" + "V2" * (tf is tensorlet)
        return getattr(tf.raw_ops, name)(**given, strides=TWOS, padding="SAME")

    return Program(f"Conv2DBackprop{kind}V2", run)


def placeholder(tf):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        x = (tf.raw_ops.Placeholder if tf is tensorflow else tf.raw_ops.PlaceholderV2)(
            dtype=tf.float32, shape=[None, 3]
        )
        return [x.shape, session.run(x + 1, {x: ROWS})]


def pooled_twice(tf):
    window = {"ksize": TWOS, "strides": TWOS, "padding": "SAME"}
    _, places = tf.raw_ops.MaxPoolWithArgmax(input=IMAGES, **window)
    grad = rand(*IMAGES.shape, seed=1)
    if tf is tensorflow:  # It has the other op only for GPUs.
        return tf.gather(grad.reshape(2, -1), places, batch_dims=1)
    return tf.raw_ops.MaxPoolGradGradWithArgmax(input=IMAGES, grad=grad, argmax=places, **window)


def pooled_volumes_twice(tf):
    window = {"ksize": [1, 2, 2, 2, 1], "strides": [1, 2, 2, 2, 1], "padding": "VALID"}
    pooled = tf.raw_ops.MaxPool3D(input=VOLUMES, **window)
    return tf.raw_ops.MaxPool3DGradGrad(orig_input=VOLUMES, orig_output=pooled, grad=VOLUMES * 3, **window)


def fused_depthwise(tf):
    if tf is tensorflow:
        return tf.nn.relu(tf.nn.depthwise_conv2d(IMAGES, FILTER, ONES, "SAME") + rand(12))
    attrs = {"strides": ONES, "padding": "SAME", "fused_ops": ["BiasAdd", "Relu"]}
    return tf.raw_ops._FusedDepthwiseConv2dNative(input=IMAGES, filter=FILTER, args=[rand(12)], **attrs)


def anonymous_table(name, values, **attrs):
    def run(tf):
        ops, keys = tf.raw_ops, np.int64([4, 9])
        handle = getattr(ops, name)(value_dtype=tf.float32, **attrs)
        ops.LookupTableInsertV2(table_handle=handle, keys=keys, values=values)
        return ops.LookupTableFindV2(table_handle=handle, keys=keys + [0, 1], default_value=values[1] * 0)  # noqa: RUF005

    return Program(name, run)


def old_table(name, fill, values, **attrs):
    """The first tables, whose handles are references to strings."""

    def run(tf):
        ops, keys = tf.raw_ops, np.int64([4, 9])
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            handle = getattr(ops, name)(value_dtype=tf.float32, **attrs)
            session.run(getattr(ops, fill)(table_handle=handle, keys=keys, values=values))
            find = ops.LookupTableFindV2 if name.endswith("V2") else ops.LookupTableFind
            found = [find(table_handle=handle, keys=np.int64([9, 5]), default_value=values[0] * 0)]
            if fill == "LookupTableImport":
                exported = ops.LookupTableExport(table_handle=handle, Tkeys=tf.int64, Tvalues=tf.float32)
                found.append(tf.sort(exported.keys))
            return session.run(found)

    return Program(name, run)


INT_KEYS, EMPTY = {"key_dtype": "int64"}, {"empty_key": np.int64(-1)}
test_cases = table(
    [
        *map(counted_segments, ("Sum", "Max", "Min")),
        *map(convolution_gradient, ("Input", "Filter")),
        Op("StatelessRandomUniformInt", np.int32([9]), SEED, np.array(-3), np.array(50)),
        seeded("SampleDistortedBoundingBox", image_size=[90, 70, 3], bounding_boxes=[[[0.1, 0.2, 0.7, 0.9]]]),
        Program("RngSkip", skipped),
        Program("PlaceholderV2", placeholder),
        Program("MaxPoolGradGradWithArgmax", pooled_twice),
        Program("MaxPool3DGradGrad", pooled_volumes_twice),
        Program("_FusedDepthwiseConv2dNative", fused_depthwise),
        anonymous_table("AnonymousMutableHashTable", rand(2), **INT_KEYS),
        anonymous_table("AnonymousMutableHashTableOfTensors", rand(2, 3), value_shape=[3], **INT_KEYS),
        anonymous_table("AnonymousMutableDenseHashTable", rand(2), deleted_key=np.int64(-2), **EMPTY),
        old_table("HashTable", "InitializeTable", rand(2), **INT_KEYS),
        old_table("HashTableV2", "InitializeTableV2", rand(2), **INT_KEYS),
        old_table("MutableHashTableOfTensors", "LookupTableImport", rand(2, 3), value_shape=[3], **INT_KEYS),
    ]
)

#: Ops that TensorFlow no longer runs on a CPU, the op that does the same, and their inputs.
RETIRED = [
    *((f"Batch{kind}{rank}", kind + rank, [WAVES]) for kind in ("FFT", "IFFT") for rank in ("", "2D", "3D")),
    *(
        ("Batch" + name, name, [SQUARES])
        for name in ("Cholesky", "MatrixDeterminant", "MatrixDiag", "MatrixDiagPart")
    ),
    *(
        ("Batch" + name, name, [SQUARES, rand(2, 3, 3)])
        for name in ("CholeskyGrad", "MatrixSolve", "MatrixTriangularSolve")
    ),
    ("BatchMatrixSetDiag", "MatrixSetDiag", [SQUARES, rand(2, 3)]),
    ("BatchMatrixBandPart", "MatrixBandPart", [SQUARES, np.array(1), np.array(0)]),
    ("BatchMatrixSolveLs", "MatrixSolveLs", [SQUARES, rand(2, 3, 1), np.array(0.5)]),
    ("BatchSvd", "Svd", [SQUARES]),
    ("BatchSelfAdjointEigV2", "SelfAdjointEigV2", [SQUARES]),
]


@pytest.mark.parametrize(("name", "successor", "inputs"), RETIRED, ids=[row[0] for row in RETIRED])
def test_a_retired_op_is_its_successor(name, successor, inputs):
    # The vectors that follow the values of a decomposition have arbitrary signs.
    got, want = (
        tf.nest.flatten(Op(op, *inputs).run(tf))[0] for op, tf in ((name, tensorlet), (successor, tensorflow))
    )
    assert_same(plain(got), plain(want))


def test_the_first_eigenvalue_op_puts_values_in_its_first_row():
    got = tensorlet.raw_ops.BatchSelfAdjointEig(input=SQUARES)[:, 0]
    assert_same(plain(got), plain(tensorflow.linalg.eigvalsh(SQUARES)))


def test_the_first_round_trip_op_has_its_range_as_attributes():
    arguments = {"input": ROWS, "input_min": -1.0, "input_max": 1.5, "range_given": True}
    got = tensorlet.raw_ops.QuantizeAndDequantize(**arguments)
    assert_same(plain(got), plain(tensorflow.raw_ops.QuantizeAndDequantizeV2(**arguments)))


def test_the_second_ctc_loss_has_its_blank_first():
    logits, lengths, (places, labels) = rand(6, 2, 4), np.int32([6, 4]), LABELS
    got = Op("CTCLossV2", logits, places, labels, lengths).run(tensorlet).loss
    want = Op("CTCLoss", np.roll(logits, -1, 2), places, labels - 1, lengths).run(tensorflow).loss
    assert_same(plain(got), plain(want))


def test_old_tables_that_read_files_and_keep_buckets(tmp_path):
    (tmp_path / "words").write_text("a\nb\nc\n")

    def run(tf):
        ops = tf.raw_ops
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            words, path = ops.HashTable(key_dtype=tf.string, value_dtype=tf.int64), str(tmp_path / "words")
            session.run(
                ops.InitializeTableFromTextFile(
                    table_handle=words, filename=path, key_index=-2, value_index=-1
                )
            )
            ids = ops.LookupTableFind(table_handle=words, keys=["c", "z"], default_value=np.int64(7))
            dense = ops.MutableDenseHashTable(value_dtype=tf.int64, **EMPTY)
            if tf is tensorflow:  # Its kernel asks for an input that this version of the op lacks.
                return [session.run(ids), np.int64([0, 8])]
            session.run(ops.LookupTableInsert(table_handle=dense, keys=ids[1:], values=ids[1:] + 1))
            return session.run(
                [ids, ops.LookupTableFind(table_handle=dense, keys=ids, default_value=np.int64(0))]
            )

    Program("tables", run).check()


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("RandomPoisson", {"shape": [20000], "rate": 3.0, "seed": 1}),
        ("StatelessRandomGammaV2", {"shape": [20000], "seed": SEED, "alpha": 2.5}),
        ("NonDeterministicInts", {"shape": np.int64([20000])}),
    ],
)
def test_draws_have_tensorflows_mean_and_spread(name, arguments):
    successor = {"RandomPoisson": "RandomPoissonV2"}.get(name, name)
    got = getattr(tensorlet.raw_ops, name)(**arguments).numpy().astype(float)
    want = getattr(tensorflow.raw_ops, successor)(**arguments).numpy().astype(float)
    np.testing.assert_allclose([got.mean(), got.std()], [want.mean(), want.std()], atol=0.08 * want.std())


def test_the_unguarded_unigram_sampler_starts_out_uniform():
    sampler = {
        "true_classes": np.int64([[1], [2]]),
        "num_true": 1,
        "num_sampled": 3,
        "unique": False,
        "range_max": 7,
    }
    Program("sampler", lambda tf: tf.raw_ops.ThreadUnsafeUnigramCandidateSampler(**sampler)[1:]).check()
