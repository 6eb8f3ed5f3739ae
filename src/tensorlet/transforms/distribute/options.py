"""Options of `Strategy.run` and of distributed datasets. They tune accelerators, and change no result."""

from __future__ import annotations

import enum
from typing import Any, NamedTuple


class InputReplicationMode(enum.Enum):
    """Whether an input function is called for each worker or for each replica. Only PER_WORKER is supported."""

    PER_WORKER = "PER_WORKER"
    PER_REPLICA = "PER_REPLICA"


class InputOptions(NamedTuple):
    """Where batches are made and kept."""

    experimental_fetch_to_device: bool | None = None
    experimental_replication_mode: InputReplicationMode = InputReplicationMode.PER_WORKER
    experimental_place_dataset_on_device: bool = False
    experimental_per_replica_buffer_size: int = 1


class RunOptions(NamedTuple):
    """How a TPU pads its inputs."""

    experimental_enable_dynamic_batch_size: bool = True
    experimental_bucketizing_dynamic_shape: bool = False
    experimental_xla_options: Any = None


def check_input_options(options: InputOptions | None) -> None:
    if options is not None and options.experimental_replication_mode is not InputReplicationMode.PER_WORKER:
        raise NotImplementedError("The input replication mode PER_REPLICA is not supported.")
