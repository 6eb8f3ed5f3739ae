import numpy as np
from oracle import Op, rand, table

import tensorlet as tf


def ints(*values, dtype=np.int32):
    return np.array(values, dtype)


def one(value, dtype=np.int32):
    return np.array(value, dtype)


def floats(*values):
    return np.array(values, np.float32)


X = rand(3, 4, 2)
ROWS = rand(5, 3)
TIES = floats([1, 0, 2], [1, 0, 3], [4, 5, 0], [2, 5, 7], [-1, 2, 2])
WORDS = np.array([b"b", b"a", b"b", b"", b"a"], object)
POINTS = ints([0, 1], [2, 3], [0, 1])
NONE = np.zeros(0, np.int32)
SORTED_IDS, IDS = ints(0, 0, 2, 2, 2), ints(2, 2, -1, 0, 2)
PICKS = ints(4, 0, 4, 1, 1)
REDUCTIONS = ("Sum", "Prod", "Min", "Max")
SPARSE = ("Sum", "Mean", "SqrtN")
SEQUENCES = [
    *(ints([0, 0], [0, 1], [0, 2], [1, 0], dtype=np.int64), ints(1, 2, 3, 4), ints(4, 3, dtype=np.int64)),
    *(ints([0, 0], [0, 1], [2, 0], dtype=np.int64), ints(2, 5, 4), ints(3, 2, dtype=np.int64)),
]
#: Enough data for the kernels' other algorithms, in runs of many lengths.
WIDE, SKEWED = rand(600, 2, 64, low=0.9, high=1.1), (rand(600, low=0, high=1) ** 4 * 90).astype(np.int32)

CASES = [
    *(Op("UnsortedSegment" + kind, WIDE, SKEWED - 1, one(95)) for kind in REDUCTIONS),
    *(Op("Segment" + kind, WIDE, np.sort(SKEWED)) for kind in (*REDUCTIONS, "Mean")),
    Op("SegmentSum", WIDE, np.zeros(600, np.int32)),
    Op("SparseSegmentMean", WIDE, SKEWED, np.sort(SKEWED)),
    *(Op("TensorScatter" + how, WIDE[:90], SKEWED[:, None], WIDE) for how in ("Sub", "Max")),
    *(
        Op("OneHot", SKEWED.reshape(2, -1) - 1, one(50), one(2), one(off), axis=axis)
        for off, axis in [(0, -1), (7, 1)]
    ),
    Op("OneHot", SKEWED.astype(np.int8), one(300), one(b"y", object), one(b"", object), axis=0),
    *(Op("UniqueWithCounts", x) for x in (SKEWED, SKEWED.astype(np.float32))),
    *(
        Op("GatherV2", X, i, one(axis))
        for i in (one(1), ints(1, 0, 1), ints([0], [1]), NONE)
        for axis in (0, 1, -1)
    ),
    *(
        Op("GatherV2", X, rand(3, 5, dtype="int64", low=0, high=1), one(axis), batch_dims=1)
        for axis in (1, 2)
    ),
    Op("GatherV2", X, rand(3, 4, 3, dtype="int32", low=0, high=1), one(-1), batch_dims=-1),
    Op("GatherV2", X, ints(3, 0, 1), one(1), batch_dims=1).no_gradient(),
    Op("GatherV2", WORDS, one(1), one(0)),
    Op("GatherV2", X, ints(2, 0, dtype=np.int16), one(0)).no_gradient(),
    *(
        Op("GatherV2", X, i, one(0)).fails()
        for i in (one(3), ints(0, -1), np.arange(-1, 19) % 4, np.full(20, -1))
    ),
    Op("GatherV2", X, ints([0], [1]), one(1), batch_dims=1).fails(),
    Op("GatherV2", X, one(0), one(3)).fails(),
    Op("Gather", X, ints([2, 0])),
    *(Op("GatherNd", X, i) for i in (POINTS, POINTS[None], POINTS[:, :1], POINTS[:0])),
    Op("GatherNd", X, ints(1, 2, 0)).no_gradient(),
    Op("GatherNd", X, POINTS[:, :0]).no_gradient(),
    Op("GatherNd", WORDS, ints(1)),
    Op("GatherNd", X, ints([0, 4], [1, 1], [-1, 0]), bad_indices_policy="IGNORE").no_gradient(),
    *(Op("GatherNd", X, i).fails() for i in (ints([0, 4]), ints([1, -1]), ints(0, 0, 0, 0), one(0))),
    Op("ScatterNd", POINTS, rand(3, 2), ints(3, 4, 2)),
    Op("ScatterNd", POINTS[:0], rand(0), ints(3, 4)),
    Op("ScatterNd", ints(2, 0), rand(2), ints(3)).fails(),
    Op("ScatterNd", POINTS, np.array([True, True, False]), ints(3, 4)),
    Op("ScatterNd", ints([3], [1]), rand(2), ints(3), bad_indices_policy="IGNORE").no_gradient(),
    *(Op("ScatterNd", ints([i]), rand(1), ints(3)).fails() for i in (3, -1)),
    Op("ScatterNd", POINTS, rand(3, 1), ints(3, 4, 2)).fails(),
    *(Op("TensorScatter" + how, X, POINTS, rand(3, 2)) for how in ("Update", "Add", "Sub", "Min", "Max")),
    *(Op("TensorScatter" + how, TIES, ints([0], [0]), TIES[:2]) for how in ("Min", "Max")),
    Op("TensorScatterUpdate", WORDS, ints([1]), WORDS[:1]),
    Op("TensorScatterAdd", X, ints([3]), rand(1, 4, 2)).fails(),
    Op("TensorScatterAdd", X, POINTS, rand(2)).fails(),
    Op("ScatterNdNonAliasingAdd", X, POINTS, rand(3, 2)),
    *(Op("Inplace" + how, ROWS, ints(1, 4, -2), rand(3, 3)) for how in ("Update", "Add", "Sub")),
    Op("DynamicPartition", ROWS, SORTED_IDS[::-1].copy(), num_partitions=4),
    Op("DynamicPartition", X, rand(3, 4, dtype="int32", low=0, high=1), num_partitions=2),
    Op("DynamicPartition", rand(2), one(1), num_partitions=2),
    Op("DynamicPartition", ROWS, IDS, num_partitions=3).fails(),
    Op("DynamicStitch", [one(2), ints([0, 3], [1, 2])], [rand(2), rand(2, 2, 2)]),
    Op("ParallelDynamicStitch", [ints(1), ints(0, 2)], [WORDS[:1], WORDS[1:3]]),
    Op("DynamicStitch", [ints(-1, 0)], [rand(2)]).fails(),
    Op("DynamicStitch", [ints(0), ints(1)], [rand(1, 2), rand(1, 1)]).fails(),
    *(Op("Where", x) for x in (X > 0, TIES, NONE, TIES[:, :1], X[:, None] > 0, X[:1, :1, :1], X[:, :0])),
    *(
        Op("UnsortedSegment" + kind, x, IDS, one(4))
        for kind in REDUCTIONS
        for x in (ROWS, TIES, TIES.astype(np.int8))
    ),
    *(Op("UnsortedSegment" + kind, ROWS.astype(np.float16), IDS, one(4)) for kind in REDUCTIONS),
    *(Op("UnsortedSegmentSum", X, i, one(2)) for i in (one(1), rand(3, 4, dtype="int64", low=-1, high=1))),
    Op("UnsortedSegmentSum", ROWS[:0], NONE, one(2)),
    *(Op("UnsortedSegmentSum", ROWS, i, one(n)).fails() for i, n in [(IDS, 2), (IDS, -1), (IDS[1:], 3)]),
    *(
        Op("Segment" + kind, x, SORTED_IDS)
        for kind in (*REDUCTIONS, "Mean")
        for x in (ROWS, TIES, -TIES.astype(np.int32))
    ),
    Op("SegmentSum", ROWS[:0], NONE),
    *(Op("SegmentSum", ROWS, i).fails() for i in (PICKS, SORTED_IDS - 1, SORTED_IDS[1:])),
    *(
        Op("SparseSegment" + kind, ROWS, PICKS, SORTED_IDS, sparse_gradient=flag)
        for kind in SPARSE
        for flag in (False, True)
    ),
    *(Op(f"SparseSegment{kind}WithNumSegments", ROWS, PICKS, SORTED_IDS, one(4)) for kind in SPARSE),
    *(
        Op(f"SparseSegment{kind}Grad{v}", rand(3, 2), PICKS, SORTED_IDS, one(6))
        for kind in SPARSE
        for v in ("", "V2")
    ),
    *(
        Op("SparseSegment" + kind, ROWS, PICKS[: len(ids)], ids)
        for kind in SPARSE
        for ids in (ints(0, 1, 2), ints(1, 4), ints(0))
    ),
    Op("SparseSegmentSum", ROWS, PICKS + 1, SORTED_IDS).fails(),
    Op("SparseSegmentSum", ROWS, PICKS - 1, SORTED_IDS).fails(),
    Op("SparseSegmentSumWithNumSegments", ROWS, PICKS, SORTED_IDS, one(2)).fails(),
    *(Op("TopKV2", x, one(k)) for x in (TIES, rand(2, 3, 40), rand(3, 20, dtype="int32")) for k in (1, 2, 3)),
    *(
        Op("TopKV2", rand(2, 30, dtype=name), one(5))
        for name in ("float64", "float16", "bfloat16", "uint8", "uint32", "int64")
    ),
    Op("TopKV2", floats(0, -0.0, -np.inf, np.inf, 0, -1), one(5), index_type=tf.int64).no_gradient(),
    Op("TopKV2", ROWS, one(0)).no_gradient(),
    *(Op("TopKV2", ROWS, one(k)).fails() for k in (-1, 4)),
    *(Op("InTopKV2", TIES, ints(0, 2, 3, -1, 1), one(k)) for k in (0, 1, 2)),
    Op("InTopK", floats([1, np.nan], [np.inf, 1], [2, 1]), ints(0, 0, 0), k=2),
    *(Op("NthElement", TIES, one(0), reverse=flag) for flag in (False, True)),
    Op("NthElement", TIES, one(3)).fails(),
    *(
        Op(name, np.sort(rand(rows, 7, dtype="int32")), rand(rows, 5, dtype="int32", low=-3, high=3))
        for name in ("LowerBound", "UpperBound")
        for rows in (2, 20)
    ),
    *(Op(name, floats([1, 2]), floats([np.nan, np.inf])) for name in ("LowerBound", "UpperBound")),
    *(
        Op("Bucketize", x, boundaries=[0, 0.1, 2])
        for x in (TIES, floats(0.1, np.nan), IDS, one(0.1, np.float64))
    ),
    Op("Bucketize", TIES, boundaries=[1, 0]).fails(),
    *(Op("Bincount", PICKS, one(3), weights) for weights in (NONE, rand(5))),
    Op("Bincount", IDS, one(3), NONE).fails(),
    *(Op("DenseBincount", POINTS, one(3), weights) for weights in (NONE, rand(3, 2))),
    Op("DenseBincount", PICKS, one(6), rand(0), binary_output=True),
    Op("HistogramFixedWidth", np.append(rand(50), floats(np.inf, -np.inf, 1)), floats(-1, 1), one(7)),
    Op("HistogramFixedWidth", PICKS, ints(0, 4), one(3), dtype=tf.int64),
    Op("HistogramFixedWidth", ROWS, floats(1, 1), one(3)).fails(),
    *(
        Op("UniqueWithCounts", x)
        for x in (PICKS, WORDS, NONE, rand(200, dtype="int64", high=30), floats(np.nan, 0, -0.0, np.nan))
    ),
    Op("Unique", rand(9, dtype="bool"), out_idx=tf.int64),
    Op("Unique", ROWS).fails(),
    *(Op("UniqueWithCountsV2", POINTS, ints(axis)) for axis in (0, -1)),
    Op("UniqueV2", PICKS, NONE),
    *(Op("ListDiff", x, x[1:2]) for x in (PICKS, WORDS)),
    *(Op(name, X, message="x") for name in ("CheckNumerics", "CheckNumericsV2")),
    *(Op("CheckNumerics", floats(1, bad), message="x").fails() for bad in (np.nan, np.inf)),
    *(Op("EditDistance", *SEQUENCES, normalize=flag) for flag in (False, True)),
]
test_cases = table(CASES)


def test_boosted_trees_buckets_include_their_upper_boundary():
    [buckets] = tf.raw_ops.BoostedTreesBucketize(
        float_values=[[0.0, 1, 1.5, 2, 9]], bucket_boundaries=[[1.0, 2, 3]]
    )
    assert buckets.numpy().tolist() == [0, 0, 1, 1, 2]


def test_top_k_with_k_as_an_attribute():
    values, indices = tf.raw_ops.TopK(input=[1, 3, 2, 3], k=3)
    assert (values.numpy().tolist(), indices.numpy().tolist()) == ([3, 3, 2], [1, 3, 2])


def test_counted_sorted_segments_leave_empty_ones_at_the_identity():
    product = tf.raw_ops.SegmentProdV2(data=[2, 3, 4], segment_ids=[0, 0, 2], num_segments=4)
    assert product.numpy().tolist() == [6, 1, 4, 1]
