"""The `tf.compat.v1` forms of string, sparse, ragged and parsing functions."""

from __future__ import annotations

from typing import Any

from tensorlet.api.array.arguments import either
from tensorlet.api.text import parsing, sparse, strings
from tensorlet.core import dtypes
from tensorlet.core.conversion import convert_to_tensor
from tensorlet.core.dispatch import executing_eagerly
from tensorlet.core.registry import raw
from tensorlet.core.shapes import TensorShape
from tensorlet.ops.ragged_tensor import RaggedTensor, RaggedTensorSpec, as_values
from tensorlet.ops.sparse_tensor import SparseTensor

_Name = str | None


def _as_result(rows: RaggedTensor, result_type: str) -> Any:
    if result_type not in ("SparseTensor", "RaggedTensor"):
        raise ValueError(f"result_type must be 'SparseTensor' or 'RaggedTensor', not {result_type!r}.")
    return rows if result_type == "RaggedTensor" else rows.to_sparse()


def string_split(
    source: Any,
    sep: Any = None,
    skip_empty: bool = True,
    delimiter: Any = None,
    result_type: str = "SparseTensor",
    name: _Name = None,
) -> Any:
    """Splits a vector of strings at each byte that is in `sep`, a space by default."""
    sep = either("sep", sep, "delimiter", delimiter)
    found = raw.StringSplit(source, " " if sep is None else sep, skip_empty=skip_empty, name=name)
    return (
        SparseTensor(*found)
        if result_type == "SparseTensor"
        else _as_result(strings.token_rows(*found), result_type)
    )


def split(
    input: Any = None,
    sep: Any = None,
    maxsplit: int = -1,
    result_type: str = "SparseTensor",
    source: Any = None,
    name: _Name = None,
) -> Any:
    """`tf.strings.split`, with a sparse result by default."""
    texts = as_values(either("input", input, "source", source))
    texts = raw.Pack([texts]) if texts.shape.rank == 0 else texts
    return _as_result(strings.split(texts, sep, maxsplit, name), result_type)


def length(input: Any, name: _Name = None, unit: str = "BYTE") -> Any:
    """`tf.strings.length`."""
    return strings.length(input, unit, name)


def substr(input: Any, pos: Any, len: Any, name: _Name = None, unit: str = "BYTE") -> Any:
    """`tf.strings.substr`."""
    return strings.substr(input, pos, len, unit, name)


def reduce_join(
    inputs: Any,
    axis: Any = None,
    keep_dims: Any = None,
    separator: str = "",
    name: _Name = None,
    reduction_indices: Any = None,
    keepdims: Any = None,
) -> Any:
    """`tf.strings.reduce_join`."""
    axis = either("axis", axis, "reduction_indices", reduction_indices)
    return strings.reduce_join(
        inputs, axis, bool(either("keepdims", keepdims, "keep_dims", keep_dims)), separator, name
    )


def to_hash_bucket(
    string_tensor: Any = None, num_buckets: Any = None, name: _Name = None, input: Any = None
) -> Any:
    """`tf.strings.to_hash_bucket`."""
    return strings.to_hash_bucket(either("input", input, "string_tensor", string_tensor), num_buckets, name)


def to_number(
    string_tensor: Any = None, out_type: Any = dtypes.float32, name: _Name = None, input: Any = None
) -> Any:
    """`tf.strings.to_number`."""
    return strings.to_number(either("input", input, "string_tensor", string_tensor), out_type, name)


def parse_example(serialized: Any, features: Any, name: _Name = None, example_names: Any = None) -> Any:
    """`tf.io.parse_example`."""
    return parsing.parse_example(serialized, features, example_names, name)


def parse_single_example(
    serialized: Any, features: Any, name: _Name = None, example_names: Any = None
) -> Any:
    """`tf.io.parse_single_example`."""
    return parsing.parse_single_example(serialized, features, example_names, name)


def decode_csv(
    records: Any,
    record_defaults: Any,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    name: _Name = None,
    na_value: str = "",
    select_cols: Any = None,
) -> Any:
    """`tf.io.decode_csv`."""
    return parsing.decode_csv(
        records, record_defaults, field_delim, use_quote_delim, na_value, select_cols, name
    )


def decode_raw(
    input_bytes: Any = None,
    out_type: Any = None,
    little_endian: bool = True,
    name: _Name = None,
    bytes: Any = None,
) -> Any:
    """`tf.io.decode_raw`."""
    if out_type is None:
        raise ValueError("decode_raw needs an out_type.")
    return parsing.decode_raw(
        either("input_bytes", input_bytes, "bytes", bytes), out_type, little_endian, name=name
    )


def serialize_sparse(sp_input: Any, name: _Name = None, out_type: Any = dtypes.string) -> Any:
    """`tf.io.serialize_sparse`."""
    return sparse.serialize_sparse(sp_input, out_type, name)


def serialize_many_sparse(sp_input: Any, name: _Name = None, out_type: Any = dtypes.string) -> Any:
    """`tf.io.serialize_many_sparse`."""
    return sparse.serialize_many_sparse(sp_input, out_type, name)


def sparse_to_dense(
    sparse_indices: Any,
    output_shape: Any,
    sparse_values: Any,
    default_value: Any = 0,
    validate_indices: bool = True,
    name: _Name = None,
) -> Any:
    """A dense tensor with the given values at some indices, and `default_value` elsewhere."""
    inputs = (sparse_indices, output_shape, sparse_values, default_value)
    return raw.SparseToDense(*inputs, validate_indices=validate_indices, name=name)


def sparse_add(a: Any, b: Any, threshold: Any = None, thresh: Any = None) -> Any:
    """`tf.sparse.add`."""
    threshold = either("threshold", threshold, "thresh", thresh)
    return sparse.add(a, b, 0 if threshold is None else threshold)


def sparse_concat(
    axis: Any,
    sp_inputs: Any,
    name: _Name = None,
    expand_nonconcat_dim: bool = False,
    concat_dim: Any = None,
    expand_nonconcat_dims: Any = None,
) -> Any:
    """`tf.sparse.concat`."""
    expand = bool(expand_nonconcat_dim or expand_nonconcat_dims)
    return sparse.concat(either("axis", axis, "concat_dim", concat_dim), sp_inputs, expand, name)


def sparse_split(
    keyword_required: Any = None,
    sp_input: Any = None,
    num_split: Any = None,
    axis: Any = None,
    name: _Name = None,
    split_dim: Any = None,
) -> Any:
    """`tf.sparse.split`, with every argument given by keyword."""
    if keyword_required is not None:
        raise ValueError("sparse_split takes only keyword arguments.")
    return sparse.split(sp_input, num_split, either("axis", axis, "split_dim", split_dim), name)


def _reduction(function: Any, output_is_sparse: bool) -> Any:
    def reduce(
        sp_input: Any,
        axis: Any = None,
        keepdims: Any = None,
        reduction_axes: Any = None,
        keep_dims: Any = None,
    ) -> Any:
        axis = either("axis", axis, "reduction_axes", reduction_axes)
        return function(
            sp_input, axis, either("keepdims", keepdims, "keep_dims", keep_dims), output_is_sparse
        )

    reduce.__doc__ = function.__doc__
    return reduce


sparse_reduce_sum = _reduction(sparse.reduce_sum, False)
sparse_reduce_sum_sparse = _reduction(sparse.reduce_sum, True)
sparse_reduce_max = _reduction(sparse.reduce_max, False)
sparse_reduce_max_sparse = _reduction(sparse.reduce_max, True)


def _placeholder(dtype: Any, shape: Any, name: _Name, part: str) -> Any:
    if executing_eagerly():
        raise RuntimeError("A placeholder cannot be made in eager execution.")
    return raw.Placeholder(dtype=dtype, shape=shape, name=name and f"{name}/{part}")


def sparse_placeholder(dtype: Any, shape: Any = None, name: _Name = None) -> SparseTensor:
    """A sparse tensor that a session is fed."""
    known = TensorShape(
        [None if size == -1 else size for size in shape] if isinstance(shape, list | tuple) else shape
    )
    values = _placeholder(dtype, [None], name, "values")
    if known.is_fully_defined():
        default = convert_to_tensor(known.as_list(), dtypes.int64)
        sizes = raw.PlaceholderWithDefault(default, shape=[known.rank], name=name and f"{name}/shape")
    else:
        sizes = _placeholder(dtypes.int64, [known.rank], name, "shape")
    result = SparseTensor(_placeholder(dtypes.int64, [None, known.rank], name, "indices"), values, sizes)
    result.set_shape(known)
    return result


def ragged_placeholder(dtype: Any, ragged_rank: int, value_shape: Any = None, name: _Name = None) -> Any:
    """A ragged tensor that a session is fed."""
    spec = RaggedTensorSpec(TensorShape([None] * (ragged_rank + 1)) + value_shape, dtype, ragged_rank)
    parts = ["flat_values", *(f"row_splits_{axis}" for axis in range(ragged_rank))]
    specs = spec._component_specs
    return spec._from_components(
        [_placeholder(s.dtype, s.shape, name, part) for s, part in zip(specs, parts)]
    )
