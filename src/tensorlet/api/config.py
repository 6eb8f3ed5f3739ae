"""`tf.config.optimizer` and `tf.config.threading`."""

from __future__ import annotations

import operator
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
_options: dict[str, Any] = {}
_inter_op_threads = 0


def set_jit(enabled: bool | str) -> None:
    """Turns the compiler on, as it is at first, or off, so that the NumPy reference kernels run."""
    if enabled not in (True, False, "autoclustering", ""):
        raise ValueError(f"set_jit takes True, False, 'autoclustering' or '', not {enabled!r}.")
    settings.change(jit=bool(enabled))


def get_jit() -> str:
    """Gives "autoclustering" while the compiler is on, and otherwise an empty string."""
    return "autoclustering" if settings.jit else ""


def set_experimental_options(options: dict[str, Any]) -> None:
    """Switches passes: `constant_folding`, `remapping` (batch-norm folding), or all with `disable_meta_optimizer`."""
    for name, value in options.items():
        if name not in _PASSES and name not in _NEUTRAL_OPTIONS and value:
            raise ValueError(
                f"The optimizer option '{name}' is not supported. These are: {', '.join(_PASSES)}."
            )
    _options.update(options)
    off = [
        own
        for name, own in _PASSES.items()
        if _options.get("disable_meta_optimizer") or _options.get(name) is False
    ]
    settings.change(switched_off=frozenset(off))


def get_experimental_options() -> dict[str, Any]:
    """The options that have been set."""
    return {"disable_model_pruning": False, "disable_meta_optimizer": False, **_options}


def _count(num_threads: int) -> int:
    if operator.index(num_threads) < 0:
        raise ValueError(f"The number of threads must be 0, for automatic, or more, not {num_threads}.")
    return int(num_threads)


def set_intra_op_parallelism_threads(num_threads: int) -> None:
    """Sets how many threads share a compiled kernel. 0 is as many as the process may use."""
    settings.change(threads=_count(num_threads))


def get_intra_op_parallelism_threads() -> int:
    """The number that was set, or 0."""
    return settings.threads


def set_inter_op_parallelism_threads(num_threads: int) -> None:
    """Sets the most ops that may run at once. A call runs one at a time, which any limit allows."""
    global _inter_op_threads
    _inter_op_threads = _count(num_threads)


def get_inter_op_parallelism_threads() -> int:
    """The number that was set, or 0."""
    return _inter_op_threads
