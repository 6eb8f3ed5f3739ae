"""Collectives over MPI, between the processes that one `mpiexec` started. Every group spans all of them."""

from __future__ import annotations

import atexit
import functools
import os
import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.cluster import settings as cluster_settings
from tensorlet.core import errors
from tensorlet.core.device_names import DeviceSpec
from tensorlet.core.dispatch import state
from tensorlet.formats.tensors import bytes_of
from tensorlet.runtime.collectives.local import LocalTransport
from tensorlet.runtime.collectives.transport import MERGES, Meeting, Request, finalize, results_of

_SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")
_OPERATIONS = {"Add": "SUM", "Mul": "PROD", "Min": "MIN", "Max": "MAX"}
#: Before each collective, every process tells all others its error code, whether it sends, and what it wants.
_HEADER = np.dtype([("code", np.int32), ("senders", np.int32), ("text", "S248")])
#: The tags of the messages by which processes know that the others are there.
_ASK, _ANSWER, _LEAVE = range(3)
_SPIN_SECONDS, _POLL_SECONDS = 0.005, 0.1


def launched_processes() -> int:
    """How many processes `mpiexec` started, or 0 if it did not start this one."""
    return next(
        (int(os.environ[name]) for name in _SIZE_VARIABLES if os.environ.get(name, "").isdecimal()), 0
    )


@functools.cache
def world() -> MpiTransport:
    return MpiTransport()


class MpiTransport(LocalTransport):
    def __init__(self) -> None:
        try:
            from mpi4py import MPI
        except ImportError:
            raise ImportError("Running under mpiexec needs mpi4py: pip install 'tensorlet[mpi]'") from None
        super().__init__()
        self._mpi, self._timeout = MPI, cluster_settings.current().timeout
        self._data, self._signals = MPI.COMM_WORLD.Dup(), MPI.COMM_WORLD.Dup()
        self.rank, self.size = self._data.Get_rank(), self._data.Get_size()
        self._names = [f"/job:worker/replica:0/task:{rank}" for rank in range(self.size)]
        self._others = [rank for rank in range(self.size) if rank != self.rank]
        self._heard = [0.0] * self.size
        #: For each process that has ended, how many collectives it had finished.
        self._left: dict[int, int] = {}
        self._finished = 0
        #: MPI cannot take back a collective, so after giving one up, all later ones fail.
        self._broken: errors.OpError | None = None
        self._has_lost_a_process = False
        self._abandoned: list[Any] = []
        self._in_collective, self._stopped = threading.Lock(), threading.Event()
        self._listener = threading.Thread(target=self._listen, name="tensorlet-mpi", daemon=True)
        if MPI.Query_thread() != MPI.THREAD_MULTIPLE:
            raise errors.FailedPreconditionError(
                "tensorlet needs an MPI library that allows several threads."
            )
        self._listener.start()
        atexit.register(self._leave)

    def _signal(self, rank: int, tag: int) -> None:
        self._signals.Send(np.array([self._finished], np.int64), rank, tag)

    def _listen(self) -> None:
        status, count = self._mpi.Status(), np.zeros(1, np.int64)
        while not self._stopped.wait(_POLL_SECONDS):
            while self._signals.Iprobe(status=status):
                self._signals.Recv(count, status.source, status.tag)
                self._heard[status.source] = time.monotonic()
                if status.tag == _ASK:
                    self._signal(status.source, _ANSWER)
                elif status.tag == _LEAVE:
                    self._left[status.source] = int(count[0])

    def _leave(self) -> None:
        self._stopped.set()
        self._listener.join()
        if self._mpi.Is_finalized():
            return
        if self._has_lost_a_process:
            # Finalizing would wait for it.
            from mpi4py.run import set_abort_status

            set_abort_status(1)
        for rank in self._others:
            self._signal(rank, _LEAVE)

    def _check(self, began: float, timeout: float) -> None:
        now = time.monotonic()
        if state.cancellation is not None:
            state.cancellation.check()
        if 0 < timeout < now - began:
            raise errors.DeadlineExceededError(f"The collective timed out after {timeout:g} s.")
        if ended := [
            self._names[rank] for rank, count in list(self._left.items()) if count <= self._finished
        ]:
            raise errors.UnavailableError(f"The program of {' and of '.join(ended)} has ended.")
        for rank in self._others:
            if rank not in self._left and now - max(began, self._heard[rank]) > self._timeout:
                self._has_lost_a_process = True
                raise errors.DeadlineExceededError(
                    f"{self._names[rank]} has not answered for {self._timeout:g} s: it is frozen or cut off."
                )

    def _wait(self, pending: Any, timeout: float, spins: float = _SPIN_SECONDS) -> None:
        """MPI moves data only while it is asked whether it has finished."""
        began = checked = asked = time.monotonic()
        try:
            while not pending.Test():
                now = time.monotonic()
                if now - began > spins:
                    time.sleep(2e-4)
                if now - checked > _POLL_SECONDS:
                    checked = now
                    self._check(began, timeout)
                if now - asked > self._timeout / 4:
                    asked = now
                    for rank in set(self._others) - set(self._left):
                        self._signal(rank, _ASK)
        except BaseException as error:
            self._abandoned.append(pending)
            self._broken = errors.AbortedError(f"An earlier MPI collective was given up: {error}")
            raise

    def _agree(self, code: int, senders: int, text: str, timeout: float) -> Any:
        if self._broken is not None:
            raise errors.AbortedError(self._broken.message)
        own, headers = np.array([(code, senders, text.encode())], _HEADER), np.empty(self.size, _HEADER)
        self._wait(self._data.Iallgather(own.view(np.uint8), headers.view(np.uint8)), timeout)
        return headers

    def local_size(self, meeting: Meeting) -> int:
        if meeting.group_size > 1 and meeting.group_size % self.size:
            raise errors.UnimplementedError(
                f"Under MPI, a group must have equally many members in all {self.size} processes, "
                f"so it cannot have {meeting.group_size}."
            )
        return -(-meeting.group_size // self.size)

    def abandon(self, meeting: Meeting, member: DeviceSpec, error: BaseException) -> None:
        if meeting.group_size != self.size:
            super().abandon(meeting, member, error)
        if self._broken is None and meeting.group_size > 1:
            with self._in_collective:
                self._agree(getattr(error, "error_code", errors.ABORTED), 0, str(error), 0)
                self._finished += 1

    def exchange(self, requests: list[Request]) -> list[Any]:
        first = requests[0]
        if first.meeting.group_size == 1:
            return results_of(requests)
        values = [request.value for request in requests if request.value is not None]
        wishes = {
            f"a {r.kind} {r.merge_op} {r.final_op} of {r.dtype.name} {list(r.shape)} with the keys {r.meeting[:2]}"
            for r in requests
        }
        with self._in_collective:
            headers = self._agree(
                errors.INVALID_ARGUMENT * (len(wishes) > 1), len(values), " and ".join(wishes), first.timeout
            )
            try:
                self._check_headers(headers)
                return _METHODS[first.kind](self, requests, values, headers)
            finally:
                self._finished += 1

    def _check_headers(self, headers: Any) -> None:
        texts = [text.decode(errors="replace") for text in headers["text"]]
        for name, code, text in zip(self._names, headers["code"].tolist(), texts):
            if code:
                raise errors.exception_type_from_error_code(code)(
                    f"The collective was aborted by a failure on {name}: {text}"
                )
        for name, text in zip(self._names, texts):
            if text != texts[0]:
                raise errors.InvalidArgumentError(
                    f"The members of a collective disagree: {self._names[0]} has {texts[0]}, and {name} has {text}."
                )

    def _move(self, pending: Any, request: Request) -> None:
        # Everyone has arrived, so it is worth a core to keep the data moving.
        self._wait(pending, request.timeout, spins=1.0)

    def _reduce(self, requests: list[Request], values: list[Any], headers: Any) -> list[Any]:
        first = requests[0]
        if first.merge_op in ("Min", "Max") and not first.dtype.is_integer:
            # MPI's own may lose a NaN.
            total = functools.reduce(MERGES[first.merge_op], self._everyone(first, values))
        else:
            # MPI has no 16-bit floats.
            wide = np.float32 if first.dtype.size == 2 else first.dtype.numpy
            own = np.ascontiguousarray(functools.reduce(MERGES[first.merge_op], values), wide).reshape(-1)
            total = np.empty_like(own)
            self._move(
                self._data.Iallreduce(own, total, getattr(self._mpi, _OPERATIONS[first.merge_op])), first
            )
        total = np.asarray(finalize(total, first), first.dtype.numpy).reshape(first.shape)
        if first.kind == "reduce":
            return [total] * len(requests)
        return np.split(total, first.meeting.group_size)[self.rank * len(requests) :][: len(requests)]

    def _everyone(self, request: Request, values: list[Any]) -> Any:
        """The values of the whole group, stacked."""
        stacked = np.empty((request.meeting.group_size, *request.shape), request.dtype.numpy)
        own = values[0] if len(values) == 1 else np.stack(values)
        self._move(self._data.Iallgather(bytes_of(own), bytes_of(stacked)), request)
        return stacked

    def _gather(self, requests: list[Request], values: list[Any], headers: Any) -> list[Any]:
        stacked = self._everyone(requests[0], values)
        return [stacked.reshape(stacked.shape[0] * stacked.shape[1], *stacked.shape[2:])] * len(requests)

    def _all_to_all(self, requests: list[Request], values: list[Any], headers: Any) -> list[Any]:
        first, local = requests[0], len(requests)
        part = values[0].size // first.meeting.group_size
        # By the receiving process, the sending member and the receiving member.
        outgoing = np.stack(values).reshape(local, self.size, local, part).swapaxes(0, 1).copy()
        incoming = np.empty_like(outgoing)
        self._move(self._data.Ialltoall(bytes_of(outgoing), bytes_of(incoming)), first)
        return [incoming[:, :, member].reshape(first.shape) for member in range(local)]

    def _broadcast(self, requests: list[Request], values: list[Any], headers: Any) -> list[Any]:
        first, senders = requests[0], headers["senders"]
        if senders.sum() != 1:
            raise errors.InvalidArgumentError(
                f"A broadcast needs exactly one sender, but has {senders.sum()}."
            )
        value = np.array(values[0], order="C") if values else np.empty(first.shape, first.dtype.numpy)
        self._move(self._data.Ibcast(bytes_of(value), int(senders.argmax())), first)
        return [value] * len(requests)


_METHODS: dict[str, Callable[..., list[Any]]] = {
    "reduce": MpiTransport._reduce,
    "reduce_scatter": MpiTransport._reduce,
    "gather": MpiTransport._gather,
    "all_to_all": MpiTransport._all_to_all,
    "broadcast": MpiTransport._broadcast,
}
