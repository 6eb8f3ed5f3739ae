"""Runs graph functions on host arrays."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from tensorlet.core import dtypes, errors, hooks
from tensorlet.core.dispatch import state, using
from tensorlet.core.sites import EAGER_SCOPE, Scope
from tensorlet.graph.function import Function
from tensorlet.graph.ir import Node
from tensorlet.graph.listing import Listing, listing_of, with_known_inputs
from tensorlet.graph.support import check_supported, reachable_nodes
from tensorlet.runtime.planning.plan import Plan
from tensorlet.runtime.planning.straight_line import Runner


def _noting_feeds(runner: Runner) -> Runner:
    """A loaded model may read the paths that its caller passes."""

    def run(*arrays: Any) -> list[Any]:
        if state.fed:
            return runner(*arrays)
        with using(fed=arrays):
            return runner(*arrays)

    return run


def _may_need_splitting(node: Node) -> bool:
    """A loaded model runs on the CPU wherever its nodes are pinned."""
    return bool(node.device and node.rights is None) or node.type.startswith("Collective")


class Executable:
    """A function that is ready to run in one scope. It may be called from many threads."""

    def __init__(self, function: Function, scope: Scope = EAGER_SCOPE) -> None:
        self.function, self.scope = function, scope

    def _listing(self, captured: Sequence[Any]) -> Listing:
        if "listing" not in self.function.cache:
            check_supported(self.function)
        if any(map(_may_need_splitting, reachable_nodes(self.function))):
            return with_known_inputs(hooks.placed_listing(self.function, self.scope), captured)
        return with_known_inputs(listing_of(self.function), captured)

    def plan(self, captured: Sequence[Any] = (), **options: Any) -> Plan:
        """A plan that takes the leading inputs alone. The rest are these arrays in every call."""
        given = self.function.input_dtypes[: len(self.function.input_dtypes) - len(captured)]
        return Plan(
            lambda: self._listing(captured),
            given,
            captured,
            self.scope,
            identity=self.function.digest,
            **options,
        )

    def with_captures(self, captured: Sequence[Any]) -> Runner:
        """What a user's call runs."""
        takes_strings = dtypes.string in self.function.input_dtypes
        return self.plan(captured, **({"on_host": _noting_feeds} if takes_strings else {})).run

    @cached_property
    def _general(self) -> Plan:
        return self.plan()

    def run(self, arrays: Sequence[Any]) -> list[Any]:
        plan = self._general
        if len(arrays) != len(plan.input_dtypes):
            raise errors.InvalidArgumentError(
                f"{self.function.name} takes {len(plan.input_dtypes)} inputs, not {len(arrays)}."
            )
        return plan.run(*arrays)


def executable_for(function: Function, scope: Scope = EAGER_SCOPE) -> Executable:
    return function.cache.get(scope) or function.cache.setdefault(scope, Executable(function, scope))


def run_function(function: Function, arrays: Sequence[Any], scope: Scope = EAGER_SCOPE) -> list[Any]:
    return executable_for(function, scope).run(arrays)
