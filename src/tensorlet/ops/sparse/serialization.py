"""Ops that carry a sparse tensor as three strings or variants, so that it can be batched and queued."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from tensorlet.core import dtypes, errors
from tensorlet.core.arrays import Array
from tensorlet.core.definition import op
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.tensor import EagerTensor
from tensorlet.formats import protos, tensors
from tensorlet.ops.host_arrays import VECTOR, check_range, items, splits_of
from tensorlet.ops.sparse.indices import Components, check_components

_SERIALIZE = (
    "(sparse_indices: int64, sparse_values: T, sparse_shape: int64; out_type: string|variant = string)"
    " -> serialized_sparse: out_type"
)
_OUTPUTS = " -> sparse_indices: int64, sparse_values: dtype, sparse_shape: int64"


def _pack(tensors_parts: Iterable[Components], dtype: DType, carrier: DType) -> Array:
    def pack(array: Array, own: DType) -> Any:
        if carrier is dtypes.variant:
            return EagerTensor(array, own)
        return tensors.array_to_tensor(array, own, packed=True).SerializeToString()

    types = (dtypes.int64, dtype, dtypes.int64)
    return np.fromiter((pack(*pair) for parts in tensors_parts for pair in zip(parts, types)), object)


@op("SerializeSparse" + _SERIALIZE, shape=lambda *_: (3,))
def serialize(indices: Array, values: Array, shape: Array, *, T: DType, out_type: DType) -> Array:
    check_components(indices, values, shape)
    return _pack([(indices, values, shape)], T, out_type)


@op(
    "SerializeManySparse" + _SERIALIZE,
    shape=lambda indices, values, shape: ((shape.as_shape() or VECTOR)[0], 3),
)
def serialize_many(indices: Array, values: Array, shape: Array, *, T: DType, out_type: DType) -> Array:
    check_components(indices, values, shape)
    if shape.size < 2:
        raise InvalidArgumentError("The input must have a rank of 2 or more")
    rows = indices[:, 0]
    check_range(rows, shape[0], "rows")
    order, splits = rows.argsort(kind="stable"), splits_of(np.bincount(rows, minlength=shape[0]))
    chosen = (order[start:end] for start, end in pairwise(splits))
    return _pack(((indices[own, 1:], values[own], shape[1:]) for own in chosen), T, out_type).reshape(-1, 3)


def _unpack(item: Any, dtype: DType) -> Array:
    if isinstance(item, bytes):
        try:
            item = EagerTensor(
                *tensors.tensor_to_array(protos.parse_binary(protos.TensorProto, item, "the input"))
            )
        except errors.DataLossError as error:
            raise InvalidArgumentError(error.message) from None
    if not isinstance(item, EagerTensor) or item.dtype is not dtype:
        raise InvalidArgumentError(f"Expected a serialized {dtype.name} tensor among the components")
    return item._array


@op(
    "DeserializeSparse(serialized_sparse: Tserialized; Tserialized: string|variant = string)" + _OUTPUTS,
    shape=lambda packed: [(None, None), VECTOR, VECTOR],
)
def deserialize(packed: Array, *, dtype: DType) -> Components:
    if packed.shape[-1:] != (3,) or not packed.size:
        raise InvalidArgumentError(
            "Expected at least one sparse tensor, with its three components on the last axis"
        )
    types = (dtypes.int64, dtype, dtypes.int64)
    indices, values, sizes = (
        [_unpack(item, own) for item in items(packed[..., at])] for at, own in enumerate(types)
    )
    for parts in zip(indices, values, sizes):
        check_components(*parts)
    if len(set(map(len, sizes))) > 1:
        raise InvalidArgumentError("The sparse tensors have different ranks")
    batch = packed.shape[:-1]
    places = np.argwhere(np.ones(batch, bool)).repeat(list(map(len, values)), axis=0)
    shape = np.array([*batch, *np.max(sizes, axis=0)], np.int64)
    return np.hstack([places, np.concatenate(indices)]), np.concatenate(values), shape


@op("DeserializeManySparse(serialized_sparse: string)" + _OUTPUTS, shape=deserialize.shape_rule)
def deserialize_many(packed: Array, *, dtype: DType) -> Components:
    if packed.ndim != 2:
        raise InvalidArgumentError("serialized_sparse must be a matrix")
    return deserialize.kernel(packed, dtype=dtype)  # type: ignore[misc]
