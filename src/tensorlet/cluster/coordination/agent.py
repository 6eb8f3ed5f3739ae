"""One task's side of the coordination service."""

from __future__ import annotations

import secrets
import threading
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from tensorlet.cluster.coordination import protocol
from tensorlet.cluster.spec import Task
from tensorlet.cluster.wire.methods import copy_of
from tensorlet.cluster.wire.peers import POLL_SECONDS, Peer
from tensorlet.core import errors
from tensorlet.formats import protos

_DEVICE_URL = "type.googleapis.com/tensorflow.DeviceAttributes"


class Agent:
    """Timeouts are in seconds, and None waits for as long as the leader answers."""

    def __init__(self, task: Task, leader: Peer, config: Any) -> None:
        self.task, self._leader, self._config = task, leader, config
        #: The first failure that this task has heard of, its own included.
        self.error: errors.OpError | None = None
        self._identity: dict[str, Any] = {
            "source_task": protocol.task_fields(task),
            "incarnation": secrets.randbits(64),
        }
        self._barrier_uses: Counter[str] = Counter()
        self._is_connected = False
        self._stopped = threading.Event()

    def _call(self, method: str, timeout: float | None = None, **fields: Any) -> Any:
        return self._leader.call(method, timeout, **fields)

    def connect(self) -> None:
        """Registers, waiting for the leader to start, and begins the heartbeats."""
        patience = protocol.register_seconds(self._config, self._leader.settings.startup_timeout)
        deadline = time.monotonic() + patience
        self._leader.devices(patience)
        while True:
            try:
                registered = self._call("RegisterTask", **self._identity)
                break
            except errors.InternalError:
                # The leader listens before its service starts.
                if time.monotonic() > deadline or self._stopped.wait(POLL_SECONDS):
                    raise
        self._is_connected = True
        threading.Thread(
            target=self._beat, args=[registered.leader_incarnation], name="tensorlet-heartbeat", daemon=True
        ).start()

    def _beat(self, leader_incarnation: int) -> None:
        allowed = protocol.heartbeat_seconds(self._config)
        while not self._stopped.wait(min(allowed / 5, 2)):
            try:
                if (
                    self._call("Heartbeat", allowed, **self._identity).leader_incarnation
                    != leader_incarnation
                ):
                    raise errors.AbortedError(f"The coordination leader, {self._leader}, has restarted.")
            except errors.OpError as error:
                return self.note_error(error)

    def note_error(self, error: errors.OpError) -> None:
        self.error = self.error or copy_of(error)

    def check(self) -> None:
        """Raises the first failure of any task."""
        if self.error is not None:
            raise copy_of(self.error)

    def shutdown(self) -> None:
        """Leaves, so that the end of the heartbeats is not taken for a failure."""
        was_connected, self._is_connected = self._is_connected, False
        if was_connected and self.error is None:
            timeout = self._config.shutdown_barrier_timeout_in_ms / 1000 + 2
            with suppress(errors.OpError):
                self._call("ShutdownTask", timeout, source_task=self._identity["source_task"])
        self._stopped.set()

    def wait_for_all_tasks(self, devices: Sequence[Any]) -> list[Any]:
        """Gives this task's `DeviceAttributes`, and gets those of every task."""
        packed = [{"type_url": _DEVICE_URL, "value": device.SerializeToString()} for device in devices]
        timeout = protocol.register_seconds(self._config, self._leader.settings.startup_timeout) + 1
        response = self._call(
            "WaitForAllTasks",
            timeout,
            source_task=self._identity["source_task"],
            device_info={"device": packed},
        )
        return [protos.DeviceAttributes.FromString(item.value) for item in response.device_info.device]

    def insert(self, key: str, value: bytes, overwrite: bool = False) -> None:
        self._call("InsertKeyValue", kv={"key": key, "value": value}, allow_overwrite=overwrite)

    def get(self, key: str, timeout: float | None = None) -> bytes:
        began = time.monotonic()
        try:
            return self._call("GetKeyValue", timeout, key=key).kv.value
        except errors.DeadlineExceededError:
            if timeout is None or time.monotonic() - began < timeout - POLL_SECONDS:
                raise
            raise errors.DeadlineExceededError(f"The key '{key}' was not set within {timeout:g} s.") from None

    def try_get(self, key: str) -> bytes | None:
        try:
            return self._call("TryGetKeyValue", key=key).kv.value
        except errors.NotFoundError:
            return None

    def increment(self, key: str, amount: int = 1) -> int:
        return int(self._call("IncrementKeyValue", key=key, increment=amount).kv.value)

    def get_directory(self, key: str) -> dict[str, bytes]:
        return {entry.key: entry.value for entry in self._call("GetKeyValueDir", directory_key=key).kv}

    def delete(self, key: str) -> None:
        self._call("DeleteKeyValue", key=key, is_directory=True)

    def _barrier_fields(self, name: str) -> dict[str, Any]:
        return {
            "barrier_id": name,
            "counter": self._barrier_uses[name],
            "source_task": self._identity["source_task"],
        }

    def barrier(self, name: str, timeout: float, tasks: Sequence[Task] = ()) -> None:
        listed, milliseconds = list(map(protocol.task_fields, tasks)), int(timeout * 1000)
        try:
            self._call(
                "Barrier", barrier_timeout_in_ms=milliseconds, tasks=listed, **self._barrier_fields(name)
            )
        except errors.OpError as error:
            self._barrier_uses[name] += protocol.BARRIER_PAYLOAD in error.experimental_payloads
            raise
        self._barrier_uses[name] += 1

    def cancel_barrier(self, name: str) -> None:
        self._call("CancelBarrier", **self._barrier_fields(name))

    def report_error(self, code: int, message: str) -> None:
        if not errors.CANCELLED <= code <= errors.UNAUTHENTICATED:
            raise errors.InvalidArgumentError(f"{code} is not the code of an error.")
        origin = self._identity["source_task"]
        self._call("ReportErrorToService", error_code=code, error_message=message, error_origin=origin)
        self.note_error(protocol.service_error(code, message, self.task, reported=True))

    def task_states(self, tasks: Sequence[Task]) -> list[errors.OpError | None]:
        """Each task's error, with its origin among the payloads, or None if it has not failed."""
        found = self._call("GetTaskState", source_task=list(map(protocol.task_fields, tasks))).task_state
        return [protocol.read_error(state) if state.error_code else None for state in found]

    def alive_tasks(self, tasks: Sequence[Task] = ()) -> list[Task]:
        listed = list(map(protocol.task_fields, tasks))
        response = self._call("GetAliveTasks", requesting_task=self._identity["source_task"], tasks=listed)
        return list(map(protocol.read_task, response.alive_tasks))
