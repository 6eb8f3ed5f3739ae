"""One feature of many records, as a dense, a sparse or a ragged tensor."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from tensorlet.core import dtypes, shapes
from tensorlet.core.arrays import Array
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.facts import Fact
from tensorlet.formats import protos
from tensorlet.ops import host_arrays as host

_KINDS = {dtypes.float32: "float_list", dtypes.int64: "int64_list", dtypes.string: "bytes_list"}
_VALUES = {dtype: attrgetter(kind + ".value") for dtype, kind in _KINDS.items()}
_MARKS = {
    dtypes.float32: -0x9E3779 * 2.0**90,
    dtypes.int64: -0x61C8864680B583EB,
    dtypes.string: b"\xff\xfe\x9e7\xf5",
}


def names_of(keys: Any) -> list[str]:
    """Feature names, from an attribute, a tensor or a list of tensors."""
    listed = keys.ravel().tolist() if isinstance(keys, np.ndarray) else keys
    return [
        key if isinstance(key, str) else (key if type(key) is bytes else key.item()).decode()
        for key in listed
    ]


def check_counts(what: str, *groups: Sequence[Any]) -> None:
    if len(set(map(len, groups))) > 1:
        counts = [len(group) for group in groups]
        raise InvalidArgumentError(f"The keys, dtypes and other lists for {what} differ in length: {counts}")


def read_records(message: Any, serialized: Array, names: Array | None) -> list[Any]:
    if serialized.ndim > 1:
        raise InvalidArgumentError("serialized must be a scalar or a vector")
    if names is not None and names.size and names.size != serialized.size:
        raise InvalidArgumentError(f"There are {names.size} names for {serialized.size} records")
    records: list[Any] = []
    try:
        records += map(message.FromString, serialized.ravel().tolist())
    except (DecodeError, UnicodeDecodeError):
        bad = host.shown(serialized.flat[len(records)])
        raise InvalidArgumentError(
            f"Could not parse record {len(records)} as a tf.train.{message.DESCRIPTOR.name}: {bad}"
        ) from None
    return records


def _is_bare(feature: bytes) -> bool:
    return protos.Feature.FromString(feature).WhichOneof("kind") is None


@cache
def _joint(dtype: DType) -> bytes:
    return protos.Feature(**{_KINDS[dtype]: {"value": [_MARKS[dtype]]}}).SerializeToString()


def _parsed_together(features: list[bytes], dtype: DType) -> tuple[Array, list[int]] | None:
    """The values of Feature messages and how many each has, or None if they must be read one by one.

    Messages laid end to end parse as one, with their lists joined. A rare value marks the joints.
    """
    try:
        # A list of another kind wipes out what came before it, marks included.
        joined = _VALUES[dtype](protos.Feature.FromString(_joint(dtype).join([b"", *features, b""])))
    except DecodeError:
        return None
    values = np.fromiter(joined[:], object) if dtype is dtypes.string else np.array(joined, dtype.numpy)
    is_mark = values == _MARKS[dtype]
    [marks] = is_mark.nonzero()
    if len(marks) != len(features) + 1 or not (is_mark[0] and is_mark[-1]):
        return None
    return values[~is_mark], (marks[1:] - marks[:-1] - 1).tolist()


class Column(NamedTuple):
    """The values of some Feature messages, end to end."""

    key: str
    values: Array
    lengths: list[int]
    #: The places of the messages that hold no list, not even an empty one.
    absent: list[int]

    @classmethod
    def of(cls, key: str, features: list[Any], dtype: DType) -> Column:
        # A slice copies in one step, where iteration would take one for each value.
        rows = [row[:] for row in map(_VALUES[dtype], features)]
        lengths, absent = list(map(len, rows)), []
        if 0 in lengths:
            for place in [place for place, length in enumerate(lengths) if not length]:
                kind = features[place].WhichOneof("kind")
                if kind is None:
                    absent.append(place)
                elif kind != _KINDS[dtype]:
                    raise InvalidArgumentError(
                        f"Feature '{key}' at index {place}: expected {dtype.name}, but it holds a {kind}"
                    )
        return cls(key, np.fromiter(chain.from_iterable(rows), dtype.numpy), lengths, absent)

    @classmethod
    def of_encoded(cls, keys: list[str], maps: list[Any], dtype: DType) -> list[Column]:
        """The columns of one dtype, from maps whose features are still bytes."""
        features, count = [each[key] for key in keys for each in maps], len(maps)
        found, columns, end = _parsed_together(features, dtype), [], 0
        for number, key in enumerate(keys):
            part = slice(number * count, (number + 1) * count)
            own = features[part]
            if found is None:
                columns.append(cls.of(key, read_records(protos.Feature, host.strings(own), None), dtype))
                continue
            lengths, absent = found[1][part], []
            if 0 in lengths:
                bare = set(filter(_is_bare, {each for each, length in zip(own, lengths) if not length}))
                absent = [place for place, each in enumerate(own) if each in bare]
            start, end = end, end + sum(lengths)
            columns.append(cls(key, found[0][start:end], lengths, absent))
        return columns

    def check_lengths(self, size: int, shape: Sequence[Any], excused: Sequence[int] = ()) -> None:
        if self.lengths.count(size) + (len(excused) if size else 0) != len(self.lengths):
            skipped = set(excused)
            place = next(i for i, length in enumerate(self.lengths) if length != size and i not in skipped)
            raise InvalidArgumentError(
                f"Feature '{self.key}' at index {place} has {self.lengths[place]} values, "
                f"but its shape is {list(shape)}"
            )

    def dense(self, shape: shapes.Shape, default: Array, batch: tuple[int, ...]) -> Array:
        if shape is None or None in shape[1:]:
            raise InvalidArgumentError(
                f"Feature '{self.key}': only the first size of its shape may be unknown"
            )
        sizes: Any = shape
        if None in shape:
            padded = self._padded(sizes[1:], default)
            return padded.reshape(batch + padded.shape[1:])
        if default.size and default.shape != shape:
            raise InvalidArgumentError(
                f"Feature '{self.key}' has shape {list(shape)}, but its default has {list(default.shape)}"
            )
        if self.absent and not default.size:
            raise InvalidArgumentError(
                f"Feature '{self.key}' is required but could not be found in record {self.absent[0]}"
            )
        size = math.prod(sizes)
        self.check_lengths(size, shape, self.absent)
        if not self.absent:
            return self.values.reshape(batch + shape)
        result = np.empty((len(self.lengths), size), self.values.dtype)
        result[self.absent] = default.ravel()
        result[np.array(self.lengths, bool)] = self.values.reshape(-1, size)
        return result.reshape(batch + shape)

    def _padded(self, inner: tuple[int, ...], padding: Array) -> Array:
        if padding.size != 1:
            raise InvalidArgumentError(
                f"Feature '{self.key}' varies in length, so its default must be one value"
            )
        lengths, stride = np.array(self.lengths, np.int64), math.prod(inner)
        if not stride or (lengths % stride).any():
            raise InvalidArgumentError(
                f"Feature '{self.key}': the number of values must be a multiple of {stride}"
            )
        longest = max(self.lengths, default=0)
        result = np.full((len(lengths), longest), padding.reshape(()), self.values.dtype)
        result[np.arange(longest) < lengths[:, None]] = self.values
        return result.reshape(len(lengths), longest // stride, *inner)


def by_part(results: Sequence[Sequence[Any]], count: int) -> list[list[Any]]:
    """From the parts of each feature to a list of features for each part."""
    return [[result[part] for result in results] for part in range(count)]


class Features:
    """The maps of named features in a batch of records, or in one record if `batch` is ()."""

    def __init__(self, maps: list[Any], batch: tuple[int, ...], are_encoded: bool = False) -> None:
        self._maps, self._batch, self._are_encoded = maps, batch, are_encoded

    def _columns(self, keys: Any, types: Sequence[DType]) -> list[Column]:
        # A missing key reads as a Feature that holds no list.
        if not self._are_encoded:
            return [
                Column.of(key, [each[key] for each in self._maps], dtype) for key, dtype in zip(keys, types)
            ]
        groups: dict[DType, list[str]] = {}
        for key, dtype in zip(keys, types):
            groups.setdefault(dtype, []).append(key)
        found = {dtype: iter(Column.of_encoded(own, self._maps, dtype)) for dtype, own in groups.items()}
        return [next(found[dtype]) for dtype in types]

    def sparse(self, keys: Any, types: Sequence[DType]) -> list[list[Array]]:
        check_counts("sparse features", keys := names_of(keys), types)
        # Most features of a batch have the same lengths, such as all ones.
        columns = self._columns(keys, types)
        lengths = [tuple(column.lengths) for column in columns]
        layouts = {each: self._layout(each) for each in set(lengths)}
        indices, sizes = by_part([layouts[each] for each in lengths], 2)
        return [indices, [column.values for column in columns], sizes]

    def _layout(self, lengths: tuple[int, ...]) -> tuple[Array, Array]:
        indices, shape = host.left_aligned(np.array(lengths, np.int64))
        return (indices, shape) if self._batch else (indices[:, 1:], shape[1:])

    def dense(self, keys: Any, defaults: list[Array], sizes: Sequence[shapes.Shape]) -> list[Array]:
        check_counts("dense features", keys := names_of(keys), defaults, sizes)
        columns = self._columns(keys, [dtypes.BY_NUMPY[default.dtype] for default in defaults])
        return [
            column.dense(shape, default, self._batch)
            for column, shape, default in zip(columns, sizes, defaults)
        ]

    def ragged(self, keys: Any, types: Sequence[DType]) -> list[list[Array]]:
        check_counts("ragged features", keys := names_of(keys), types)
        return by_part(
            [(column.values, host.splits_of(column.lengths)) for column in self._columns(keys, types)], 2
        )


def sparse_shapes(batch: shapes.Shape, axes: int, count: int) -> list[list[Any]]:
    """What is known of `count` sparse outputs, which have some axes after those of the batch."""
    rank = None if batch is None else len(batch) + axes
    shape = Fact(None, (rank,), entries=None if batch is None else (*batch, *[None] * axes))
    return [[(None, rank)] * count, [host.VECTOR] * count, [shape] * count]


def dense_shapes_in(batch: shapes.Shape, sizes: Sequence[shapes.Shape]) -> list[shapes.Shape]:
    return [None if batch is None or shape is None else batch + shape for shape in sizes]


def ragged_shapes(batch: shapes.Shape, count: int) -> list[list[Any]]:
    rows = shapes.count(batch)
    return [[host.VECTOR] * count, [(None if rows is None else rows + 1,)] * count]
