"""What the service and its agents agree on."""

from __future__ import annotations

from typing import Any

from tensorlet.cluster.spec import Task
from tensorlet.cluster.wire.methods import make_error
from tensorlet.core import errors
from tensorlet.formats import protos

ERROR_PAYLOAD = "type.googleapis.com/tensorflow.CoordinationServiceError"
BARRIER_PAYLOAD = "type.googleapis.com/tensorflow.BarrierError"
DISCONNECTED, CONNECTED, FAILED = 2, 3, 4


def task_fields(task: Task) -> dict[str, Any]:
    return {"job_name": task.job, "task_id": task.number}


def read_task(proto: Any) -> Task:
    return Task(proto.job_name, proto.task_id)


def heartbeat_seconds(config: Any) -> float:
    """For how long a task may be silent."""
    return config.heartbeat_timeout_in_ms / 1000 if config.heartbeat_timeout_in_ms > 0 else 10.0


def register_seconds(config: Any, default: float) -> float:
    return (
        config.cluster_register_timeout_in_ms / 1000 if config.cluster_register_timeout_in_ms > 0 else default
    )


def service_error(
    code: int, message: str, origin: Task | None = None, reported: bool = False
) -> errors.OpError:
    """An error that TensorFlow's agents know for the service's own, and not the network's."""
    details = protos.CoordinationServiceError(
        is_reported_error=reported, source_task=origin and task_fields(origin)
    )
    return make_error(code, message, {ERROR_PAYLOAD: details.SerializeToString()})


def error_fields(error: errors.OpError) -> dict[str, Any]:
    details = protos.CoordinationServiceError.FromString(error.experimental_payloads.get(ERROR_PAYLOAD, b""))
    return {"error_code": error.error_code, "error_message": error.message, "error_payload": details}


def read_error(proto: Any) -> errors.OpError:
    """The inverse of `error_fields`."""
    return make_error(
        proto.error_code, proto.error_message, {ERROR_PAYLOAD: proto.error_payload.SerializeToString()}
    )


def config_in(server_def: Any) -> Any:
    """The `CoordinationServiceConfig` of a server definition, or None if it has the service off."""
    config = server_def.default_session_config.experimental.coordination_config
    if not config.service_type or config.force_disable:
        return None
    if config.service_type != "standalone":
        raise errors.UnimplementedError(
            f"The coordination service type must be 'standalone', not {config.service_type!r}."
        )
    return config
