"""The array functions whose TensorFlow 1 forms take other arguments, or take them in another order."""

from __future__ import annotations

from typing import Any

from tensorlet.api.array import creation, movement, selection
from tensorlet.api.array.arguments import either, known_rank
from tensorlet.core.conversion import convert_to_tensor
from tensorlet.core.registry import raw


def shape(input: Any, name: str | None = None, out_type: Any = None) -> Any:
    """See `tf.shape`."""
    return creation.shape(input, out_type, name)


def size(input: Any, name: str | None = None, out_type: Any = None) -> Any:
    """See `tf.size`."""
    return creation.size(input, out_type, name)


def zeros_like(tensor: Any, dtype: Any = None, name: str | None = None, optimize: bool = True) -> Any:
    """See `tf.zeros_like`."""
    return creation.zeros_like(tensor, dtype, name)


def ones_like(tensor: Any, dtype: Any = None, name: str | None = None, optimize: bool = True) -> Any:
    """See `tf.ones_like`."""
    return creation.ones_like(tensor, dtype, name)


def expand_dims(input: Any, axis: Any = None, name: str | None = None, dim: Any = None) -> Any:
    """See `tf.expand_dims`."""
    if axis is None and dim is None:
        raise ValueError("expand_dims needs an axis.")
    return movement.expand_dims(input, either("axis", axis, "dim", dim), name)


def squeeze(input: Any, axis: Any = None, name: str | None = None, squeeze_dims: Any = None) -> Any:
    """See `tf.squeeze`."""
    return movement.squeeze(input, either("axis", axis, "squeeze_dims", squeeze_dims), name)


def transpose(a: Any, perm: Any = None, name: str | None = "transpose", conjugate: bool = False) -> Any:
    """See `tf.transpose`."""
    return movement.transpose(a, perm, conjugate, name)


def pad(
    tensor: Any, paddings: Any, mode: str = "CONSTANT", name: str | None = None, constant_values: Any = 0
) -> Any:
    """See `tf.pad`."""
    return movement.pad(tensor, paddings, mode, constant_values, name)


def reverse_sequence(
    input: Any,
    seq_lengths: Any,
    seq_axis: Any = None,
    batch_axis: Any = None,
    name: str | None = None,
    seq_dim: Any = None,
    batch_dim: Any = None,
) -> Any:
    """See `tf.reverse_sequence`."""
    axes = (
        either("seq_axis", seq_axis, "seq_dim", seq_dim),
        either("batch_axis", batch_axis, "batch_dim", batch_dim),
    )
    return movement.reverse_sequence(input, seq_lengths, *axes, name)


def space_to_batch(
    input: Any, paddings: Any, block_size: Any = None, name: str | None = None, block_shape: Any = None
) -> Any:
    """`tf.space_to_batch` for images and square blocks."""
    block = either("block_shape", block_shape, "block_size", block_size)
    return raw.SpaceToBatch(input, paddings, block_size=block, name=name)


def batch_to_space(
    input: Any, crops: Any, block_size: Any, name: str | None = None, block_shape: Any = None
) -> Any:
    """`tf.batch_to_space` for images and square blocks."""
    block = either("block_shape", block_shape, "block_size", block_size)
    return raw.BatchToSpace(input, crops, block_size=block, name=name)


def space_to_depth(input: Any, block_size: int, name: str | None = None, data_format: str = "NHWC") -> Any:
    """See `tf.nn.space_to_depth`."""
    return movement.space_to_depth(input, block_size, data_format, name)


def depth_to_space(input: Any, block_size: int, name: str | None = None, data_format: str = "NHWC") -> Any:
    """See `tf.nn.depth_to_space`."""
    return movement.depth_to_space(input, block_size, data_format, name)


def gather(
    params: Any,
    indices: Any,
    validate_indices: Any = None,
    name: str | None = None,
    axis: Any = None,
    batch_dims: int = 0,
) -> Any:
    """See `tf.gather`."""
    return selection.gather(params, indices, validate_indices, axis, batch_dims, name)


def batch_gather(params: Any, indices: Any, name: str | None = None) -> Any:
    """`tf.gather` with all but the last axis of `indices` as the batch."""
    batch_dims = known_rank(convert_to_tensor(indices), "indices") - 1
    return selection.gather(params, indices, batch_dims=batch_dims, name=name)


def gather_nd(
    params: Any, indices: Any, name: str | None = None, batch_dims: int = 0, bad_indices_policy: str = ""
) -> Any:
    """See `tf.gather_nd`."""
    return selection.gather_nd(params, indices, batch_dims, name, bad_indices_policy)


def boolean_mask(tensor: Any, mask: Any, name: str | None = "boolean_mask", axis: Any = None) -> Any:
    """See `tf.boolean_mask`."""
    return selection.boolean_mask(tensor, mask, axis, name)


def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Any:
    """`tf.where` without broadcasting, in which a vector condition chooses whole rows."""
    return selection.choose(raw.Select, condition, x, y, name)


def _count_after_name(reduce: Any) -> Any:
    def legacy(
        data: Any,
        indices: Any,
        segment_ids: Any,
        name: str | None = None,
        num_segments: Any = None,
        sparse_gradient: bool = False,
    ) -> Any:
        return reduce(data, indices, segment_ids, num_segments, name, sparse_gradient)

    return selection.named(legacy, reduce.__name__, reduce.__doc__)


sparse_segment_sum = _count_after_name(selection.sparse_segment_sum)
sparse_segment_mean = _count_after_name(selection.sparse_segment_mean)
sparse_segment_sqrt_n = _count_after_name(selection.sparse_segment_sqrt_n)


def embedding_lookup(
    params: Any,
    ids: Any,
    partition_strategy: str = "mod",
    name: str | None = None,
    validate_indices: bool = True,
    max_norm: Any = None,
) -> Any:
    """`tf.nn.embedding_lookup`, with the rows of a list of tables dealt out in turn ("mod") or in runs."""
    return selection.lookup_in_shards(params, ids, partition_strategy, max_norm, name)
