"""Loops and conditionals in a trace."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorlet.compiler.frontend.values import TracedList, UnsupportedList
from tensorlet.compiler.symbols import BOOL, DTYPES, Symbol, Unsupported, astype, full, lift
from tensorlet.graph.listing import check_fit

if TYPE_CHECKING:
    from tensorlet.compiler.frontend.tracing import Tracer


def _truth(value: Any) -> Any:
    if value.shape != ():
        return np.array(value.size > 0)
    return value.astype(bool) if isinstance(value, np.ndarray) else astype(value, BOOL)


def _is_false(truth: Any) -> bool:
    return isinstance(truth, np.ndarray) and not truth


def _tensor_in(value: Any, like: Any) -> Symbol:
    """The tensor that a loop carries for a value. `like` is the same value after a turn."""
    if isinstance(value, TracedList) != isinstance(like, TracedList) or getattr(
        value, "length", 0
    ) != getattr(like, "length", 0):
        raise UnsupportedList("a list that a loop replaces")
    if isinstance(value, TracedList):
        if like.items is None or like.dtype is not value.dtype:
            raise UnsupportedList("a list that a loop replaces")
        return full(like.items.shape, 0, like.items.dtype) if value.items is None else value.items
    if value is None or value.dtype not in DTYPES:
        raise Unsupported("a loop that changes a string, a handle or a variable with no value")
    return lift(value)


def _holding(value: Any, tensor: Symbol) -> Any:
    return value._replace(items=tensor) if isinstance(value, TracedList) else tensor


def _while(tracer: Tracer, attrs: dict[str, Any], *arguments: Any) -> list[Any]:
    """Assumes that no value changes, and traces again with each that does as one that the loop carries."""
    check_fit(attrs["cond"], attrs["T"])
    check_fit(attrs["body"], attrs["T"], attrs["T"])
    count, variables = len(arguments), list(tracer.variables.values())

    def test(values: Sequence[Any]) -> Any:
        return _truth(tracer.call(attrs["cond"], values[:count])[0])

    def install(values: Sequence[Any]) -> list[Any]:
        for variable, value in zip(variables, values[count:]):
            variable.value = value
        return list(values[:count])

    enter = test(arguments)
    start = [*arguments, *(variable.value for variable in variables)]
    if _is_false(enter):
        return install(start)
    outer_checks, outer_guards, number = tracer.xp.checks, tracer.guards, tracer.next_loop()
    # A loop may be hoisted, and checks come last. It might never end where it should not have begun.
    guards = [*outer_guards, *(check for check in outer_checks if check.op != "loop")]
    guarded = reduce(operator.and_, guards, lift(enter))
    initial: dict[int, Symbol] = {}
    try:
        while True:
            tracer.xp.checks, tracer.guards = [], [] if guarded.op == "constant" else [guarded]
            leaves = {at: Symbol("carried", (), (number, at), x.shape, x.dtype) for at, x in initial.items()}
            before = [
                _holding(value, leaves[at]) if at in leaves else value for at, value in enumerate(start)
            ]
            results = tracer.call(attrs["body"], install(before))
            reads = [variable.reads for variable in variables]
            again = test(results)
            after = [*results, *(variable.value for variable in variables)]
            if not leaves and isinstance(enter, np.ndarray) and _is_false(again):
                outer_checks += tracer.xp.checks
                return results
            changed = [
                at for at, (old, new) in enumerate(zip(before, after)) if old is not new and at not in leaves
            ]
            if not changed:
                break
            initial |= {at: _tensor_in(start[at], after[at]) for at in changed}
        checks = tracer.xp.checks
    finally:
        tracer.xp.checks, tracer.guards = outer_checks, outer_guards

    if any(v.reads > reads[n] and count + n not in initial for n, v in enumerate(variables)):
        # A program reads a variable once in each call.
        raise Unsupported("a loop that may wait for another thread to write a variable")
    following = {at: _tensor_in(after[at], before[at]) for at in initial}
    if any(x.shape != following[at].shape or not x.size for at, x in initial.items()):
        raise Unsupported("a loop whose values change shape, or are empty")
    inputs = [guarded, lift(again), *initial.values(), *following.values(), *checks]
    loop = Symbol("loop", inputs, (number, tuple(initial)), (), BOOL)
    if checks:
        outer_checks.append(loop)
    finals = {at: Symbol("result", (loop,), at, x.shape, x.dtype) for at, x in initial.items()}
    return install([_holding(value, finals[at]) if at in finals else value for at, value in enumerate(start)])


def _if(tracer: Tracer, attrs: dict[str, Any], condition: Any, *arguments: Any) -> list[Any]:
    branch = attrs["then_branch" if tracer.known(_truth(condition)) else "else_branch"]
    check_fit(branch, attrs["Tin"], attrs["Tout"])
    return tracer.call(branch, arguments)


RULES: dict[str, Callable[..., list[Any]]] = {
    "While": _while,
    "StatelessWhile": _while,
    "If": _if,
    "StatelessIf": _if,
}
