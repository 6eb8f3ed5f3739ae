"""This thread's context, device scope and executor, and the handler that applies them to eager ops."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from tensorlet.core.binding import Bound
from tensorlet.core.device_names import ANYWHERE, DeviceSpec, as_spec
from tensorlet.core.dispatch import Handler, executing_eagerly, state
from tensorlet.core.tensor import EagerTensor, Tensor
from tensorlet.runtime.context import current_context, default_context
from tensorlet.runtime.devices.device import FetchedTensor, is_literal
from tensorlet.runtime.devices.executors import finished
from tensorlet.runtime.devices.placement import execute_in, outside_scopes


def execute_placed(bound: Bound, inputs: Sequence[Any], name: str | None, literals: bool = True) -> list[Any]:
    """Runs an eager op, or queues it, as this thread's settings say."""
    for tensor in inputs:
        if not isinstance(tensor, EagerTensor | FetchedTensor):
            return tensor._execute_foreign(bound, inputs, name)
    context, spec = current_context(), state.device
    if state.executor is not None:
        return state.executor.submit(
            bound, inputs, lambda ready: execute_in(context, spec, bound, ready, literals)
        )
    return execute_in(context, spec, bound, list(map(finished, inputs)), literals)


class PlacingHandler(Handler):
    def __init__(self, literals: bool) -> None:
        self._literals = literals

    def execute(self, bound: Bound, inputs: Sequence[Any], name: str | None) -> list[Any]:
        return execute_placed(bound, inputs, name, self._literals)

    def constant(self, tensor: EagerTensor, name: str | None) -> Tensor:
        device: Any = current_context().requested(state.device)
        if device is None or not tensor.dtype.is_numpy_compatible:
            return tensor
        if device.is_custom:
            return outside_scopes(device.constant, tensor)
        if device.is_host:
            return device.receive(tensor)
        # Kernels want sizes and axes on the host.
        return (
            tensor
            if is_literal(tensor) and tensor.dtype.is_integer
            else outside_scopes(device.receive, tensor)
        )


_PLACING = PlacingHandler(literals=True)


def change_settings(**settings: Any) -> None:
    """Sets parts of this thread's state. No handler is installed while the plain host would do the same."""
    for name, value in settings.items():
        setattr(state, name, value)
    context = current_context()
    is_plain = (
        context is default_context()
        and state.executor is None
        and state.replica is None
        and not context.logs_placement
        and (state.device is None or _means_host(state.device))
    )
    state.eager_handler = None if is_plain else _PLACING
    if executing_eagerly():
        state.handler = state.eager_handler


def _means_host(spec: DeviceSpec) -> bool:
    context = default_context()
    if spec.device_type == "GPU":
        context.look_for_gpus()
    found = context.find_device(spec)
    if found is None and context.soft_placement:
        found = context.find_device(spec.replace(device_type="CPU", device_index=None))
    return found is context.host


@contextmanager
def eager_settings(**settings: Any) -> Iterator[None]:
    """Sets parts of this thread's state for a block."""
    before = {name: getattr(state, name) for name in settings}
    change_settings(**settings)
    try:
        yield
    finally:
        change_settings(**before)


class device:
    """Places the ops of a block. The parts that a name leaves out come from the enclosing block; None clears it."""

    def __init__(self, device_name: str | DeviceSpec | None) -> None:
        if callable(device_name):
            raise RuntimeError("tf.device does not take functions. In a tf.Graph, use its device() method.")
        self._spec = None if device_name is None else as_spec(device_name)
        self._entered: list[ExitStack] = []

    def __enter__(self) -> None:
        spec, blocks = self._spec, ExitStack()
        if not executing_eagerly():
            blocks.enter_context(state.handler.device(spec))  # type: ignore[union-attr]
        blocks.enter_context(
            eager_settings(device=spec and (state.device or ANYWHERE).make_merged_spec(spec))
        )
        self._entered.append(blocks)

    def __exit__(self, *details: Any) -> None:
        self._entered.pop().close()


def synchronize() -> None:
    """Waits for this thread's queued ops and for every device, and raises the first error."""
    if state.executor is not None:
        state.executor.wait()
    for each in current_context().devices:
        each.synchronize()
