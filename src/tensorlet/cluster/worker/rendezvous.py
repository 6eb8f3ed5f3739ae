"""Tensors on their way between tasks. The sender keeps each until the receiver asks for it."""

from __future__ import annotations

import secrets
from collections.abc import Mapping, Sequence
from typing import Any

from tensorlet.cluster.spec import Task
from tensorlet.cluster.wire import encoding, methods
from tensorlet.cluster.wire.mailbox import Mailbox, RecentRequests
from tensorlet.cluster.wire.peers import Peers
from tensorlet.core import errors
from tensorlet.core.tensor import EagerTensor
from tensorlet.formats import protos


def key_of(attrs: Mapping[str, Any], frame: int = 0, iteration: int = 0) -> str:
    """The name under which a `_Send` and a `_Recv` meet."""
    incarnation = attrs["send_device_incarnation"] & (2**64 - 1)
    route = f"{attrs['send_device']};{incarnation:016x};{attrs['recv_device']}"
    return f"{route};{attrs['tensor_name']};{frame}:{iteration}"


def check_incarnation(devices: Sequence[Any], name: str, incarnation: int) -> None:
    if not any(device.name == name and device.incarnation == incarnation for device in devices):
        message = f"This task does not have that incarnation of {name}: the worker has been restarted."
        raise methods.make_error(errors.ABORTED, message, methods.POSSIBLY_RESTARTED)


class Rendezvous:
    """A value is a tensor, None for the output of a branch that was not taken, or an error."""

    def __init__(self, task: Task, devices: Sequence[Any], max_message_bytes: int) -> None:
        self._task, self._devices, self._limit = task, devices, max_message_bytes
        self._mailbox, self._recent = Mailbox(), RecentRequests()

    def send(self, step: int, key: str, value: EagerTensor | errors.OpError | None) -> None:
        self._mailbox.put((step, key), value)

    def _take(self, step: int, key: str) -> EagerTensor | None:
        value = self._mailbox.take((step, key))
        if isinstance(value, errors.OpError):
            raise methods.copy_of(value)
        return value

    def receive(self, step: int, key: str, peers: Peers) -> EagerTensor | None:
        if (source := Task.of(key)) == self._task:
            return self._take(step, key)
        response = peers[source].call(
            "RecvTensor", step_id=step, rendezvous_key=key, request_id=secrets.randbits(63)
        )
        return None if response.is_dead else encoding.read_tensor(response.tensor)

    def recv_tensor(self, request: Any) -> bytes:
        parts = request.rendezvous_key.split(";")
        if len(parts) != 5:
            raise errors.InvalidArgumentError(f"Invalid rendezvous key: {request.rendezvous_key!r}")
        incarnation = int(parts[1], 16)
        check_incarnation(self._devices, parts[0], incarnation)
        self._recent.note(request.request_id)
        value = self._take(request.step_id, ";".join([parts[0], f"{incarnation:016x}", *parts[2:]]))
        if value is None:
            return protos.RecvTensorResponse(is_dead=True).SerializeToString()
        pieces = encoding.nested(1, encoding.tensor_pieces(value, parts[0]))
        encoding.check_size(encoding.size_of(pieces), self._limit, f"A tensor of shape {value.shape}")
        return b"".join(pieces)

    def clean_up(self, steps: set[int]) -> None:
        self._mailbox.discard(lambda key: key[0] in steps)
