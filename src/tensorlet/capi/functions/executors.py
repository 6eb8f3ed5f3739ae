"""Executors and cancellation."""

from __future__ import annotations

from typing import Annotated

from tensorlet.capi.functions.contexts import TFE_Context, TFE_Executor
from tensorlet.capi.functions.ops import TFE_Op
from tensorlet.capi.kinds import Bool, Consumed, Status, opaque
from tensorlet.runtime.devices.cancellation import CancellationManager

HEADER = "eager/c_api_experimental.h"
Manager = Annotated[CancellationManager, opaque("TFE_CancellationManager")]


def TFE_NewExecutor(is_async: Bool, enable_streaming: Bool, in_flight_limit: int) -> TFE_Executor:
    """The last two only tune a queue, and are not needed here."""
    return TFE_Executor(is_async)


def TFE_DeleteExecutor(executor: Consumed[TFE_Executor]) -> None:
    pass


def TFE_ExecutorIsAsync(executor: TFE_Executor) -> Bool:
    return executor.queue is not None


def TFE_ExecutorWaitForAllPendingNodes(executor: TFE_Executor, status: Status) -> None:
    executor.wait()


def TFE_ExecutorClearError(executor: TFE_Executor) -> None:
    if executor.queue is not None:
        executor.queue.clear_error()


def TFE_ContextSetExecutorForThread(context: TFE_Context, executor: TFE_Executor) -> None:
    context.thread.executor = executor


def TFE_ContextGetExecutorForThread(context: TFE_Context) -> TFE_Executor:
    """The caller deletes the result, and the context keeps its own."""
    return context.thread.executor


def TFE_ContextAsyncWait(context: TFE_Context, status: Status) -> None:
    """Waits for this thread's queued ops and for every device. An error is reported once, and then cleared."""
    try:
        context.thread.executor.wait()
    finally:
        TFE_ExecutorClearError(context.thread.executor)
    for device in context.devices:
        device.synchronize()


def TFE_NewCancellationManager() -> Manager:
    return CancellationManager()


def TFE_DeleteCancellationManager(manager: Consumed[Manager]) -> None:
    pass


def TFE_CancellationManagerStartCancel(manager: Manager) -> None:
    manager.start_cancel()


def TFE_CancellationManagerIsCancelled(manager: Manager) -> Bool:
    return manager.is_cancelled


def TFE_OpSetCancellationManager(op: TFE_Op, manager: Manager | None, status: Status) -> None:
    op.cancellation = manager
