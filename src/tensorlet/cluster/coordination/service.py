"""The leader's side: it knows every task's state, and holds the barriers."""

from __future__ import annotations

import dataclasses
import secrets
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from tensorlet.cluster.coordination import protocol
from tensorlet.cluster.coordination.protocol import CONNECTED, DISCONNECTED, FAILED, read_task, service_error
from tensorlet.cluster.coordination.store import Store
from tensorlet.cluster.spec import Task
from tensorlet.cluster.wire.mailbox import wait_for
from tensorlet.cluster.wire.methods import copy_of
from tensorlet.cluster.wire.peers import POLL_SECONDS, Peers, Watch
from tensorlet.core import errors
from tensorlet.formats import protos


@dataclasses.dataclass
class _Member:
    state: int = DISCONNECTED
    incarnation: int = 0
    heard: float = 0.0
    error: errors.OpError | None = None
    devices: Any = None


@dataclasses.dataclass
class _Barrier:
    name: str
    counter: int
    tasks: frozenset[Task]
    deadline: float
    arrived: set[Task] = dataclasses.field(default_factory=set)
    is_over: bool = False
    error: errors.OpError | None = None


@dataclasses.dataclass
class _RollCall:
    arrived: set[Task] = dataclasses.field(default_factory=set)
    answer: dict[str, Any] | None = None


class Service(Store):
    """Each public method serves the call of that name."""

    def __init__(self, config: Any, peers: Peers) -> None:
        super().__init__()
        self._config, self._peers = config, peers
        listed = [Task(job.name, n) for job in config.coordinated_job_list for n in range(job.num_tasks)]
        self._members = {task: _Member() for task in sorted(listed or peers.addresses)}
        self._incarnation, self._version = secrets.randbits(64), 1
        self._barriers: dict[str, _Barrier] = {}
        self._roll_calls: dict[frozenset[Task], _RollCall] = {}
        self._first_error: errors.OpError | None = None
        self._reports: list[Any] = []
        self._stopped = threading.Event()
        threading.Thread(target=self._keep_time, name="tensorlet-coordination", daemon=True).start()

    def stop(self, patience: float = 0.0) -> None:
        """Waits a while for the other tasks to leave, since they would take its silence for a failure."""
        deadline = time.monotonic() + patience
        for task, member in self._members.items():
            with suppress(errors.OpError):
                watch = Watch([self._peers[task]])
                while member.state == CONNECTED and time.monotonic() < deadline:
                    watch.check()
                    time.sleep(POLL_SECONDS / 10)
        self._stopped.set()

    def _member(self, task: Task) -> _Member:
        if task not in self._members:
            raise service_error(errors.INVALID_ARGUMENT, f"{task} is not one of the coordinated tasks.")
        return self._members[task]

    def _tasks(self, listed: Iterable[Any], caller: Task) -> frozenset[Task]:
        tasks = frozenset(map(read_task, listed)) or frozenset(self._members)
        for task in tasks:
            self._member(task)
        if caller not in tasks:
            raise service_error(
                errors.INVALID_ARGUMENT, f"{caller} is not among the tasks that it waits for."
            )
        return tasks

    def _set_state(self, task: Task, state: int, error: errors.OpError | None = None) -> None:
        member = self._members[task]
        member.state, member.error, member.heard = state, error, time.monotonic()
        self._version += 1
        self._changed.notify_all()
        for barrier in self._barriers.values():
            if state != CONNECTED and task in barrier.tasks:
                self._end(barrier, errors.INTERNAL, f"{task} {f'failed: {error}' if error else 'has left'}.")

    def _fail(self, task: Task, error: errors.OpError) -> None:
        self._set_state(task, FAILED, error)
        if task.job in self._config.recoverable_jobs:
            return
        self._first_error = self._first_error or error
        # A call that nothing refers to is cancelled.
        self._reports = [report for report in self._reports if not report.done()]
        for other, member in self._members.items():
            if member.state == CONNECTED:
                with suppress(errors.OpError):
                    timeout, fields = self._peers.settings.timeout, protocol.error_fields(error)
                    self._reports.append(self._peers[other].begin("ReportErrorToTask", timeout, **fields))

    def _keep_time(self) -> None:
        allowed = protocol.heartbeat_seconds(self._config)
        while not self._stopped.wait(POLL_SECONDS):
            with self._changed:
                now = time.monotonic()
                for task, member in self._members.items():
                    if member.state == CONNECTED and now - member.heard > allowed:
                        message = f"{task} has sent no heartbeat for {allowed:g} s."
                        self._fail(task, service_error(errors.UNAVAILABLE, message, task))
                for barrier in self._barriers.values():
                    if not barrier.is_over and now > barrier.deadline:
                        absent = ", ".join(map(str, sorted(barrier.tasks - barrier.arrived)))
                        self._end(barrier, errors.DEADLINE_EXCEEDED, f"it timed out waiting for {absent}.")

    def register_task(self, request: Any) -> dict[str, Any]:
        task = read_task(request.source_task)
        may_return = self._config.allow_new_incarnation_to_reconnect
        with self._changed:
            member = self._member(task)
            is_retry = member.state == CONNECTED and member.incarnation == request.incarnation
            was_lost = member.state == CONNECTED or isinstance(member.error, errors.UnavailableError)
            if not (member.state == DISCONNECTED or is_retry or (may_return and was_lost)):
                error = service_error(errors.ABORTED, f"{task} restarted, and may not register again.", task)
                self._fail(task, error)
                raise copy_of(error)
            member.incarnation = request.incarnation
            self._set_state(task, CONNECTED)
        return {"leader_incarnation": self._incarnation}

    def heartbeat(self, request: Any) -> dict[str, Any]:
        task = read_task(request.source_task)
        with self._changed:
            member = self._member(task)
            if member.error is not None:
                raise service_error(errors.ABORTED, f"{task} has been marked as failed: {member.error}")
            # A last heartbeat may cross with the task's own leaving.
            if member.state == DISCONNECTED and time.monotonic() - member.heard > protocol.heartbeat_seconds(
                self._config
            ):
                raise service_error(errors.INVALID_ARGUMENT, f"{task} must register before its heartbeats.")
            if member.incarnation != request.incarnation:
                raise service_error(errors.ABORTED, f"Another incarnation of {task} has registered.")
            if member.state == CONNECTED:
                member.heard = time.monotonic()
        return {"leader_incarnation": self._incarnation}

    def wait_for_all_tasks(self, request: Any) -> dict[str, Any]:
        task = read_task(request.source_task)
        deadline = time.monotonic() + protocol.register_seconds(self._config, 3600)

        def check() -> None:
            if self._first_error is not None:
                raise copy_of(self._first_error)
            if time.monotonic() > deadline:
                absent = ", ".join(str(other) for other, m in self._members.items() if m.devices is None)
                raise service_error(errors.DEADLINE_EXCEEDED, f"These tasks did not start in time: {absent}.")

        with self._changed:
            self._member(task).devices = list(request.device_info.device)
            self._changed.notify_all()
            wait_for(self._changed, lambda: all(m.devices is not None for m in self._members.values()), check)
            devices = [device for member in self._members.values() for device in member.devices]
        return {"leader_incarnation": self._incarnation, "device_info": {"device": devices}}

    def shutdown_task(self, request: Any) -> None:
        task, milliseconds = read_task(request.source_task), self._config.shutdown_barrier_timeout_in_ms
        with self._changed:
            self._member(task)
            try:
                if milliseconds > 0 and task.job not in self._config.recoverable_jobs:
                    tasks = frozenset(t for t in self._members if t.job not in self._config.recoverable_jobs)
                    self._pass(f"Shutdown::{self._incarnation}", 0, tasks, task, milliseconds)
            finally:
                self._set_state(task, DISCONNECTED)

    def reset_task(self, request: Any) -> None:
        with self._changed:
            self._member(task := read_task(request.source_task))
            self._set_state(task, DISCONNECTED)

    def report_error_to_service(self, request: Any) -> None:
        task = read_task(request.error_origin)
        with self._changed:
            if self._member(task).state != CONNECTED:
                raise service_error(
                    errors.FAILED_PRECONDITION, f"{task} is not connected, or has failed already."
                )
            self._fail(task, service_error(request.error_code, request.error_message, task, reported=True))

    def poll_for_error(self, request: Any) -> None:
        with self._changed:
            member = self._member(read_task(request.source_task))
            wait_for(self._changed, lambda: self._first_error or member.state != CONNECTED)
            error = member.error or self._first_error
            raise copy_of(error) if error else service_error(errors.CANCELLED, "The task has disconnected.")

    def _describe(self, task: Task) -> dict[str, Any]:
        member = self._member(task)
        described = {
            "task": protocol.task_fields(task),
            "state": member.state,
            "incarnation": member.incarnation,
        }
        return described | (protocol.error_fields(member.error) if member.error else {})

    def get_task_state(self, request: Any) -> dict[str, Any]:
        with self._changed:
            return {"task_state": [self._describe(read_task(task)) for task in request.source_task]}

    def watch_job_state(self, request: Any) -> dict[str, Any]:
        with self._changed:
            wait_for(self._changed, lambda: self._version > request.version_number)
            states = [self._describe(task) for task in self._members if task.job == request.job_name]
            return {"task_state": states, "version_number": self._version}

    def get_alive_tasks(self, request: Any) -> dict[str, Any] | None:
        """Waits until all of the tasks that are alive have asked, and gives them all the same answer."""
        caller = read_task(request.requesting_task)

        def answer() -> dict[str, Any] | None:
            alive = sorted(task for task in tasks if self._members[task].state == CONNECTED)
            if roll_call.answer is None and roll_call.arrived.issuperset(alive):
                roll_call.answer = {
                    "alive_tasks": list(map(protocol.task_fields, alive)),
                    "incarnations": [self._members[task].incarnation for task in alive],
                }
                del self._roll_calls[tasks]
                self._changed.notify_all()
            return roll_call.answer

        with self._changed:
            tasks = self._tasks(request.tasks, caller)
            roll_call = self._roll_calls.setdefault(tasks, _RollCall())
            roll_call.arrived.add(caller)
            return wait_for(self._changed, answer)

    def _end(self, barrier: _Barrier, code: int = errors.OK, reason: str = "") -> None:
        if barrier.is_over:
            return
        if code:
            barrier.error = service_error(code, f"The barrier '{barrier.name}' failed: {reason}")
            details = protos.BarrierError(barrier_id=barrier.name, counter=barrier.counter)
            barrier.error.experimental_payloads[protocol.BARRIER_PAYLOAD] = details.SerializeToString()
        barrier.is_over = True
        self._changed.notify_all()

    def _pass(self, name: str, counter: int, tasks: frozenset[Task], caller: Task, milliseconds: int) -> None:
        """A name may be used again: each task counts its uses."""
        barrier = self._barriers.get(name)
        if barrier is None or (barrier.is_over and counter > barrier.counter):
            barrier = self._barriers[name] = _Barrier(
                name, counter, tasks, time.monotonic() + milliseconds / 1000
            )
            for task in sorted(tasks):
                if error := self._members[task].error:
                    self._end(barrier, errors.INTERNAL, f"{task} failed: {error}")
        if counter != barrier.counter:
            message = (
                f"{caller} is at use {counter} of the barrier '{name}', and the others at {barrier.counter}."
            )
            raise service_error(errors.INTERNAL, message)
        if tasks != barrier.tasks:
            self._end(barrier, errors.INVALID_ARGUMENT, "its callers gave different lists of tasks.")
        barrier.arrived.add(caller)
        if barrier.arrived >= barrier.tasks:
            self._end(barrier)
        wait_for(self._changed, lambda: barrier.is_over)
        if barrier.error is not None:
            raise copy_of(barrier.error)

    def barrier(self, request: Any) -> dict[str, Any]:
        caller = read_task(request.source_task)
        with self._changed:
            tasks = self._tasks(request.tasks, caller)
            self._pass(request.barrier_id, request.counter, tasks, caller, request.barrier_timeout_in_ms)
        return {"counter": request.counter}

    def cancel_barrier(self, request: Any) -> None:
        name, caller = request.barrier_id, read_task(request.source_task)
        with self._changed:
            barrier = self._barriers.get(name)
            if barrier is None or (barrier.is_over and request.counter > barrier.counter):
                barrier = self._barriers[name] = _Barrier(name, request.counter, frozenset(), 0.0)
            if barrier.is_over:
                raise service_error(errors.FAILED_PRECONDITION, f"The barrier '{name}' is already over.")
            self._end(barrier, errors.CANCELLED, f"{caller} cancelled it.")
