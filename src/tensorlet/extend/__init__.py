"""The interfaces for extending tensorlet. Each name below is imported when it is first used."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tensorlet.core.binding import Bound as Bound
    from tensorlet.extend.devices import DebugInfo as DebugInfo
    from tensorlet.extend.devices import copy_to_device as copy_to_device
    from tensorlet.extend.devices import current_executor as current_executor
    from tensorlet.extend.devices import debug_info as debug_info
    from tensorlet.extend.devices import executor_scope as executor_scope
    from tensorlet.extend.devices import register_device as register_device
    from tensorlet.runtime.collectives.local import LocalTransport as LocalTransport
    from tensorlet.runtime.collectives.transport import Transport as Transport
    from tensorlet.runtime.context import Context as Context
    from tensorlet.runtime.context import current_context as current_context
    from tensorlet.runtime.context import default_context as default_context
    from tensorlet.runtime.devices.cancellation import CancellationManager as CancellationManager
    from tensorlet.runtime.devices.custom import CustomDevice as CustomDevice
    from tensorlet.runtime.devices.device import Device as Device
    from tensorlet.runtime.devices.device import DeviceTensor as DeviceTensor
    from tensorlet.runtime.devices.executors import Executor as Executor
    from tensorlet.runtime.devices.packed import pack_handles as pack_handles
    from tensorlet.runtime.devices.parallel import ParallelDevice as ParallelDevice


@cache
def _sources() -> dict[str, tuple[str, str]]:
    """The module and the inner name of each public name, from the same lines that type checkers read."""
    import ast

    with open(__file__, encoding="utf-8") as source:
        block = next(node for node in ast.parse(source.read()).body if isinstance(node, ast.If))
    imports = [node for node in block.body if isinstance(node, ast.ImportFrom)]
    return {
        item.asname or item.name: (node.module or "", item.name) for node in imports for item in node.names
    }


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return sorted(_sources())
    if name not in _sources():
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    module, inner = _sources()[name]
    globals()[name] = value = getattr(import_module(module), inner)
    return value


def __dir__() -> list[str]:
    return sorted(_sources())
