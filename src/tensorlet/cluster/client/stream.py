"""The ordered queue of work for one remote device. Items are sent without waiting for earlier replies."""

from __future__ import annotations

import itertools
import queue
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from tensorlet.cluster.wire import encoding, methods
from tensorlet.cluster.wire.encoding import Pieces
from tensorlet.cluster.wire.methods import grpc
from tensorlet.cluster.wire.peers import POLL_SECONDS, Peer, Watch
from tensorlet.core import errors
from tensorlet.formats import protos

#: A program that is this far ahead of a worker waits, so that queued inputs do not fill the memory.
_MOST_ITEMS, _MOST_BYTES = 1024, 256 << 20
_BATCH_BYTES = 1 << 20
_MOST_RELEASES = 1024
#: What the client drops is freed with the next request, or after this long.
_RELEASE_SECONDS = 0.25
#: After any other status, the worker has certainly not run the items behind the failed one.
_UNCERTAIN = (errors.UNAVAILABLE, errors.CANCELLED, errors.DEADLINE_EXCEEDED, errors.INTERNAL, errors.UNKNOWN)


class Reply:
    """One item of a queue, and then its outcome."""

    __slots__ = (
        "_pending",
        "bound",
        "error",
        "handles",
        "is_done",
        "items",
        "number",
        "pieces",
        "response",
        "size",
    )

    def __init__(self, pieces: Pieces, items: int = 1) -> None:
        """If the pieces hold several items, only the last one's response is kept."""
        self.pieces, self.size, self.items = pieces, encoding.size_of(pieces), items
        #: The item's inputs and outputs, which must not be freed before it has run.
        self.handles: Sequence[Any] = ()
        self.bound: Any = None
        self.number = 0
        self.response: Any = None
        self.error: errors.OpError | None = None
        self.is_done = False
        self._pending = threading.Lock()
        self._pending.acquire()

    def finish(self) -> None:
        self.pieces, self.handles, self.bound, self.is_done = [], (), None, True
        self._pending.release()

    def wait(self, seconds: float) -> bool:
        if self._pending.acquire(timeout=seconds):
            self._pending.release()
        return self.is_done


class _Call:
    """One StreamingEnqueue."""

    def __init__(self) -> None:
        self.unsent: queue.SimpleQueue[Reply | None] = queue.SimpleQueue()
        #: What each response still to come is for. None if nothing waits for it.
        self.sent: deque[Reply | None] = deque()
        self.responses: Any = None
        self.has_ended = False


class Stream:
    def __init__(self, peer: Peer, context_id: int, takes_batches: bool, max_message_bytes: int) -> None:
        self.peer, self.max_message_bytes = peer, max_message_bytes
        self._takes_batches = takes_batches
        self._context = protos.EnqueueRequest(context_id=context_id).SerializeToString()
        self._header = self._context + protos.EnqueueRequest(is_batch=takes_batches).SerializeToString()
        #: Serialized items that free something. Finalizers append here, so it is used without the lock.
        self.releases: deque[bytes] = deque()
        self._lock = threading.RLock()
        self._call: _Call | None = None
        self._unanswered: deque[Reply] = deque()
        self._unanswered_bytes = 0
        self._numbers = itertools.count(1)
        #: The failures that no wait has raised yet.
        self._unreported: deque[Reply] = deque(maxlen=_MOST_ITEMS)

    def request_for(self, item: Pieces) -> bytes:
        """An `EnqueueRequest` for an item that passes the queue."""
        return b"".join([self._context, *item])

    def submit(self, reply: Reply) -> Reply:
        with self._lock:
            is_full = len(self._unanswered) >= _MOST_ITEMS or self._unanswered_bytes > _MOST_BYTES
            middle = self._unanswered[len(self._unanswered) // 2] if is_full else None
        if middle is not None:
            self._wait(middle)
        with self._lock:
            call = self._call or self._open()
            reply.number = next(self._numbers)
            self._unanswered.append(reply)
            self._unanswered_bytes += reply.size
            call.unsent.put(reply)
        return reply

    def _open(self) -> _Call:
        call = _Call()
        call.responses = self.peer.stream(self._requests(call))
        threading.Thread(target=self._read, args=[call], name="tensorlet-replies", daemon=True).start()
        self._call = call
        return call

    def _requests(self, call: _Call) -> Iterator[bytes]:
        held: list[Reply] = []
        while not call.has_ended:
            try:
                is_behind = len(self.releases) >= _MOST_RELEASES
                if not held and (first := call.unsent.get(not is_behind, _RELEASE_SECONDS)):
                    held.append(first)
            except queue.Empty:
                pass
            if (held or self.releases) and not call.has_ended:
                yield self._request(call, held)

    def _request(self, call: _Call, held: list[Reply]) -> bytes:
        """A request from `held` and the items behind it. One that does not fit is left in `held`."""
        pieces, room = [self._header], min(_BATCH_BYTES, self.max_message_bytes // 2)
        if not held or held[0].size < room:
            for _ in range(min(len(self.releases), _MOST_RELEASES, room // 256)):
                pieces.append(self.releases.popleft())
                call.sent.append(None)
        while held:
            reply = held.pop()
            pieces += reply.pieces
            call.sent.extend([None] * (reply.items - 1) + [reply])
            room -= reply.size
            if self._takes_batches and not call.unsent.empty() and (following := call.unsent.get()):
                held.append(following)
                if following.size > room:
                    break
        return b"".join(pieces)

    def _read(self, call: _Call) -> None:
        error: errors.OpError = errors.UnavailableError(f"{self.peer} ended the stream of ops.")
        try:
            for message in call.responses:
                with self._lock:
                    for response in message.queue_response if self._call is call else ():
                        if call.sent.popleft() is not None:
                            self._answer(response)
        except grpc.RpcError as failed:
            error = methods.error_of(failed, str(self.peer))
        except IndexError:
            error = errors.InternalError(f"{self.peer} sent more replies than it was sent requests.")
        with self._lock:
            if self._call is call:
                self._end(error, retries=not self._takes_batches and error.error_code not in _UNCERTAIN)

    def _answer(self, response: Any, error: errors.OpError | None = None) -> None:
        reply = self._unanswered.popleft()
        self._unanswered_bytes -= reply.size
        if error is None and response.error_code:
            error = methods.make_error(response.error_code, f"{response.error_message} [from {self.peer}]")
        if error is not None:
            # The worker only knows that an input is missing.
            reply.error = next((h.reply.error for h in reply.handles if h.reply.error is not None), error)
            self._unreported.append(reply)
        reply.response = response
        reply.finish()

    def _end(self, error: errors.OpError, retries: bool = False) -> None:
        """Fails all the unanswered items. With `retries` only the first fails, and the rest go on a new call."""
        call, self._call = self._call, None
        if call is not None:
            call.has_ended = True
            call.responses.cancel()
            call.unsent.put(None)
        if retries and self._unanswered:
            self._answer(None, error)
            try:
                for reply in self._unanswered:
                    (self._call or self._open()).unsent.put(reply)
                return
            except errors.UnavailableError as closed:
                error = closed
        while self._unanswered:
            self._answer(None, error)

    def _wait(self, reply: Reply) -> None:
        if reply.is_done or reply.wait(POLL_SECONDS):
            return
        watch = Watch([self.peer])
        try:
            while not reply.wait(POLL_SECONDS):
                watch.check()
        except errors.OpError as error:
            # This also stops the op that the worker is in.
            with self._lock:
                if not reply.is_done:
                    self._end(methods.copy_of(error))

    def result(self, reply: Reply) -> Any:
        """Waits for an item's response. Raises its error, or else an earlier item's that nobody has seen."""
        self._wait(reply)
        self._report(reply.number, reply.error)
        return reply.response

    def _report(self, last: int, error: errors.OpError | None) -> None:
        if self._unreported:
            with self._lock:
                while self._unreported and self._unreported[0].number <= last:
                    earlier = self._unreported.popleft()
                    error = error or earlier.error
        if error is not None:
            raise methods.copy_of(error)

    def synchronize(self) -> None:
        """Waits for every item so far, and raises the first error that nobody has seen."""
        with self._lock:
            last = self._unanswered[-1] if self._unanswered else None
            number = next(self._numbers)
        if last is not None:
            self._wait(last)
        self._report(number, None)

    def close(self, error: errors.OpError) -> None:
        with self._lock:
            self._end(error)
