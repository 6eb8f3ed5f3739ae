"""The one dispatch point. Every op goes through `dispatch`, whether it runs, is traced or is recorded."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Protocol

from numpy import asarray

from tensorlet.core import hooks
from tensorlet.core.arrays import QUIET
from tensorlet.core.binding import KERNEL_ERRORS, Bound
from tensorlet.core.tensor import EagerTensor, Tensor

if TYPE_CHECKING:
    from tensorlet.core.dtypes import DType


class Handler:
    """Takes ops in place of the host: a graph under construction, or a device."""

    builds_graph = False

    def execute(self, bound: Bound, inputs: Sequence[Any], name: str | None) -> list[Any]:
        raise NotImplementedError

    def constant(self, tensor: EagerTensor, name: str | None) -> Tensor:
        """What `tf.constant` gives under this handler."""
        return tensor


class Recorder(Protocol):
    """Sees ops after they have run: a gradient tape, or a forward accumulator."""

    def record(self, bound: Bound, inputs: Sequence[Any], outputs: Sequence[Any]) -> None: ...


class ThreadState(threading.local):
    #: None when ops run on the host at once.
    handler: Handler | None = None
    #: Outermost first.
    recorders: tuple[Any, ...] = ()
    #: The arrays that the caller fed to the running function. A model may read the paths among them.
    fed: Sequence[Any] = ()
    #: Lets long and blocking kernels be stopped: `check()` raises once the run is cancelled or too late.
    cancellation: Any = None
    #: The prefix of new variables' names, outside any graph.
    name_scope: str = ""
    #: The `Context`, the merged `DeviceSpec` of the device scopes, and the asynchronous `Executor`, if any.
    context: Any = None
    device: Any = None
    executor: Any = None
    #: The replica that a distribution strategy is running, or whose copy of the variables it is updating.
    replica: Any = None
    #: What those four make `handler` outside any graph.
    eager_handler: Handler | None = None
    #: The logical CPU whose kernel is running.
    running_on: Any = None


state = ThreadState()
_new = object.__new__
_quiet_context = QUIET.copy


@contextmanager
def using(**settings: Any) -> Iterator[None]:
    """Changes this thread's state for a block."""
    before = {name: getattr(state, name) for name in settings}
    try:
        for name, value in settings.items():
            setattr(state, name, value)
        yield
    finally:
        for name, value in before.items():
            setattr(state, name, value)


def executing_eagerly() -> bool:
    """Whether ops run at once, rather than being added to a graph."""
    return state.handler is None or not state.handler.builds_graph


def dispatch(bound: Bound, inputs: Sequence[Any], name: str | None = None) -> list[Any]:
    """Applies an op to flat tensors of the right dtypes, and returns its flat outputs."""
    handler, recorders = state.handler, state.recorders
    if recorders and bound.functions:
        return hooks.dispatch_recorded(bound, inputs, name)
    outputs = execute(bound, inputs, name) if handler is None else handler.execute(bound, inputs, name)
    for recorder in recorders:
        recorder.record(bound, inputs, outputs)
    return outputs


def execute(bound: Bound, inputs: Sequence[Any], name: str | None = None) -> list[Any]:
    """Runs an op on the host, unless an input lives elsewhere."""
    arrays = []
    try:
        for tensor in inputs:
            arrays.append(tensor._array)  # a comprehension costs a call before Python 3.12
    except AttributeError:
        return tensor._execute_foreign(bound, inputs, name)
    direct, large = bound.direct, bound.compiled_from
    if large and (arrays[0].size >= large or arrays[-1].size >= large):
        return list(map(EagerTensor, hooks.run_large(bound, arrays), bound.output_dtypes))
    if direct is None:
        return list(map(EagerTensor, bound.run(arrays), bound.output_dtypes))
    dtype: DType = bound.output_dtypes[0]
    output = _new(EagerTensor)
    try:
        array = _quiet_context().run(direct, *arrays)
        if getattr(array, "dtype", None) is not dtype.numpy or not array.shape:
            array = _quiet_context().run(asarray, array, dtype.numpy)
    except KERNEL_ERRORS as error:
        raise bound.explain(error, arrays) from None
    output._array, output.dtype, output._tracks = array, dtype, None
    return [output]
