import numpy as np
import pytest
from oracle import Op, Program, table
from records import example, sequence_example, text, texts

import tensorlet

BATCH = texts(
    example(f=[1.5, 2.5], i=[-1], s=[b"a\0", b""], v=[1, 2, 3, 4]),
    example(i=[2**62], s=bytes, f=None),
    example(f=[3.0, 4.0], i=[7], s=[b"c"], v=[5, 6]),
)
NONE = texts()
f32, i64 = np.float32, np.int64


def parse(records, sparse=None, dense=None, ragged=None, names=NONE):
    sparse, dense, ragged = sparse or {}, dense or {}, ragged or {}
    return Op(
        "ParseExampleV2",
        records,
        names,
        texts(*sparse),
        texts(*dense),
        texts(*ragged),
        [default for _, default in dense.values()],
        num_sparse=len(sparse),
        sparse_types=list(sparse.values()),
        dense_shapes=[shape for shape, _ in dense.values()],
        ragged_value_types=list(ragged.values()),
        ragged_split_types=["int32"] * len(ragged),
    ).no_gradient()


DENSE = {
    "f": ([2], f32([8, 9])),
    "i": ([], i64([])),
    "v": ([None, 2], np.array(-1)),
    "z": ([1, 1], texts("d")[None]),
}
LISTS = {"s": "string", "f": "float32", "i": "int64", "z": "int64"}
OLD = {"sparse_types": ["string"], "dense_shapes": [[2], [None]]}
OLD_DEFAULTS = [f32([8, 9]), np.array(0)]

SEQUENCES = texts(
    sequence_example(
        {"i": [1], "s": [b"x", b"y"]}, d=[[1.0, 2.0], [3.0, 4.0]], t=[[b"a"], bytes, [b"b", b"c"]]
    ),
    sequence_example({"i": [2], "r": [b"z"]}, d=[[5.0, 6.0]], u=[[b"e"], [b"f", b"g"]]),
    sequence_example({"i": [3]}, t=[None, [b"d"]]),
)
SEQUENCE_TYPES = {
    "Ncontext_sparse": 1,
    "Nfeature_list_sparse": 1,
    "Nfeature_list_dense": 1,
    "context_sparse_types": ["string"],
    "context_dense_shapes": [[]],
    "feature_list_sparse_types": ["string"],
    "feature_list_dense_types": ["float32"],
    "feature_list_dense_shapes": [[2]],
}


def parse_sequences(records, optional=True, **changes):
    keys = map(texts, "sirtdu")
    ragged = {
        f"{part}_ragged_{kind}_types": [dtype]
        for part in ("context", "feature_list")
        for kind, dtype in (("value", "string"), ("split", "int64"))
    }
    return Op(
        "ParseSequenceExampleV2",
        records,
        NONE,
        *keys,
        np.array([optional]),
        [i64([])],
        **ragged,
        **SEQUENCE_TYPES | changes,
    )


def without_counts():
    return {key: value for key, value in SEQUENCE_TYPES.items() if key[0] != "N"}


JSON = '{"features": {"feature": {"a": {"int64List": {"value": ["1", 2]}}, "b": {"bytes_list": {"value": ["YQ=="]}}}}}'

CASES = [
    *(
        parse(records, **kind)
        for kind in ({"sparse": LISTS}, {"dense": DENSE})
        for records in (BATCH, BATCH[:0], text(BATCH[0]), text(BATCH[1]))
    ),
    *(parse(records, ragged=LISTS) for records in (BATCH, BATCH[:0])),
    parse(texts(BATCH[0] + BATCH[2], ""), {"s": "string"}, {"f": ([2], f32([0, 0]))}),
    parse(BATCH, dense={"f": ([2], f32([]))}).fails(),
    parse(BATCH, dense={"f": ([3], f32([1, 2, 3]))}).fails(),
    parse(BATCH, dense={"f": ([2], f32([1]))}).fails(),
    parse(BATCH, dense={"v": ([None, 3], np.array(0))}).fails(),
    parse(BATCH[1:], dense={"s": ([], text("x"))}).fails(),
    parse(BATCH, {"f": "int64"}).fails(),
    parse(BATCH, {"f": "float32"}, names=texts("one")).fails(),
    parse(texts("nonsense"), {"f": "float32"}).fails(),
    parse(BATCH[None], {"f": "float32"}).fails(),
    Op("ParseExample", BATCH, NONE, [text("s")], [text("f"), text("v")], OLD_DEFAULTS, **OLD).no_gradient(),
    Op(
        "ParseSingleExample",
        text(BATCH[0]),
        OLD_DEFAULTS,
        num_sparse=1,
        sparse_keys=["s"],
        dense_keys=["f", "v"],
        **OLD,
    ).no_gradient(),
    *(parse_sequences(records) for records in (SEQUENCES, SEQUENCES[1:2])),
    parse_sequences(SEQUENCES, optional=False).fails(),
    parse_sequences(SEQUENCES, feature_list_dense_shapes=[[3]]).fails(),
    parse_sequences(SEQUENCES, feature_list_dense_types=["int64"]).fails(),
    Op(
        "ParseSequenceExample",
        SEQUENCES,
        NONE,
        [i64([])],
        feature_list_dense_missing_assumed_empty=["d"],
        context_sparse_keys=["s"],
        context_dense_keys=["i"],
        feature_list_sparse_keys=["t"],
        feature_list_dense_keys=["d"],
        Ncontext_dense=1,
        **SEQUENCE_TYPES,
    ),
    *(
        Op(
            "ParseSingleSequenceExample",
            text(record),
            texts("d"),
            *([text(key)] for key in "sitd"),
            [i64([])],
            text(""),
            **without_counts(),
        )
        for record in SEQUENCES
    ),
    Program(
        "json",
        lambda tf: tf.io.parse_example(
            tf.io.decode_json_example([JSON]),
            {"a": tf.io.VarLenFeature(tf.int64), "b": tf.io.VarLenFeature(tf.string)},
        ),
    ),
    Op("DecodeJSONExample", texts("{}")),
    Op("DecodeJSONExample", texts('{"nonsense": 1}')).fails(),
]

MANY = np.tile(BATCH, 12)
#: The values that mark the joints between records, when a large batch is parsed a feature at a time.
JOINTS = example(f=[-0x9E3779 * 2.0**90, np.nan], i=[-0x61C8864680B583EB], s=[b"\xff\xfe\x9e7\xf5"])
LARGE_BATCHES = [
    parse(MANY, dense=DENSE),
    parse(MANY, sparse=LISTS),
    parse(MANY, ragged=LISTS),
    parse(MANY, sparse={"absent": "int64", **LISTS, "missing": "string"}),
    parse(
        texts(*[example(a=[1], b=[2, 3]), example(b=[4, 5]), example(a=[6], c=[7])] * 12),
        dense={"a": ([], np.array(-1)), "b": ([2], np.array([-2, -3])), "c": ([1], np.array([-4]))},
    ),
    parse(
        texts(*[example(a=[1], b=[2])] * 40, example(b=[0.5])), sparse={"a": "int64", "b": "int64"}
    ).fails(),
    parse(texts(*MANY, JOINTS, *MANY), sparse=LISTS),
    parse(texts(example(i=[1.5]), *MANY), sparse=LISTS).fails(),
    parse(texts(*MANY, example(s=[1])), ragged=LISTS).fails(),
    parse(texts(*MANY, example()), dense=DENSE).fails(),
]

test_cases = table(CASES + LARGE_BATCHES)


def test_a_damaged_feature_in_a_large_batch_is_refused():
    damaged = b"\x0a\x0b\x0a\x09\x0a\x01i\x12\x04\x1a\x09\x0a\x07"
    with pytest.raises(tensorlet.errors.InvalidArgumentError, match="record 36"):
        parse(texts(*MANY, damaged), sparse=LISTS).run(tensorlet)
