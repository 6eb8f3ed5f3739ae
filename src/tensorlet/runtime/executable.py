"""Runs graph functions on host arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tensorlet.core import errors
from tensorlet.core.arrays import QUIET
from tensorlet.core.binding import KERNEL_ERRORS
from tensorlet.core.dispatch import state, using
from tensorlet.core.sites import EAGER_SCOPE, Scope, Site
from tensorlet.graph.function import Function
from tensorlet.graph.support import check_supported


class Executable:
    """A function that is ready to run in one scope. It may be called from many threads."""

    def __init__(self, function: Function, scope: Scope = EAGER_SCOPE) -> None:
        check_supported(function)
        self.function = function
        self._steps = [
            (node, node.bound.runner(Site(node.origin.name, scope, scope.state_of(node.origin), node.rights)))
            for node in function.nodes
        ]

    def run(self, arrays: Sequence[Any]) -> list[Any]:
        if len(arrays) != len(self.function.inputs):
            raise errors.InvalidArgumentError(
                f"{self.function.name} takes {len(self.function.inputs)} inputs."
            )
        with using(fed=state.fed or arrays):
            return QUIET.copy().run(self._run, arrays)

    def with_captures(self, captured: Sequence[Any]) -> Callable[..., list[Any]]:
        """A function of the leading inputs alone. The rest are these arrays in every call."""
        return lambda *arrays: self.run((*arrays, *captured))

    def _run(self, arrays: Sequence[Any]) -> list[Any]:
        values = dict(zip(map(id, self.function.inputs), arrays))
        for node, runner in self._steps:
            inputs = [values[id(source)] for source in node.inputs]
            try:
                values.update(zip(map(id, node.outputs), runner(*inputs)))
            except KERNEL_ERRORS as error:
                raise node.bound.explain(error, inputs, node.name) from None
        return [values[id(output)] for output in self.function.outputs]


def executable_for(function: Function, scope: Scope = EAGER_SCOPE) -> Executable:
    return function.cache.get(scope) or function.cache.setdefault(scope, Executable(function, scope))


def run_function(function: Function, arrays: Sequence[Any], scope: Scope = EAGER_SCOPE) -> list[Any]:
    return executable_for(function, scope).run(arrays)
