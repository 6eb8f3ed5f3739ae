import numpy as np
from oracle import Op, rand, table

import tensorlet as tf


def ints(*values, dtype=np.int32):
    return np.array(values, dtype)


def one(value, dtype=np.int32):
    return np.array(value, dtype)


X = rand(2, 3, 4)
IMAGE = rand(2, 4, 6, 4)
EMPTY = rand(0, 3)
WORDS = np.array([[b"a", b"bc\0", b""], [b"d", b"e", b"f"]], object)
KINDS = [
    rand(2, 3, dtype=name)
    for name in ("float16", "bfloat16", "float64", "int8", "uint64", "bool", "complex64")
]
KINDS.append(WORDS)
PADDINGS = ints([0, 1], [2, 0], [1, 3])

CASES = [
    *(
        Op(name, x)
        for name in ("Shape", "Size", "Rank", "ZerosLike", "DeepCopy")
        for x in (X, one(1), EMPTY, WORDS)
    ),
    Op("Shape", X, out_type=tf.int64),
    Op("ShapeN", [X, EMPTY]),
    Op("OnesLike", KINDS[5]),
    Op("Fill", ints(2, 3), one(1.5, np.float32)),
    Op("Fill", ints(), one(b"x", object)),
    Op("Fill", ints(0, 2, dtype=np.int64), one(True, bool)),
    Op("Fill", ints(2, -1), one(1)).fails(),
    Op("Fill", ints(2), ints(1, 2)).fails(),
    Op("Empty", ints(2, 1), dtype=tf.float32, init=True),
    *(
        Op("Range", *map(one, bounds))
        for bounds in [(0, 5, 2), (5, 0, -2), (3, 3, 1), (-(2**31), 2**31 - 1, 2**30)]
    ),
    *(
        Op("Range", *(one(b, t) for b in bounds))
        for t in (np.float32, np.float64)
        for bounds in [(0, 1, 0.1), (1, 1.3, 0.1), (2, -1, -0.7), (0, 100, 0.01)]
    ),
    *(Op("Range", *map(one, bounds)).fails() for bounds in [(0, 5, 0), (5, 0, 1), (0, 5, -1)]),
    *(
        Op("OneHot", ints([0, 3], [-1, 2]), one(3), one(5.0, np.float32), one(-1.0, np.float32), axis=axis)
        for axis in (-1, 0, 1)
    ),
    Op("OneHot", one(200, np.uint8), one(300), one(b"y", object), one(b"n", object)),
    Op("OneHot", ints(1), one(-1), one(1), one(0)).fails(),
    Op("OneHot", ints(1), one(2), one(1), one(0), axis=-2).fails(),
    *(Op("Reshape", X, ints(*shape)) for shape in [(24,), (-1, 2), (1, -1, 1)]),
    *(Op("Reshape", EMPTY, ints(*shape)) for shape in [(-1,), (-1, 0), (0, -1), (5, -1), (0, 2, -1)]),
    Op("Reshape", ints(4), ints()),
    Op("Reshape", X, one(-1)),
    *(Op("Reshape", X, ints(*shape)).fails() for shape in [(5,), (-1, 5), (-1, -1), (-2, 12), (0, -1), ()]),
    *(Op("ExpandDims", X, one(axis)) for axis in (0, 3, -1, -4)),
    Op("ExpandDims", X, ints(1)),
    Op("ExpandDims", X, one(4)).fails(),
    *(Op("Squeeze", rand(1, 2, 1), axis=axes) for axes in ([], [0], [-1, 0])),
    Op("Squeeze", X, axis=[0]).fails(),
    *(Op("Transpose", X, ints(*perm)) for perm in [(2, 0, 1), (0, 1, 2)]),
    Op("Transpose", X, ints(-1, 0, 1)).no_gradient(),
    *(Op("Transpose", X, ints(*perm)).fails() for perm in [(0, 0, 1), (1, 0), (0, 1, 3), ()]),
    Op("ConjugateTranspose", KINDS[6], ints(1, 0)),
    Op("InvertPermutation", ints(2, 0, 1)),
    Op("InvertPermutation", ints(2, 0, 0)).fails(),
    Op("BroadcastTo", rand(3, 1), ints(2, 3, 4)),
    Op("BroadcastTo", rand(1), ints(0, 2, dtype=np.int64)),
    Op("BroadcastTo", X, ints(3, 4)).fails(),
    Op("BroadcastTo", X, ints(2, 1, 4)).fails(),
    *(Op("Tile", X, ints(*counts)) for counts in [(2, 1, 3), (1, 0, 1)]),
    Op("Tile", rand(), ints()),
    *(Op("Tile", X, ints(*counts)).fails() for counts in [(2, 1), (1, -1, 1)]),
    *(Op("ReverseV2", X, ints(*axes)) for axes in [(), (0, -1)]),
    *(Op("ReverseV2", X, ints(*axes)).fails() for axes in [(3,), (2, -1)]),
    Op("Reverse", X, np.array([True, False, True])),
    Op("ReverseSequence", X, ints(3, 1), seq_dim=1),
    Op("ReverseSequence", X, ints(2, 0, 1, 2), seq_dim=0, batch_dim=2),
    *(Op("ReverseSequence", X, ints(n, 1), seq_dim=1).fails() for n in (4, -1)),
    Op("Roll", X, one(-5), one(-1)),
    Op("Roll", X, ints(1, 2, 2), ints(1, 2, 1)),
    Op("Roll", EMPTY, one(1), one(0)),
    Op("Roll", X, one(1), one(3)).fails(),
    Op("Pad", X, PADDINGS),
    Op("Pad", EMPTY, PADDINGS[:2].astype(np.int64)).no_gradient(),
    Op("PadV2", X, PADDINGS, one(7, np.float32)),
    Op("PadV2", WORDS, PADDINGS[:2], one(b"pad", object)),
    *(Op("Pad", X, paddings).fails() for paddings in (-PADDINGS, PADDINGS[:2])),
    *(Op("MirrorPad", X, PADDINGS, mode=mode) for mode in ("REFLECT", "SYMMETRIC")),
    *(Op("MirrorPadGrad", rand(3, 5, 8), PADDINGS, mode=mode) for mode in ("REFLECT", "SYMMETRIC")),
    Op("MirrorPad", rand(2), ints([2, 2]), mode="SYMMETRIC"),
    Op("MirrorPad", rand(2), ints([2, 0]), mode="REFLECT").fails(),
    *(Op("ConcatV2", [X, rand(2, 1, 4), rand(2, 0, 4)], one(axis)) for axis in (1, -2)),
    Op("Concat", one(0), [X, X]),
    Op("ConcatV2", [X, rand(2, 1, 4)], one(0)).fails(),
    Op("ConcatV2", [X, X], one(3)).fails(),
    Op("ConcatV2", [rand(), rand()], one(0)).fails(),
    Op("ConcatOffset", one(-1), [ints(2, 3), ints(2, 5), ints(2, 1)]),
    Op("ConcatOffset", one(0), [ints(2, 3), ints(2, 5)]).fails(),
    *(Op("Pack", [X, X + 1], axis=axis) for axis in (0, 2, -1)),
    Op("Pack", [one(b"a", object), one(b"b", object)]),
    Op("Pack", [X, X[:1]]).fails(),
    Op("Unpack", X, num=3, axis=-2),
    Op("Unpack", WORDS[0], num=3),
    Op("Unpack", X, num=3).fails(),
    *(Op("Split", one(-1), X, num_split=count) for count in (1, 2)),
    Op("Split", one(1), X, num_split=2).fails(),
    *(Op("SplitV", X, ints(*sizes), one(2), num_split=3) for sizes in [(1, 0, 3), (1, -1, 2)]),
    *(
        Op("SplitV", X, ints(*sizes), one(2), num_split=2).fails()
        for sizes in [(1, 2), (-1, -1), (5, -1), (6, -2)]
    ),
    Op("Slice", X, ints(1, 0, 1), ints(1, -1, 2)),
    Op("Slice", X, ints(2, 0, 0), ints(0, 3, -1)),
    *(Op("Slice", X, ints(*begin), ints(1, 1, 2)).fails() for begin in [(0, 0, 3), (-1, 0, 0), (0, 0)]),
    Op("StridedSlice", X, ints(1, 9), ints(2, -9), ints(1, -2), shrink_axis_mask=1),
    Op(
        "StridedSlice",
        X,
        ints(0, 0, 1),
        ints(0, 0, 0),
        ints(1, 1, 2),
        ellipsis_mask=1,
        new_axis_mask=2,
        end_mask=4,
    ),
    Op(
        "StridedSlice",
        X,
        ints(1, 1),
        ints(0, 0),
        ints(1, 1),
        begin_mask=3,
        shrink_axis_mask=3,
        new_axis_mask=1,
    ),
    Op("StridedSlice", X, ints(0), ints(1), ints(0)).fails(),
    Op("StridedSlice", X, ints(2), ints(3), ints(1), shrink_axis_mask=1).fails(),
    Op("StridedSlice", X, ints(0, 0), ints(1, 1), ints(1, 1), ellipsis_mask=3).fails(),
    Op("StridedSliceGrad", ints(3, 5), ints(1, 4), ints(2, 0), ints(1, -2), rand(2), shrink_axis_mask=1),
    Op("StridedSliceGrad", ints(3, 5), ints(0), ints(2), ints(1), rand(1, 5)).fails(),
    Op("TensorStridedSliceUpdate", X, ints(0, 2), ints(1, 0), ints(1, -1), rand(1, 2, 4)),
    Op("TensorStridedSliceUpdate", X, ints(0), ints(1), ints(1), rand(4)),
    Op("TensorStridedSliceUpdate", X, ints(0), ints(1), ints(1), rand(3)).fails(),
    Op("SpaceToBatchND", IMAGE, ints(2, 3), ints([1, 1], [0, 3])),
    Op("SpaceToBatchND", X, ints(2), ints([1, 0])),
    Op("SpaceToBatchND", X, ints(2), ints([0, 0])).fails(),
    Op("SpaceToBatch", IMAGE, ints([0, 2], [1, 1]), block_size=2),
    Op("BatchToSpaceND", rand(12, 2, 3, 2), ints(2, 3), ints([1, 0], [2, 3])),
    Op("BatchToSpaceND", rand(4, 2), ints(2), ints([3, 2])).fails(),
    Op("BatchToSpace", rand(8, 2, 3, 1), ints([0, 1], [1, 1]), block_size=2),
    *(Op(name, IMAGE, block_size=2) for name in ("SpaceToDepth", "DepthToSpace")),
    *(Op(name, IMAGE, block_size=3).fails() for name in ("SpaceToDepth", "DepthToSpace")),
    Op("DataFormatDimMap", ints(0, 1, -1, -3)),
    *(Op("DataFormatVecPermute", x) for x in (ints(1, 2, 3, 4), np.arange(8).reshape(4, 2))),
    Op("DataFormatVecPermute", ints(1, 2), dst_format="WHNC"),
    Op("DataFormatVecPermute", ints(1, 2, 3)).fails(),
    *(Op("UnravelIndex", indices, ints(3, 4)) for indices in (one(7), ints(0, 11))),
    Op("UnravelIndex", one(12), ints(3, 4)).fails(),
    *(Op("ConcatV2", [x, x], one(1)) for x in KINDS),
    *(Op("Tile", x, ints(2, 2)) for x in KINDS),
    *(Op("Pad", x, PADDINGS[:2]) for x in KINDS),
    *(Op("StridedSlice", x, ints(1, 1), ints(2, 2), ints(1, 1), shrink_axis_mask=3) for x in KINDS),
]
test_cases = table(CASES)


def test_channels_first_blocks_are_the_transposed_channels_last_ones():
    for move in (tf.nn.space_to_depth, tf.nn.depth_to_space):
        first = move(IMAGE.transpose(0, 3, 1, 2), 2, "NCHW")
        np.testing.assert_array_equal(tf.transpose(first, [0, 2, 3, 1]), move(IMAGE, 2))


def test_ops_that_tensorflow_runs_only_in_old_graphs():
    rows = [np.float32([[1, 2]]), np.float32([[3, 4]])]
    assert tf.raw_ops.ParallelConcat(values=rows, shape=[2, 2]).numpy().tolist() == [[1, 2], [3, 4]]
    assert tf.raw_ops.TileGrad(input=[1.0, 2, 3, 4], multiples=[2]).numpy().tolist() == [4, 6]
