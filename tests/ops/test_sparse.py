import numpy as np
import pytest
from oracle import Op, Program, rand, table
from records import text, texts

import tensorlet as tf

i32, i64, f32 = np.int32, np.int64, np.float32


def sparse(*shape, dtype="float32", seed=0, share=0.5):
    indices = np.argwhere(rand(*shape, low=0, high=1, seed=seed) < share)
    return indices, rand(len(indices), dtype=dtype, seed=seed), i64(shape)


def shuffled(indices, values, shape):
    order = np.random.default_rng(0).permutation(len(values))
    return indices[order], values[order], shape


A, B, CUBE, VOID = sparse(4, 5), sparse(4, 5, seed=1), sparse(3, 4, 5), sparse(4, 5, share=0)
GAPS = i64([[1, 0], [1, 2], [4, 1]]), f32([1, 2, 3]), i64([6, 3])
WORDS = GAPS[0], texts("a", "bb", "a"), GAPS[2]
IDS = i64([[0, 0], [1, 0], [1, 1], [4, 0], [4, 1]]), i64([5, -2, 2**40, 1, 1]), i64([6, 2])
SCALAR = np.array(7, f32)

SHAPING = [
    *(Op("SparseToDense", x[0], x[2], x[1], SCALAR) for x in (A, CUBE, VOID, sparse(2, 2, share=1))),
    Op("SparseToDense", WORDS[0], WORDS[2], WORDS[1], text("-")),
    Op("SparseToDense", i32([1, 3]), i32([5]), SCALAR, SCALAR * 2).no_gradient(),
    Op("SparseToDense", np.array(1, i32), i32([3]), 4, 0),
    Op("SparseToDense", i32([[2], [0]]), i32([3]), f32([1, 2]), SCALAR, validate_indices=False),
    *(Op("SparseToDense", i32(bad), i32([3]), 1, 0).fails() for bad in ([2, 0], [1, 1], [3], [-1], [[0, 0]])),
    *(Op("SparseReshape", CUBE[0], CUBE[2], i64(shape)) for shape in ([-1], [6, -1, 2], [3, 4, 5], [5, 12])),
    Op("SparseReshape", VOID[0], i64([0, 5]), i64([-1, 2])),
    *(
        Op("SparseReshape", CUBE[0], CUBE[2], i64(shape)).fails()
        for shape in ([7, -1], [-1, -1], [59], [0, -1])
    ),
    *(Op("SparseReorder", *shuffled(*x)) for x in (CUBE, WORDS, VOID)),
    *(Op("SparseConcat", *map(list, zip(A, B, VOID)), concat_dim=axis) for axis in (0, 1, -1)),
    Op("SparseConcat", *map(list, zip(A, GAPS)), concat_dim=0).fails(),
    *(
        Op("SparseSlice", *A, i64(start), i64(size))
        for start, size in [([1, 1], [2, 3]), ([2, 0], [9, 9]), ([5, 0], [1, 1])]
    ),
    *(Op("SparseSplit", axis, *CUBE, num_split=count) for axis, count in [(0, 1), (1, 3), (-1, 2)]),
    Op("SparseSplit", 0, *A, num_split=5).fails(),
    *(Op("SparseFillEmptyRows", *x, SCALAR) for x in (GAPS, shuffled(*GAPS), VOID, CUBE, shuffled(*CUBE))),
    Op("SparseFillEmptyRows", *WORDS, text("-")),
    Op("SparseFillEmptyRows", GAPS[0], GAPS[1], i64([4, 3]), SCALAR).fails(),
    Op("SparseFillEmptyRowsGrad", i64([0, 2]), rand(4)),
    Op("RaggedFillEmptyRows", i64([1, 1, 3]), rand(3), 5, SCALAR),
    Op("RaggedFillEmptyRowsGrad", i64([0, 2]), rand(4)),
]

ARITHMETIC = [
    *(Op("SparseAdd", *A, *other, np.array(limit, f32)) for other in (B, VOID) for limit in (0, 1)),
    Op("SparseAdd", *A, *GAPS, SCALAR).fails(),
    *(Op(name, *A, *B).no_gradient() for name in ("SparseSparseMaximum", "SparseSparseMinimum")),
    Op("SparseTensorDenseAdd", *CUBE, rand(3, 4, 5)),
    Op("SparseTensorDenseAdd", *A, rand(1, 5)).fails(),
    *(
        Op(
            "SparseTensorDenseMatMul",
            *shuffled(*sparse(*[4, 5][:: 1 - 2 * a], dtype=dtype)),
            rand(*[5, 3][:: 1 - 2 * b], dtype=dtype),
            adjoint_a=a,
            adjoint_b=b,
        )
        for dtype in ("float32", "complex64")
        for a in (False, True)
        for b in (False, True)
    ),
    Op("SparseTensorDenseMatMul", *VOID, rand(5, 2)),
    Op("SparseTensorDenseMatMul", *GAPS, rand(3, 2)),
    Op("SparseTensorDenseMatMul", *A, rand(4, 2)).fails(),
    *(
        Op("SparseDenseCwise" + name, *CUBE, rand(*shape, low=1))
        for name in ("Mul", "Div")
        for shape in ((3, 4, 5), (4, 1), (5,))
    ),
    Op("SparseDenseCwiseMul", *CUBE, SCALAR).no_gradient(),
    Op("SparseDenseCwiseAdd", *CUBE, rand(4, 1)).no_gradient(),
    Op("SparseDenseCwiseDiv", *IDS, i64([2, -3])),
    Op("SparseDenseCwiseMul", *A, rand(2, 4, 5)).fails(),
    *(
        Op("SparseReduce" + name, *CUBE, np.array(axes, i32), keep_dims=keep)
        for name in ("Sum", "SumSparse", "Max", "MaxSparse")
        for axes, keep in [(1, False), ([0, -1], True), ([0, 1, 2], False)]
    ),
    Op("SparseReduceMax", *GAPS, i32([1])),
    Op("SparseReduceSum", *VOID, i32([0])),
    Op("SparseReduceSum", *A, i32([2])).fails(),
    Op("SparseSoftmax", *CUBE),
    Op("SparseSoftmax", *sparse(4)).fails(),
]

CROSSED = [*map(list, zip(WORDS, IDS)), [texts(*"abcdefghijkl").reshape(6, 2), np.arange(6)[:, None] - 2]]
RAGGED = [[texts("p", "q", "r"), i64([3, 4, 5])], [i64([0, 0, 2, 2, 2, 3, 3]), i64([0, 1, 2, 2, 2, 3, 3])]]
CROSSES = [
    Op("SparseCrossV2", *CROSSED, text("+")),
    Op(
        "SparseCrossV2", [], [], [], [rand(2, 2, dtype="int64"), rand(3, 2, dtype="int64")], text("+")
    ).fails(),
    # TensorFlow crashes on a strong hash of dense integers.
    *(
        Op("SparseCrossHashed", *CROSSED[:3], CROSSED[3][: 2 - strong], buckets, strong, i64([3, 5]))
        for buckets in (0, 100)
        for strong in (False, True)
    ),
    *(
        case
        for hashed, dtype, buckets in [(False, "string", 0), (True, "int64", 0), (True, "int64", 1000)]
        for attrs in [{"hashed_output": hashed, "num_buckets": buckets, "hash_key": 956888297470}]
        for case in (
            Op(
                "SparseCross",
                *(CROSSED if hashed else [part[:1] for part in CROSSED]),
                **attrs,
                out_type=dtype,
                internal_type=dtype,
            ),
            Op(
                "RaggedCross",
                *RAGGED,
                *CROSSED,
                **attrs,
                input_order="DSRRSD",
                out_values_type=dtype,
                out_row_splits_type="int64",
            ),
        )
    ),
]

SETS = [sparse(2, 3, 4, dtype="int32", seed=seed) for seed in (0, 1)]
DENSE_SETS = rand(2, 3, 3, dtype="int32")
COUNTED = IDS[0], i64([5, 2, 2, 1, 9]), IDS[2]
GROUPS = [
    *(
        Op(name + "SetOperation", *inputs, set_operation=operation)
        for operation in ("a-b", "b-a", "union", "intersection")
        for name, inputs in [
            ("DenseToDense", [DENSE_SETS, rand(2, 3, 2, dtype="int32")]),
            ("DenseToSparse", [DENSE_SETS, *SETS[0]]),
            ("SparseToSparse", [*SETS[0], *SETS[1]]),
        ]
    ),
    Op("DenseToSparseSetOperation", CROSSED[3][0], *WORDS, set_operation="union"),
    Op("DenseToDenseSetOperation", i32([[1]]), i32([[2]]), set_operation="intersection"),
    Op("DenseToDenseSetOperation", i32([[1]]), i32([[2], [3]]), set_operation="union").fails(),
    *(Op("SetSize", *x) for x in (SETS[0], WORDS, IDS)),
    Op("SetSize", *shuffled(*IDS)).fails(),
    *(
        case.no_gradient()
        for weights, binary in [(f32([]), False), (rand(5), False), (i32([]), True)]
        for case in (
            Op("SparseBincount", *COUNTED, np.array(6), weights, binary_output=binary),
            Op(
                "SparseBincount",
                np.arange(5)[:, None],
                COUNTED[1],
                i64([5]),
                np.array(6),
                weights,
                binary_output=binary,
            ),
            Op("RaggedBincount", i64([0, 3, 3, 5]), COUNTED[1], np.array(6), weights, binary_output=binary),
            Op("SparseCountSparseOutput", *COUNTED, weights, binary_output=binary, maxlength=6),
            Op(
                "RaggedCountSparseOutput",
                i64([0, 3, 3, 5]),
                COUNTED[1],
                weights,
                binary_output=binary,
                minlength=12,
            ),
            Op("DenseCountSparseOutput", COUNTED[1], weights, binary_output=binary),
        )
    ),
    Op("DenseCountSparseOutput", i32([[1, 1], [0, 3]]), i64([]), binary_output=False),
    Op("RaggedBincount", i64([0, 1]), i32([-1]), 3, f32([])).fails(),
]


def round_trip(tf, carrier):
    def pack(op, parts):
        return op(sparse_indices=parts[0], sparse_values=parts[1], sparse_shape=parts[2], out_type=carrier)

    packed = [pack(tf.raw_ops.SerializeSparse, WORDS), pack(tf.raw_ops.SerializeManySparse, WORDS)]
    return [tf.raw_ops.DeserializeSparse(serialized_sparse=each, dtype="string") for each in packed]


SERIALIZATION = [
    *(Op(name, *CUBE) for name in ("SerializeSparse", "SerializeManySparse")),
    *(
        Program("round trip", lambda tf, carrier=carrier: round_trip(tf, carrier))
        for carrier in ("string", "variant")
    ),
    Op("DeserializeManySparse", texts("a", "b", "c")[None], dtype="float32").fails(),
]

PARTS = [i64([0, 2, 2, 3]), i64([0, 1, 4, 6])]
VALUES = rand(6, 2)
RAGGED_CASES = [
    Op("RaggedRange", i32([0, 5, 3, 9]), i32([3, 5, 0, 2]), i32([2, 1, 1, -3])),
    Op("RaggedRange", 0.5, f32([2, 0, 1.6]), 0.5, Tsplits="int32"),
    Op("RaggedRange", 1, 4, 1),
    Op("RaggedRange", 1, 4, 0).fails(),
    Op("RaggedRange", i32([1]), i32([1, 2]), 1).fails(),
    *(
        Op("RaggedGather", PARTS, VALUES, x, OUTPUT_RAGGED_RANK=x.ndim + 1)
        for x in (i32([2, 0, 0, 1]), i64([[0], [2]]), i32([]))
    ),
    Op("RaggedGather", PARTS, VALUES, i32([3]), OUTPUT_RAGGED_RANK=2).fails(),
    *(Op("RaggedTensorToSparse", PARTS, values) for values in (VALUES, rand(6), rand(6, 2, 3), rand(6, 0))),
    Op("RaggedTensorToSparse", PARTS, rand(5)).fails(),
    *(
        Op("RaggedTensorToTensor", np.array(shape), VALUES, default, partitions, row_partition_types=kinds)
        for partitions, kinds in [
            (PARTS, ["ROW_SPLITS"] * 2),
            (
                [np.array(4), i64([0, 0, 2]), i64([0, 1, 1, 1, 2, 2])],
                ["FIRST_DIM_SIZE", "VALUE_ROWIDS", "VALUE_ROWIDS"],
            ),
        ]
        for shape, default in [(-1, SCALAR), ([2, -1, 2, 2], f32([8, 9])), ([5, 3, 4, -1], SCALAR)]
    ),
    Op("RaggedTensorToTensor", -1, texts(), text("-"), [i32([0, 0])], row_partition_types=["ROW_SPLITS"]),
    Op("RaggedTensorToTensor", -1, VALUES, rand(3), PARTS, row_partition_types=["ROW_SPLITS"] * 2).fails(),
]


def through_variants(tf, splits, batched, rank):
    values = tf.constant(VALUES)
    with tf.GradientTape() as tape:
        tape.watch(values)
        encoded = tf.raw_ops.RaggedTensorToVariant(
            rt_nested_splits=splits, rt_dense_values=values, batched_input=batched
        )
        decoded = tf.raw_ops.RaggedTensorFromVariant(
            encoded_ragged=encoded, input_ragged_rank=rank, output_ragged_rank=len(splits), Tvalues="float32"
        )
        squares = decoded[1] ** 2
    return encoded.shape, decoded, tape.gradient(squares, values)


VARIANTS = [
    Program("variants", lambda tf, case=case: through_variants(tf, *case))
    for case in [(PARTS, False, 2), (PARTS, True, 1), (PARTS, True, -1), (PARTS[1:], True, 0)]
]

test_cases = table(SHAPING + ARITHMETIC + CROSSES + GROUPS + SERIALIZATION + RAGGED_CASES + VARIANTS)


def test_unordered_indices_keep_their_own_values():
    unordered = tf.SparseTensor(*shuffled(*CUBE))
    for function in (tf.sparse.softmax, lambda x: tf.sparse.add(x, x)):
        wanted = function(tf.SparseTensor(*CUBE)).values
        np.testing.assert_allclose(tf.sparse.reorder(function(unordered)).values, wanted, rtol=1e-6)


def test_reshape_refuses_an_index_outside_the_shape():
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"indices\[0\] = \[0, 3\] is out of bounds"):
        tf.raw_ops.SparseReshape(input_indices=[[0, 3]], input_shape=[2, 3], new_shape=[6])
