"""Graph optimizers of your own."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from tensorlet.core import errors
from tensorlet.runtime import optimizer_options
from tensorlet.runtime.optimizer_options import GraphOptimizer

if TYPE_CHECKING:
    from tensorlet.runtime.graph_optimizers import GraphItem


def register_graph_optimizer(
    device_type: str,
    optimize: Callable[[GraphItem], Any],
    *,
    name: str | None = None,
    switch_off: Iterable[str] = (),
) -> GraphOptimizer:
    """Has `optimize` rewrite each graph before it is planned for a type of device, such as "CPU".

    It returns a GraphDef, its bytes, or None for no change. `switch_off` names built-in passes, as
    `tf.config.optimizer.set_experimental_options` does. Optimizers run in the order of registration.
    """
    if not isinstance(device_type, str) or not device_type.isidentifier():
        raise errors.FailedPreconditionError(f"A graph optimizer needs a device type, not {device_type!r}.")
    if not callable(optimize):
        raise errors.FailedPreconditionError(
            f"A graph optimizer needs an optimize function, not {optimize!r}."
        )
    passes = frozenset([switch_off] if isinstance(switch_off, str) else switch_off)
    optimizer_options.check_options(dict.fromkeys(passes, True))
    name = name or str(getattr(optimize, "__name__", type(optimize).__name__))
    return optimizer_options.add(GraphOptimizer(name, device_type.upper(), optimize, passes))
