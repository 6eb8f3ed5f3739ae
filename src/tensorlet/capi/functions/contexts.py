"""Eager contexts."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from tensorlet.capi import values
from tensorlet.capi.functions.device_lists import TF_DeviceList
from tensorlet.capi.kinds import ByteCount, Bytes, Const, Consumed, Status
from tensorlet.runtime.context import Context
from tensorlet.runtime.devices.executors import Executor

HEADER = "eager/c_api.h"


class TFE_ContextOptions:
    def __init__(self) -> None:
        self.is_async = False
        self.config: Any = None


class TFE_Executor:
    def __init__(self, is_async: bool) -> None:
        #: None runs ops at once.
        self.queue = Executor() if is_async else None

    def wait(self) -> None:
        if self.queue is not None:
            self.queue.wait()


class _PerThread(threading.local):
    def __init__(self, executor: TFE_Executor) -> None:
        self.executor = executor


class TFE_Context(Context):
    def __init__(self, options: TFE_ContextOptions) -> None:
        values.apply_thread_count(config := options.config)
        cpus = max(1, config.device_count.get("CPU", 1)) if config else 1
        super().__init__(cpus, soft_placement=bool(config and config.allow_soft_placement))
        self.logs_placement = bool(config and config.log_device_placement)
        self._default_executor = TFE_Executor(options.is_async)
        self.thread = _PerThread(self._default_executor)
        #: Set once the context has been given a server definition.
        self.leave_cluster: Callable[[Context], None] | None = None

    def close(self) -> None:
        for executor in (self._default_executor, self.thread.executor):
            if executor.queue is not None:
                executor.queue.drain()
        if self.leave_cluster is not None:
            self.leave_cluster(self)
        super().close()


def TFE_NewContextOptions() -> TFE_ContextOptions:
    return TFE_ContextOptions()


def TFE_DeleteContextOptions(options: Consumed[TFE_ContextOptions]) -> None:
    pass


def TFE_ContextOptionsSetConfig(
    options: TFE_ContextOptions, proto: Bytes, length: ByteCount, status: Status
) -> None:
    """Takes a serialized ConfigProto."""
    options.config = values.parse("ConfigProto", proto)


def TFE_ContextOptionsSetAsync(options: TFE_ContextOptions, enable: bool) -> None:
    """Makes TFE_Execute queue ops. An error then appears when a result is read, and on every later op."""
    options.is_async = enable


def TFE_NewContext(options: Const[TFE_ContextOptions], status: Status) -> TFE_Context:
    """A context may be used from many threads, and shares nothing with others."""
    return TFE_Context(options)


def TFE_DeleteContext(context: Consumed[TFE_Context]) -> None:
    context.close()


def TFE_ContextListDevices(context: TFE_Context, status: Status) -> TF_DeviceList:
    return TF_DeviceList(device.name for device in context.devices if not device.is_custom)


def TFE_ContextClearCaches(context: TFE_Context) -> None:
    """Restarts the random ops that have a seed, as forgetting their kernels does in TensorFlow."""
    context.scope._node_states.clear()
