"""Queues that are found by name, and the JIT switch."""

from __future__ import annotations

from typing import Any

from tensorlet.capi.functions.sessions import TF_Session, TF_SessionOptions
from tensorlet.capi.kinds import Buffer, Status, Tensor, Unsigned
from tensorlet.core import errors
from tensorlet.formats import protos
from tensorlet.graph.ir import Node

HEADER = "c_api_experimental.h"


def _node(session: TF_Session, name: str) -> Node:
    if name not in session.graph.by_name:
        raise errors.InternalError(f"The graph has no node named '{name}'.")
    return session.graph.by_name[name]


def TF_DequeueNamedTensor(session: TF_Session, number: int, status: Status) -> Tensor:
    """Fetches the node fifo_queue_dequeue_NUMBER, which may wait."""
    [result] = session.run_ports(((), ((_node(session, f"fifo_queue_dequeue_{number}"), 0),), ()), ())
    return result


def TF_EnqueueNamedTensor(session: TF_Session, number: int, tensor: Tensor, status: Status) -> None:
    """Feeds the node arg_tensor_enqueue_NUMBER and runs fifo_queue_enqueue_NUMBER, which may wait."""
    target, fed = (_node(session, f"{name}_enqueue_{number}") for name in ("fifo_queue", "arg_tensor"))
    session.run_ports((((fed, 0),), (), (target,)), (tensor,))


def _set_jit(config: Any, enable: bool) -> None:
    levels = protos.OptimizerOptions
    config.graph_options.optimizer_options.global_jit_level = levels.ON_1 if enable else levels.OFF


def TF_EnableXLACompilation(options: TF_SessionOptions, enable: bool) -> None:
    """Sets the config's JIT level. tensorlet compiles at either level."""
    options.config = options.config or protos.ConfigProto()
    _set_jit(options.config, enable)


def TF_CreateConfig(enable_xla: bool, allow_gpu_growth: bool, cpu_count: Unsigned) -> Buffer:
    """A serialized ConfigProto."""
    config = protos.ConfigProto(
        gpu_options={"allow_growth": allow_gpu_growth},
        device_count={"CPU": cpu_count},
        inter_op_parallelism_threads=1,
    )
    _set_jit(config, enable_xla)
    return config.SerializeToString()
