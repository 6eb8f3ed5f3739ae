"""Ops that parse `tf.train.Example` records."""

from __future__ import annotations

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, message_factory

from tensorlet.core import shapes
from tensorlet.core.arrays import Array
from tensorlet.core.definition import op
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.facts import Fact
from tensorlet.formats import protos
from tensorlet.ops.host_arrays import check_rank, each, first_shape
from tensorlet.ops.parsing.columns import (
    Features,
    dense_shapes_in,
    ragged_shapes,
    read_records,
    sparse_shapes,
)
from tensorlet.ops.shortcuts import shortcut

#: From this many features on, counted over the batch, it is quicker to parse them all at once.
_MANY_FEATURES = 64
_NONE = (), ()
_Types = tuple[DType, ...]
_Shapes = tuple[shapes.Shape, ...]
_LISTS = "sparse_types: [float32|int64|string], Tdense: [float32|int64|string], dense_shapes: [shape]"
_OUTPUTS = (
    " -> sparse_indices: {0} * int64, sparse_values: sparse_types, sparse_shapes: {0} * int64,"
    " dense_values: Tdense"
)


@cache
def _shallow_example() -> Any:
    """`Example`, with each feature left as its bytes."""
    file = descriptor_pb2.FileDescriptorProto.FromString(protos.Example.DESCRIPTOR.file.serialized_pb)
    [features] = (message for message in file.message_type if message.name == "Features")
    value = features.nested_type[0].field[1]
    value.type = value.TYPE_BYTES
    value.ClearField("type_name")
    return message_factory.GetMessages([file])["tensorflow.Example"]


@shortcut("examples.parse", each=1e-5)
def _parse(serialized: Array, names: Array | None, sparse: Any, dense: Any, ragged: Any) -> list[Any]:
    """The outputs of ParseExampleV2. Each kind of feature comes as the arguments of its method in `Features`."""
    is_large = serialized.size * (len(sparse[1]) + len(dense[1]) + len(ragged[1])) >= _MANY_FEATURES
    records = read_records(_shallow_example() if is_large else protos.Example, serialized, names)
    features = Features([record.features.feature for record in records], serialized.shape, is_large)
    return [*features.sparse(*sparse), features.dense(*dense), *features.ragged(*ragged)]


def _output_shapes(batch: shapes.Shape, sparse_types: _Types, dense_shapes: _Shapes) -> list[Any]:
    return [*sparse_shapes(batch, 1, len(sparse_types)), dense_shapes_in(batch, dense_shapes)]


@op(
    "ParseExampleV2(serialized: string, names: string, sparse_keys: string, dense_keys: string,"
    f" ragged_keys: string, dense_defaults: Tdense; {_LISTS}, ragged_value_types: [float32|int64|string],"
    f" ragged_split_types: [indices]){_OUTPUTS.format('num_sparse')}, ragged_values: ragged_value_types,"
    " ragged_row_splits: ragged_split_types"
)
def parse_example(
    serialized: Array,
    names: Array,
    sparse_keys: Array,
    dense_keys: Array,
    ragged_keys: Array,
    defaults: list[Array],
    *,
    sparse_types: _Types,
    dense_shapes: _Shapes,
    ragged_value_types: _Types,
) -> list[Any]:
    sparse, ragged = (sparse_keys, sparse_types), (ragged_keys, ragged_value_types)
    return _parse(serialized, names, sparse, (dense_keys, defaults, dense_shapes), ragged)


@parse_example.shape
def _(
    serialized: Fact, *_: Any, sparse_types: _Types, dense_shapes: _Shapes, ragged_value_types: _Types
) -> Any:
    ragged = ragged_shapes(serialized.shape, len(ragged_value_types))
    return _output_shapes(serialized.shape, sparse_types, dense_shapes) + ragged


@op(
    "ParseExample(serialized: string, names: string, sparse_keys: Nsparse * string,"
    f" dense_keys: Ndense * string, dense_defaults: Tdense; {_LISTS}){_OUTPUTS.format('Nsparse')}"
)
def parse_batch(
    serialized: Array,
    names: Array,
    sparse_keys: list[Array],
    dense_keys: list[Array],
    defaults: list[Array],
    *,
    sparse_types: _Types,
    dense_shapes: _Shapes,
) -> list[Any]:
    check_rank(serialized, 1, "serialized")
    return _parse(
        serialized, names, (sparse_keys, sparse_types), (dense_keys, defaults, dense_shapes), _NONE
    )[:4]


@parse_batch.shape
def _(serialized: Fact, *_: Any, sparse_types: _Types, dense_shapes: _Shapes) -> list[Any]:
    return _output_shapes(shapes.with_rank(serialized.shape, 1), sparse_types, dense_shapes)


@op(
    "ParseSingleExample(serialized: string, dense_defaults: Tdense; sparse_keys: [str], dense_keys: [str],"
    f" {_LISTS}){_OUTPUTS.format('num_sparse')}",
    shape=lambda *_, sparse_types, dense_shapes: _output_shapes((), sparse_types, dense_shapes),
)
def parse_single(
    serialized: Array,
    defaults: list[Array],
    *,
    sparse_keys: tuple[str, ...],
    dense_keys: tuple[str, ...],
    sparse_types: _Types,
    dense_shapes: _Shapes,
) -> list[Any]:
    check_rank(serialized, 0, "serialized")
    return _parse(serialized, None, (sparse_keys, sparse_types), (dense_keys, defaults, dense_shapes), _NONE)[
        :4
    ]


def _from_json(text: bytes) -> bytes:
    from google.protobuf import json_format

    try:
        return json_format.Parse(text, protos.Example()).SerializeToString(deterministic=True)
    except (json_format.ParseError, RecursionError) as error:
        raise InvalidArgumentError(f"Could not parse an Example from JSON: {error}") from None


@op("DecodeJSONExample(json_examples: string) -> binary_examples: string", shape=first_shape)
def decode_json_example(texts: Array) -> Array:
    return each(_from_json, texts)
