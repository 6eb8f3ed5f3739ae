"""Servers, remote execution and the coordination service."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from tensorlet.capi import values
from tensorlet.capi.functions.contexts import TFE_Context
from tensorlet.capi.kinds import Bool, ByteCount, Bytes, Consumed, Contents, Int64, Out, Status
from tensorlet.core import errors

HEADER = "c_api.h"


def _cluster(module: str) -> Any:
    try:
        return import_module(f"tensorlet.cluster.{module}")
    except ImportError as error:
        raise errors.FailedPreconditionError(
            f"Clusters need `pip install tensorlet[cluster]`: {error}"
        ) from None


def _agent(context: TFE_Context) -> Any:
    return _cluster("membership").coordination_agent(context)


class TF_Server:
    def __init__(self, server_def: bytes) -> None:
        self.server = _cluster("server").Server(server_def)
        self.target = f"grpc://{self.server.address}"


def TF_NewServer(proto: Bytes, length: ByteCount, status: Status) -> TF_Server:
    """Takes a serialized ServerDef, and binds its port."""
    return TF_Server(proto)


def TF_ServerStart(server: TF_Server, status: Status) -> None:
    server.server.start()


def TF_ServerStop(server: TF_Server, status: Status) -> None:
    server.server.stop()


def TF_ServerJoin(server: TF_Server, status: Status) -> None:
    """Returns once the server has been stopped."""
    # Python's own join would take SIGTERM from the host.
    server.server._stopped.wait()


def TF_ServerTarget(server: TF_Server) -> str:
    return server.target


def TF_DeleteServer(server: Consumed[TF_Server]) -> None:
    """Stops it first."""
    server.server.stop()


def TFE_ContextSetServerDef(
    context: TFE_Context, keep_alive_seconds: int, proto: Bytes, length: ByteCount, status: Status
) -> None:
    """Names the context's devices after its task, and connects it to the other tasks."""
    membership = _cluster("membership")
    context.leave_cluster = membership.leave_cluster
    membership.set_server_def(proto, context, keep_alive_seconds)


def TFE_ContextUpdateServerDef(
    context: TFE_Context, keep_alive_seconds: int, proto: Bytes, length: ByteCount, status: Status
) -> None:
    """Adds, removes and replaces workers. The keep-alive time stays as it was set."""
    _cluster("membership").update_server_def(proto, context)


def TFE_ContextCheckAlive(context: TFE_Context, task: str, status: Status) -> Bool:
    return _cluster("membership").check_alive(task, context)


def TFE_InsertConfigKeyValue(context: TFE_Context, key: str, value: str, status: Status) -> None:
    """This and the next four need a ServerDef that turns the coordination service on."""
    _agent(context).insert(key, values.bytes_of(value))


def TFE_GetConfigKeyValue(
    context: TFE_Context, key: str, timeout_ms: Int64, value: Out[Contents], status: Status
) -> None:
    """Waits for the key, for ever if the timeout is 0."""
    value.append(_agent(context).get(key, timeout_ms / 1000 if timeout_ms > 0 else None))


def TFE_DeleteConfigKeyValue(context: TFE_Context, key: str, status: Status) -> None:
    _agent(context).delete(key)


def TFE_ReportErrorToCluster(context: TFE_Context, code: int, message: str, status: Status) -> None:
    _agent(context).report_error(code, message)


def TFE_WaitAtBarrier(context: TFE_Context, name: str, timeout_ms: Int64, status: Status) -> None:
    _agent(context).barrier(name, timeout_ms / 1000)
