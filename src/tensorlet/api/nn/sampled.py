"""Losses that look at the true classes and a sample of the many others."""

from __future__ import annotations

from typing import Any

from tensorlet.api.array.arguments import as_type
from tensorlet.api.array.legacy import embedding_lookup
from tensorlet.api.nn.losses import sigmoid_cross_entropy_with_logits, softmax_cross_entropy_with_logits
from tensorlet.api.random.candidates import log_uniform_candidate_sampler
from tensorlet.core import dtypes
from tensorlet.core.conversion import convert_to_tensor
from tensorlet.core.registry import raw


def _sampled_logits(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: int,
    num_classes: int,
    num_true: int,
    sample: Any,
    remove_hits: bool,
    strategy: str,
    seed: int | None = None,
) -> tuple[Any, Any]:
    """The labels and the logits of the true classes, and then of the sampled ones."""
    labels, inputs = as_type(labels, dtypes.int64), convert_to_tensor(inputs)
    if sample is None:
        sample = log_uniform_candidate_sampler(labels, num_true, num_sampled, True, num_classes, seed)
    sampled, true_counts, sampled_counts = (raw.StopGradient(part) for part in sample)
    labels, sampled = raw.Reshape(labels, [-1, num_true]), as_type(sampled, dtypes.int64)

    def rows(table: Any, ids: Any) -> Any:
        return as_type(embedding_lookup(table, ids, strategy), inputs.dtype)

    true = raw.Sum(inputs[:, None] * rows(weights, labels), 2) + rows(biases, labels)
    false = raw.MatMul(inputs, rows(weights, sampled), transpose_b=True) + rows(biases, sampled)
    if remove_hits:
        false = raw.SelectV2(raw.Any(raw.Equal(labels[:, :, None], sampled), 1), inputs.dtype.min, false)
    logits = [
        part - as_type(raw.Log(counts), inputs.dtype)
        for part, counts in ((true, true_counts), (false, sampled_counts))
    ]
    return raw.ConcatV2([raw.OnesLike(true) / num_true, raw.ZerosLike(false)], 1), raw.ConcatV2(logits, 1)


def legacy_nce_loss(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = False,
    partition_strategy: str = "mod",
    name: str | None = "nce_loss",
) -> Any:
    """`nce_loss`, with a choice of how sharded weights are split."""
    pair = _sampled_logits(
        weights,
        biases,
        labels,
        inputs,
        num_sampled,
        num_classes,
        num_true,
        sampled_values,
        remove_accidental_hits,
        partition_strategy,
    )
    return raw.Sum(sigmoid_cross_entropy_with_logits(*pair), 1, name=name)


def nce_loss(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = False,
    name: str | None = "nce_loss",
) -> Any:
    """The noise-contrastive loss: a logistic loss that tells the true classes from sampled ones."""
    return legacy_nce_loss(
        weights,
        biases,
        labels,
        inputs,
        num_sampled,
        num_classes,
        num_true,
        sampled_values,
        remove_accidental_hits,
        "div",
        name,
    )


def legacy_sampled_softmax_loss(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = True,
    partition_strategy: str = "mod",
    name: str | None = "sampled_softmax_loss",
    seed: int | None = None,
) -> Any:
    """`sampled_softmax_loss`, with a choice of how sharded weights are split."""
    pair = _sampled_logits(
        weights,
        biases,
        labels,
        inputs,
        num_sampled,
        num_classes,
        num_true,
        sampled_values,
        remove_accidental_hits,
        partition_strategy,
        seed,
    )
    return softmax_cross_entropy_with_logits(*pair, name=name)


def sampled_softmax_loss(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = True,
    seed: int | None = None,
    name: str | None = "sampled_softmax_loss",
) -> Any:
    """The softmax cross-entropy over the true classes and a sample of the others."""
    return legacy_sampled_softmax_loss(
        weights,
        biases,
        labels,
        inputs,
        num_sampled,
        num_classes,
        num_true,
        sampled_values,
        remove_accidental_hits,
        "div",
        name,
        seed,
    )
