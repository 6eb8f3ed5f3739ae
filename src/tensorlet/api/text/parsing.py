"""The functions of `tf.io` that parse records and decode strings."""

from __future__ import annotations

from typing import Any

from tensorlet.api.text.features import Columns
from tensorlet.api.text.strings import on_each
from tensorlet.core import dtypes
from tensorlet.core.conversion import convert_to_tensor
from tensorlet.core.registry import raw


def _is_batch(serialized: Any, *described: Columns) -> bool:
    rank = serialized.shape.rank
    if rank is None and any(columns.ragged for columns in described):
        raise ValueError("A RaggedFeature needs records of known rank.")
    return rank != 0


def _fields(settings: dict[str, Any], index: int) -> list[Any]:
    return [setting[index] for setting in settings.values()]


def parse_example(
    serialized: Any, features: Any, example_names: Any = None, name: str | None = None
) -> dict[str, Any]:
    """A tensor for each feature, from a vector of serialized `tf.train.Example`s or from one."""
    if not features:
        raise ValueError("features cannot be empty.")
    columns, serialized = Columns(features), convert_to_tensor(serialized, dtypes.string)
    found = raw.ParseExampleV2(
        serialized,
        [] if example_names is None else example_names,
        *columns.keys(),
        _fields(columns.dense, 2),
        num_sparse=len(columns.sparse),
        sparse_types=list(columns.sparse.values()),
        dense_shapes=tuple(map(tuple, _fields(columns.dense, 1))),
        ragged_value_types=_fields(columns.ragged, 0),
        ragged_split_types=_fields(columns.ragged, 1),
        name=name,
    )
    return columns.results(found[:3], found[3], found[4:], _is_batch(serialized, columns))


def _one_record(serialized: Any) -> Any:
    record = convert_to_tensor(serialized, dtypes.string)
    record.shape.with_rank(0)
    return record if record._shape == () else raw.EnsureShape(record, shape=())


def parse_single_example(
    serialized: Any, features: Any, example_names: Any = None, name: str | None = None
) -> dict[str, Any]:
    """A tensor for each feature of one serialized `tf.train.Example`."""
    return parse_example(_one_record(serialized), features, example_names, name)


def parse_sequence_example(
    serialized: Any,
    context_features: Any = None,
    sequence_features: Any = None,
    example_names: Any = None,
    name: str | None = None,
) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """The context features, the feature lists and the dense lists' lengths of `tf.train.SequenceExample`s."""
    if not context_features and not sequence_features:
        raise ValueError("context_features and sequence_features cannot both be empty.")
    context, lists = Columns(context_features), Columns(sequence_features, are_lists=True)
    serialized = convert_to_tensor(serialized, dtypes.string)
    attrs: dict[str, Any] = {}
    for prefix, columns in (("context", context), ("feature_list", lists)):
        attrs[f"N{prefix}_sparse"] = len(columns.sparse)
        attrs[f"{prefix}_sparse_types"] = list(columns.sparse.values())
        attrs[f"{prefix}_dense_shapes"] = tuple(map(tuple, _fields(columns.dense, 1)))
        attrs[f"{prefix}_ragged_value_types"] = _fields(columns.ragged, 0)
        attrs[f"{prefix}_ragged_split_types"] = _fields(columns.ragged, 1)
    found = raw.ParseSequenceExampleV2(
        serialized,
        [] if example_names is None else example_names,
        *context.keys(),
        *lists.keys(),
        _fields(lists.dense, 2),
        _fields(context.dense, 2),
        Nfeature_list_dense=len(lists.dense),
        feature_list_dense_types=_fields(lists.dense, 0),
        name=name,
        **attrs,
    )
    is_batch = _is_batch(serialized, context, lists)
    return (
        context.results(found[:3], found[3], found[4:6], is_batch),
        lists.results(found[6:9], found[9], found[11:], is_batch),
        dict(zip(lists.dense, found[10])),
    )


def parse_single_sequence_example(
    serialized: Any,
    context_features: Any = None,
    sequence_features: Any = None,
    example_name: Any = None,
    name: str | None = None,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The context features and the feature lists of one `tf.train.SequenceExample`."""
    return parse_sequence_example(
        _one_record(serialized), context_features, sequence_features, example_name, name
    )[:2]


def decode_csv(
    records: Any,
    record_defaults: Any,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    select_cols: Any = None,
    name: str | None = None,
) -> list[Any]:
    """A tensor for each column, of its default's dtype. An empty default makes it required."""
    if select_cols is not None and (
        len(select_cols) != len(record_defaults)
        or min(select_cols) < 0
        or sorted(set(select_cols)) != list(select_cols)
    ):
        raise ValueError("select_cols must rise from 0 or more, and name one column for each default.")
    options = {"field_delim": field_delim, "use_quote_delim": use_quote_delim, "na_value": na_value}
    return raw.DecodeCSV(records, record_defaults, **options, select_cols=select_cols, name=name)


def decode_raw(
    input_bytes: Any,
    out_type: Any,
    little_endian: bool = True,
    fixed_length: Any = None,
    name: str | None = None,
) -> Any:
    """The numbers in each string's bytes, which are first padded or cut to `fixed_length` if that is given."""
    op, inputs = (raw.DecodeRaw, []) if fixed_length is None else (raw.DecodePaddedRaw, [fixed_length])
    return op(input_bytes, *inputs, out_type=out_type, little_endian=little_endian, name=name)


def decode_base64(input: Any, name: str | None = None) -> Any:
    """Decodes web-safe base64, padded or not."""
    return on_each(raw.DecodeBase64, input, name=name)


def encode_base64(input: Any, pad: bool = False, name: str | None = None) -> Any:
    """Encodes each string as web-safe base64."""
    return on_each(raw.EncodeBase64, input, pad=pad, name=name)


def decode_compressed(bytes: Any, compression_type: str = "", name: str | None = None) -> Any:
    """Decompresses each string as "ZLIB" or "GZIP"."""
    return on_each(raw.DecodeCompressed, bytes, compression_type=compression_type, name=name)


def decode_json_example(json_examples: Any, name: str | None = None) -> Any:
    """Turns `tf.train.Example`s from their JSON form into their binary one."""
    return raw.DecodeJSONExample(json_examples, name=name)
