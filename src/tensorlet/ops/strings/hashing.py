"""Ops that hash strings and rows."""

from __future__ import annotations

import numpy as np

from tensorlet.core.arrays import Array
from tensorlet.core.definition import op
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.ops.host_arrays import first_shape, items, scalar, shown
from tensorlet.ops.strings.hash_functions import fingerprints, murmur_hashes, sip_hashes


def _buckets(hashes: Array, count: int, texts: Array) -> Array:
    return (hashes % count).view(np.int64).reshape(texts.shape)


@op(
    "StringToHashBucketFast(input: string; num_buckets: int >= 1) -> output: int64",
    shape=first_shape,
    differentiable=False,
)
def to_hash_bucket_fast(texts: Array, *, num_buckets: int) -> Array:
    return _buckets(fingerprints(items(texts)), num_buckets, texts)


@op(
    "StringToHashBucket(string_tensor: string; num_buckets: int >= 1) -> output: int64",
    shape=first_shape,
    differentiable=False,
)
def to_hash_bucket(texts: Array, *, num_buckets: int) -> Array:
    return _buckets(murmur_hashes(items(texts)), num_buckets, texts)


@op(
    "StringToHashBucketStrong(input: string; num_buckets: int >= 1, key: [int]) -> output: int64",
    shape=first_shape,
    differentiable=False,
)
def to_hash_bucket_strong(texts: Array, *, num_buckets: int, key: tuple[int, ...]) -> Array:
    if len(key) != 2:
        raise InvalidArgumentError(f"The key must have 2 elements, not {len(key)}")
    return _buckets(sip_hashes(key, items(texts)), num_buckets, texts)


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
        data = fingerprints(items(data)).reshape(data.shape)
    if data.ndim > 1 or not is_text:
        data = fingerprints([row.tobytes() for row in data[:, None]])
    return data.astype("<u8").view(np.uint8).reshape(-1, 8)
