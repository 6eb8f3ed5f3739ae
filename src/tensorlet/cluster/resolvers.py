"""Ways for a process to learn its cluster, and its own task in it."""

from __future__ import annotations

import abc
import json
import os
from typing import Any

from tensorlet.cluster.spec import ClusterSpec


class ClusterResolver(abc.ABC):
    """A subclass gives `cluster_spec` and `master`."""

    task_type: str | None = None
    task_id: int | None = None
    rpc_layer: str | None = None
    environment: str | None = ""

    @abc.abstractmethod
    def cluster_spec(self) -> ClusterSpec:
        """The cluster as it is now."""

    @abc.abstractmethod
    def master(
        self, task_type: str | None = None, task_id: int | None = None, rpc_layer: str | None = None
    ) -> str:
        """The address of the task that coordinates, or of the one that is named."""

    def num_accelerators(
        self, task_type: str | None = None, task_id: int | None = None, config_proto: Any = None
    ) -> dict[str, int]:
        """How many accelerators of each type a task offers. A tensorlet worker offers only CPUs."""
        return {}

    def _url(self, address: str, rpc_layer: str | None) -> str:
        layer = rpc_layer or self.rpc_layer
        return f"{layer}://{address}" if layer else address


class SimpleClusterResolver(ClusterResolver):
    """Gives back what it was given."""

    def __init__(
        self,
        cluster_spec: ClusterSpec,
        master: str = "",
        task_type: str | None = None,
        task_id: int | None = None,
        environment: str = "",
        num_accelerators: dict[str, int] | None = None,
        rpc_layer: str | None = None,
    ) -> None:
        if not isinstance(cluster_spec, ClusterSpec):
            raise TypeError("cluster_spec must be a tf.train.ClusterSpec.")
        if not isinstance(master, str):
            raise TypeError("master must be a string.")
        self._cluster_spec, self._master, self._accelerators = cluster_spec, master, num_accelerators
        self.task_type, self.task_id, self.environment, self.rpc_layer = (
            task_type,
            task_id,
            environment,
            rpc_layer,
        )

    def cluster_spec(self) -> ClusterSpec:
        return self._cluster_spec

    def master(
        self, task_type: str | None = None, task_id: int | None = None, rpc_layer: str | None = None
    ) -> str:
        if task_type is None or task_id is None:
            return self._url(self._master, rpc_layer)
        return self._url(self._cluster_spec.task_address(task_type, task_id), rpc_layer)

    def num_accelerators(
        self, task_type: str | None = None, task_id: int | None = None, config_proto: Any = None
    ) -> dict[str, int]:
        return self._accelerators or {}


def _tf_config() -> dict[str, Any]:
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
    except ValueError as error:
        raise ValueError(f"TF_CONFIG is not valid JSON: {error}.") from None
    if not isinstance(config, dict) or not all(
        isinstance(config.get(key, {}), dict) for key in ("cluster", "task")
    ):
        raise ValueError(
            'TF_CONFIG must be like {"cluster": {"worker": [...]}, "task": {"type": "worker", "index": 0}}.'
        )
    return config


class _Setting:
    """What was assigned, or else what TF_CONFIG says at the moment."""

    def __init__(self, kind: type, *path: str) -> None:
        self._kind, self._path = kind, path

    def __get__(self, resolver: Any, owner: Any = None) -> Any:
        value = None if resolver is None else vars(resolver).get(self._path[-1])
        if value is None:
            value = _tf_config()
            for key in self._path:
                value = (value or {}).get(key)
        return None if value is None else self._kind(value)

    def __set__(self, resolver: Any, value: Any) -> None:
        vars(resolver)[self._path[-1]] = value


class TFConfigClusterResolver(ClusterResolver):
    """Reads the TF_CONFIG environment variable. The arguments take the place of what it says."""

    task_type: Any = _Setting(str, "task", "type")
    task_id: Any = _Setting(int, "task", "index")
    rpc_layer: Any = _Setting(str, "rpc_layer")

    def __init__(
        self,
        task_type: str | None = None,
        task_id: int | None = None,
        rpc_layer: str | None = None,
        environment: str | None = None,
    ) -> None:
        self.task_type, self.task_id, self.rpc_layer, self.environment = (
            task_type,
            task_id,
            rpc_layer,
            environment,
        )

    def cluster_spec(self) -> ClusterSpec:
        jobs = _tf_config().get("cluster", {})
        # JSON has only strings for keys.
        return ClusterSpec(
            {
                job: {int(n): a for n, a in tasks.items()} if isinstance(tasks, dict) else tasks
                for job, tasks in jobs.items()
            }
        )

    def master(
        self, task_type: str | None = None, task_id: int | None = None, rpc_layer: str | None = None
    ) -> str:
        if (given := _tf_config().get("session_master")) is not None:
            return given
        cluster = self.cluster_spec()
        if sum(map(cluster.num_tasks, cluster.jobs)) <= 1:
            return ""
        task_type, task_id = task_type or self.task_type, self.task_id if task_id is None else task_id
        return self._url(cluster.task_address(task_type, task_id), rpc_layer)
