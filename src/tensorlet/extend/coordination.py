"""The coordination service: a key-value store, barriers and the states of a cluster's tasks."""

from __future__ import annotations

from collections.abc import Sequence

from tensorlet.cluster import membership
from tensorlet.cluster.resolvers import TFConfigClusterResolver
from tensorlet.cluster.spec import ClusterSpec, Task, addresses_in
from tensorlet.cluster.strategy import coordinated_server_def
from tensorlet.core import errors
from tensorlet.runtime.context import Context


class Coordination:
    """This task's use of the service. Timeouts are in seconds, and tasks are named like `/job:worker/task:1`."""

    def __init__(self, context: Context | None = None) -> None:
        """Raises FailedPreconditionError unless the service is on, as it is under MultiWorkerMirroredStrategy."""
        self._agent = membership.coordination_agent(context)

    def insert(self, key: str, value: bytes | str, overwrite: bool = False) -> None:
        """Raises AlreadyExistsError if the key has a value, unless `overwrite` is set."""
        self._agent.insert(key, value.encode() if isinstance(value, str) else value, overwrite)

    def get(self, key: str, timeout: float | None = None) -> bytes:
        """Waits for the key's value. Raises DeadlineExceededError after `timeout`, unless that is None or 0."""
        return self._agent.get(key, timeout or None)

    def try_get(self, key: str) -> bytes | None:
        """The key's value, or None if it has none yet."""
        return self._agent.try_get(key)

    def increment(self, key: str, amount: int = 1) -> int:
        """Adds to a counter, which starts at 0, and returns its new value."""
        return self._agent.increment(key, amount)

    def get_directory(self, key: str) -> dict[str, bytes]:
        """Every entry whose key starts with `key/`."""
        return self._agent.get_directory(key)

    def delete(self, key: str) -> None:
        """Deletes a key and the keys beneath it."""
        self._agent.delete(key)

    def barrier(self, name: str, timeout: float, tasks: Sequence[str] = ()) -> None:
        """Waits until these tasks, or all, are at the barrier. A name can be used again."""
        self._agent.barrier(name, timeout, list(map(Task.of, tasks)))

    def cancel_barrier(self, name: str) -> None:
        """Makes the tasks at a barrier raise CancelledError."""
        self._agent.cancel_barrier(name)

    def report_error(self, error: errors.OpError) -> None:
        """Marks this task as failed, and tells the others."""
        self._agent.report_error(error.error_code, error.message)

    def check(self) -> None:
        """Raises the first failure of any task that this one has been told of."""
        self._agent.check()

    def task_states(self, tasks: Sequence[str]) -> list[errors.OpError | None]:
        """Each task's error, or None if it has not failed. Missed heartbeats give UnavailableError."""
        return self._agent.task_states(list(map(Task.of, tasks)))

    def alive_tasks(self, tasks: Sequence[str] = ()) -> list[str]:
        """Waits until the living among these tasks, or among all, have asked, and gives each the same list."""
        return list(map(str, self._agent.alive_tasks(list(map(Task.of, tasks)))))


def start_coordination(
    cluster: ClusterSpec | None = None,
    job_name: str | None = None,
    task_index: int | None = None,
    *,
    heartbeat_timeout: float = 10.0,
    recoverable_jobs: Sequence[str] = (),
    context: Context | None = None,
) -> Coordination:
    """Joins a cluster, by default TF_CONFIG's, and waits for all its tasks. The first by name leads.

    A task of a recoverable job may fail without the others being told, and be started again.
    """
    resolver = TFConfigClusterResolver(job_name, task_index)
    cluster = resolver.cluster_spec() if cluster is None else ClusterSpec(cluster)
    tasks, own = list(addresses_in(cluster.as_cluster_def())), Task(resolver.task_type, resolver.task_id)
    if own not in tasks:
        raise ValueError(f"The cluster has no task of job {own.job!r} with index {own.number!r}.")
    server_def = coordinated_server_def(cluster, own, tasks, heartbeat_timeout)
    config = server_def.default_session_config.experimental.coordination_config
    config.recoverable_jobs.extend(recoverable_jobs)
    config.allow_new_incarnation_to_reconnect = bool(recoverable_jobs)
    membership.join_cluster(server_def, context)
    return Coordination(context)
