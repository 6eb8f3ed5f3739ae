"""Which passes and which optimizer plug-ins are on."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from tensorlet.runtime.settings import settings

#: TensorFlow's names for the passes that tensorlet has.
_PASSES = {"constant_folding": "constant_folding", "remapping": "fold_batch_norm"}
#: Options for passes that cannot change a result, and that tensorlet always runs or does not have.
_NEUTRAL_OPTIONS = frozenset(
    "layout_optimizer shape_optimization arithmetic_optimization dependency_optimization loop_optimization "  # noqa: SIM905
    "function_optimization debug_stripper disable_model_pruning scoped_allocator_optimization "
    "pin_to_host_optimization implementation_selector use_plugin_optimizers min_graph_nodes "
    "disable_meta_optimizer".split()
)
#: What the user has set.
options: dict[str, Any] = {}
_registered: list[GraphOptimizer] = []


class GraphOptimizer:
    """A registered optimizer. It lasts until `remove()`, or to the end of a `with` block."""

    def __init__(
        self, name: str, device_type: str, optimize: Callable[[Any], Any], switched_off: frozenset[str]
    ) -> None:
        self.name, self.device_type, self.optimize = name, device_type, optimize
        self.switched_off = switched_off

    def remove(self) -> None:
        if self in _registered:
            _registered.remove(self)
            _apply()

    def __enter__(self) -> GraphOptimizer:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def check_options(given: Mapping[str, Any]) -> None:
    for name, value in given.items():
        if name not in _PASSES and name not in _NEUTRAL_OPTIONS and value:
            raise ValueError(
                f"The optimizer option '{name}' is not supported. These are: {', '.join(_PASSES)}."
            )


def set_options(given: Mapping[str, Any]) -> None:
    check_options(given)
    options.update(given)
    _apply()


def add(optimizer: GraphOptimizer) -> GraphOptimizer:
    _registered.append(optimizer)
    _apply()
    return optimizer


def _apply() -> None:
    all_off = options.get("disable_meta_optimizer")
    plugins = () if all_off or options.get("use_plugin_optimizers") is False else tuple(_registered)
    off = {name for name, value in options.items() if value is False}
    off.update(*(plugin.switched_off for plugin in plugins if plugin.device_type == "CPU"))
    passes = frozenset(own for name, own in _PASSES.items() if all_off or name in off)
    settings.change(switched_off=passes, graph_optimizers=plugins)
