"""Which tasks a cluster has, and where."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from tensorlet.core import errors
from tensorlet.core.device_names import DeviceSpec, as_spec
from tensorlet.formats import protos

#: How a tensorlet task describes its devices, which tells it from a TensorFlow one.
DEVICE_DESCRIPTION = "tensorlet"
_TASK = re.compile(r"/job:([A-Za-z][A-Za-z0-9_]*)(?:/replica:0)?/task:(\d{1,9})(?=/|$)")


class Task(NamedTuple):
    job: str
    number: int

    def __str__(self) -> str:
        return f"/job:{self.job}/replica:0/task:{self.number}"

    @staticmethod
    def of(name: str) -> Task:
        """The task in the full name of a task or a device."""
        if not (found := _TASK.match(name)):
            raise errors.InvalidArgumentError(f"{name!r} does not name a task, as /job:worker/task:0 does.")
        return Task(found[1], int(found[2]))


def addresses_in(cluster_def: Any) -> dict[Task, str]:
    """Each task's `host:port`, in order of job and number."""
    found = {}
    for job in cluster_def.job:
        for number, address in job.tasks.items():
            task = Task.of(str(Task(job.name, number)))
            if task in found:
                raise errors.InvalidArgumentError(f"The cluster lists {task} twice.")
            found[task] = address.removeprefix("grpc://")
            split_address(found[task])
    return dict(sorted(found.items()))


def split_address(address: str) -> tuple[str, int]:
    """The host and the port. Other kinds of gRPC target, such as socket files, are refused."""
    found = re.fullmatch(r"([\w.-]+|\[[\w:.%]+\]):(\d{1,5})", address, re.ASCII)
    if not found or int(found[2]) > 65535:
        raise errors.InvalidArgumentError(f"A task's address must be host:port, not {address!r}.")
    return found[1], int(found[2])


def read_server_def(server_def: Any) -> Any:
    """A checked copy of a `ServerDef`, which may be serialized or be TensorFlow's own message."""
    data = server_def if isinstance(server_def, bytes) else server_def.SerializeToString()
    try:
        read = protos.parse_binary(protos.ServerDef, data, "the server definition")
    except errors.DataLossError as error:
        raise errors.InvalidArgumentError(error.message) from None
    if not read.job_name:
        raise errors.InvalidArgumentError("The server definition does not name this process's job.")
    if read.protocol not in ("grpc", ""):
        raise errors.NotFoundError(f"The protocol '{read.protocol}' is not supported: only 'grpc' is.")
    addresses_in(read.cluster)
    device_filters_in(read)
    return read


def device_filters_in(server_def: Any) -> dict[Task, list[DeviceSpec]]:
    """For each task that has filters, the patterns of the other tasks' devices that it may see."""
    found = {}
    for job in server_def.cluster_device_filters.jobs:
        for number, listed in job.tasks.items():
            task = Task(job.name, number)
            try:
                found[task] = list(map(as_spec, listed.device_filters))
            except ValueError as error:
                raise errors.InvalidArgumentError(
                    f"The device filters of {task} must be a list of device names: {error}"
                ) from None
    return found


def own_task(server_def: Any) -> Task:
    return Task.of(str(Task(server_def.job_name, server_def.task_index)))


class ClusterSpec:
    """The jobs of a cluster. Each has a list of addresses, or a dictionary of them by task index."""

    def __init__(self, cluster: Any) -> None:
        if isinstance(cluster, ClusterSpec):
            cluster = cluster._jobs
        elif getattr(getattr(cluster, "DESCRIPTOR", None), "name", None) == "ClusterDef":
            cluster = {job.name: dict(job.tasks) for job in cluster.job}
        if not isinstance(cluster, Mapping):
            raise TypeError("`cluster` must be a dictionary from job names to addresses, or a ClusterDef.")
        self._jobs: dict[str, dict[int, str]] = {}
        for job, tasks in cluster.items():
            if not isinstance(tasks, list | tuple | Mapping):
                raise TypeError(f"The tasks of the job {job!r} must be a list or a dictionary.")
            numbered = dict(sorted(tasks.items()) if isinstance(tasks, Mapping) else enumerate(tasks))
            if not all(isinstance(text, str | bytes) for text in (job, *numbered.values())):
                raise TypeError(f"The name and the addresses of the job {job!r} must be strings.")
            self._jobs[job] = numbered

    @property
    def jobs(self) -> list[str]:
        return list(self._jobs)

    def _tasks(self, job_name: str) -> dict[int, str]:
        if job_name not in self._jobs:
            raise ValueError(f"No such job in cluster: {job_name!r}")
        return self._jobs[job_name]

    def num_tasks(self, job_name: str) -> int:
        return len(self._tasks(job_name))

    def task_indices(self, job_name: str) -> list[int]:
        return list(self._tasks(job_name))

    def task_address(self, job_name: str, task_index: int) -> str:
        if task_index not in self._tasks(job_name):
            raise ValueError(f"No task with index {task_index!r} in job {job_name!r}")
        return self._jobs[job_name][task_index]

    def job_tasks(self, job_name: str) -> list[str | None]:
        """The addresses by task index, with None for each gap."""
        tasks = self._tasks(job_name)
        return [tasks.get(index) for index in range(max(tasks, default=-1) + 1)]

    def as_dict(self) -> dict[str, Any]:
        """A list for each job, or a dictionary for one with gaps or with no tasks."""
        return {
            job: list(tasks.values()) if tasks and max(tasks) + 1 == len(tasks) else dict(tasks)
            for job, tasks in self._jobs.items()
        }

    def as_cluster_def(self) -> Any:
        return protos.ClusterDef(job=[{"name": job, "tasks": self._jobs[job]} for job in sorted(self._jobs)])

    def __bool__(self) -> bool:
        return bool(self._jobs)

    def __eq__(self, other: object) -> bool:
        return self._jobs == (other._jobs if isinstance(other, ClusterSpec) else other)

    def __repr__(self) -> str:
        return f"ClusterSpec({dict(sorted(self.as_dict().items()))!r})"
