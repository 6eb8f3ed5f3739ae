"""Ops that hash strings and rows."""

from __future__ import annotations

import numpy as np

from tensorlet.core.arrays import Array
from tensorlet.core.definition import op
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.ops.host_arrays import first_shape, scalar, shown, strings
from tensorlet.ops.strings.hash_functions import farm_buckets, murmur_buckets, sip_buckets


@op(
    "StringToHashBucketFast(input: string; num_buckets: int >= 1) -> output: int64",
    shape=first_shape,
    differentiable=False,
)
def to_hash_bucket_fast(texts: Array, *, num_buckets: int) -> Array:
    return farm_buckets(texts, num_buckets).view(np.int64)


@op(
    "StringToHashBucket(string_tensor: string; num_buckets: int >= 1) -> output: int64",
    shape=first_shape,
    differentiable=False,
)
def to_hash_bucket(texts: Array, *, num_buckets: int) -> Array:
    return murmur_buckets(texts, num_buckets).view(np.int64)


@op(
    "StringToHashBucketStrong(input: string; num_buckets: int >= 1, key: [int]) -> output: int64",
    shape=first_shape,
    differentiable=False,
)
def to_hash_bucket_strong(texts: Array, *, num_buckets: int, key: tuple[int, ...]) -> Array:
    if len(key) != 2:
        raise InvalidArgumentError(f"The key must have 2 elements, not {len(key)}")
    return sip_buckets(texts, num_buckets, key).view(np.int64)


@op(
    "Fingerprint(data: T, method: string) -> fingerprint: uint8",
    shape=lambda data, method: (data.shape[0] if data.shape else None, 8),
)
def fingerprint(data: Array, method: Array) -> Array:
    if scalar(method, "method") != b"farmhash64":
        raise InvalidArgumentError(f"The only method is 'farmhash64', not {shown(method.item())}")
    if data.ndim == 0:
        raise InvalidArgumentError("data must have at least one axis")
    is_text = data.dtype.hasobject
    if is_text:
        data = farm_buckets(data, 0)
    if data.ndim > 1 or not is_text:
        data = farm_buckets(strings(row.tobytes() for row in data[:, None]), 0)
    return data.astype("<u8").view(np.uint8).reshape(-1, 8)
