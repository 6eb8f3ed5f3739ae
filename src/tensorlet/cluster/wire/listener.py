"""Serves methods on one port."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from typing import Any

from tensorlet.cluster.settings import Settings
from tensorlet.cluster.wire import methods, security
from tensorlet.cluster.wire.methods import grpc
from tensorlet.core import errors
from tensorlet.core.dispatch import using
from tensorlet.formats import protos

#: Each call in progress has a thread, since many of them wait for other calls.
MOST_CALLS = 1024
_IDLE_SECONDS = 30

#: Takes a request, and gives the fields of the response or its bytes. A streaming one yields bytes.
Handler = Callable[[Any], Any]


class _Threads:
    """An executor whose threads do not hold up the end of the process, as the standard pool's would."""

    def __init__(self) -> None:
        self._work: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        future: Future[Any] = Future()
        self._work.put((future, function, arguments))
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._serve, name="tensorlet-call", daemon=True).start()
        return future

    def _run(self, future: Future[Any], function: Callable[..., Any], arguments: Any) -> None:
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)

    def _serve(self) -> None:
        while True:
            try:
                self._run(*self._work.get(timeout=_IDLE_SECONDS))
                self._idle.release()
            except queue.Empty:
                if self._idle.acquire(blocking=False):
                    return


class _Caller:
    """Stops the work for a caller that has gone."""

    def __init__(self, call: Any) -> None:
        self._is_active = call.is_active

    def check(self) -> None:
        if not self._is_active():
            raise errors.CancelledError("The caller has gone.")


def _parse(request_class: Any, data: bytes) -> Any:
    try:
        return protos.parse_binary(request_class, data, "the request")
    except errors.DataLossError as error:
        raise errors.InvalidArgumentError(error.message) from None


def _adapt(method: str, handler: Handler) -> Any:
    def unary(data: bytes, call: Any) -> bytes:
        try:
            with using(cancellation=_Caller(call)):
                result = handler(_parse(methods.message_class(method, "Request"), data))
            if isinstance(result, bytes):
                return result
            return methods.message_class(method, "Response")(**result or {}).SerializeToString()
        except Exception as error:
            methods.abort(call, methods.as_op_error(error))
            raise

    def streaming(requests: Iterator[bytes], call: Any) -> Iterator[bytes]:
        request_class = methods.message_class(method, "Request")
        with using(cancellation=_Caller(call)):
            try:
                for data in requests:
                    yield from handler(_parse(request_class, data))
                    del data
            except grpc.RpcError:
                return
            except Exception as error:
                methods.abort(call, methods.as_op_error(error))

    if method == methods.STREAMING:
        return grpc.stream_stream_rpc_method_handler(streaming)
    return grpc.unary_unary_rpc_method_handler(unary)


def _refuse(requests: Iterator[bytes], call: Any) -> None:
    methods.abort(call, errors.UnauthenticatedError("The cluster token is missing or wrong."))


class Listener(grpc.GenericRpcHandler):
    def __init__(self, address: str, handlers: Mapping[str, Handler], settings: Settings) -> None:
        self._settings = settings
        self._handlers = {methods.PATHS[name]: _adapt(name, handler) for name, handler in handlers.items()}
        # As a streaming handler, it answers before any message of the stranger's is read.
        self._refusal = grpc.stream_stream_rpc_method_handler(_refuse)
        self._server = grpc.server(
            _Threads(), [self], options=security.server_options(settings), maximum_concurrent_rpcs=MOST_CALLS
        )
        self.port = security.listen(self._server, address, settings)

    def service(self, details: Any) -> Any:
        if not security.is_authorized(details.invocation_metadata, self._settings):
            return self._refusal
        return self._handlers.get(details.method)

    def start(self) -> None:
        self._server.start()

    def stop(self, grace: float) -> None:
        """Frees the port. Calls in progress get this long to finish."""
        # gRPC would also wait for a frozen peer to acknowledge the end of its connection.
        self._server.stop(grace).wait(2 * grace)
