"""Ops that run functions: calls, conditionals and loops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorlet.core import errors, limits, shapes
from tensorlet.core.definition import OpDef
from tensorlet.core.dispatch import state
from tensorlet.core.dtypes import DType
from tensorlet.core.facts import Fact
from tensorlet.core.sites import Site
from tensorlet.graph.function import Function
from tensorlet.graph.listing import check_fit

_GRADIENTS = "tensorlet.transforms.function_gradients"
DTypes = tuple[DType, ...]


def is_true(array: Any) -> bool:
    """A scalar is true unless it is zero or an empty string, and anything else unless it has no elements."""
    return bool(array[()] if array.shape == () else array.size)


def _call(args: list[Any], *, f: Function, Tin: DTypes, Tout: DTypes, site: Site) -> list[Any]:
    check_fit(f, Tin, Tout)
    with limits.deeper:
        return site.call(f, args)


def _if(
    cond: Any,
    args: list[Any],
    *,
    then_branch: Function,
    else_branch: Function,
    Tin: DTypes,
    Tout: DTypes,
    site: Site,
) -> list[Any]:
    return _call(args, f=then_branch if is_true(cond) else else_branch, Tin=Tin, Tout=Tout, site=site)


def _case(
    branch_index: Any, args: list[Any], *, branches: Sequence[Function], Tin: DTypes, Tout: DTypes, site: Site
) -> list[Any]:
    if branch_index.shape != ():
        raise errors.InvalidArgumentError("branch_index must be a scalar")
    branch = branches[int(branch_index) if 0 <= branch_index < len(branches) else -1]
    return _call(args, f=branch, Tin=Tin, Tout=Tout, site=site)


def _while(values: list[Any], *, cond: Function, body: Function, T: DTypes, site: Site) -> list[Any]:
    check_fit(cond, T)
    check_fit(body, T, T)
    with limits.deeper:
        while is_true(site.call(cond, values)[0]):
            if state.cancellation is not None:
                state.cancellation.check()
            values = site.call(body, values)
    return values


def join(first: Fact, second: Fact) -> Fact:
    """What holds for a tensor that may be either of two."""
    handle = first.handle or second.handle
    if first.handle and second.handle:
        handle = tuple(map(join, first.handle, second.handle))
    return Fact(first.dtype, shapes.common(first.shape, second.shape), handle=handle)


def _declared(functions: Sequence[Any], count: int) -> list[Any]:
    """What the functions' own graphs say of their outputs."""
    if not all(isinstance(function, Function) and len(function.outputs) == count for function in functions):
        return [None] * count
    if limits.deeper.is_spent:
        return [None] * count
    with limits.deeper:
        found = [tensor._fact.without_value() for tensor in functions[0].outputs]
        for function in functions[1:]:
            found = [join(fact, tensor._fact) for fact, tensor in zip(found, function.outputs)]
    return found


def _call_shape(args: list[Fact], *, f: Function, Tout: tuple[Any, ...]) -> list[Any]:
    return _declared([f], len(Tout))


def _if_shape(
    cond: Fact, args: list[Fact], *, then_branch: Function, else_branch: Function, Tout: tuple[Any, ...]
) -> list[Any]:
    return _declared([then_branch, else_branch], len(Tout))


def _case_shape(
    index: Fact, args: list[Fact], *, branches: Sequence[Function], Tout: tuple[Any, ...]
) -> list[Any]:
    return _declared(branches, len(Tout))


def _while_shape(values: list[Fact], *, body: Function) -> list[Any]:
    return [join(fact, after or Fact()) for fact, after in zip(values, _declared([body], len(values)))]


def _define(prefixes: Sequence[str], signature: str, kernel: Any, shape: Any, *hints: str) -> None:
    # Whether one of these is stateful depends on its functions, whatever its name says.
    for prefix in prefixes:
        OpDef(prefix + signature, kernel, shape=shape, hints=hints, gradients_in=_GRADIENTS)


_define(
    ("", "Stateful"),
    "PartitionedCall(args: Tin; Tin: [type], Tout: [type], f: func, config: str = '', config_proto: str = '', "
    "executor_type: str = '') -> output: Tout",
    _call, _call_shape, "config", "config_proto", "executor_type",
)  # fmt: skip
_define(
    ("", "Stateless"),
    "If(cond: Tcond, input: Tin; Tin: [type], Tout: [type], then_branch: func, else_branch: func, "
    "output_shapes: [shape] = []) -> output: Tout",
    _if, _if_shape, "output_shapes",
)  # fmt: skip
_define(
    ("", "Stateless"),
    "Case(branch_index: int32, input: Tin; Tin: [type], Tout: [type], branches: [func] >= 1, "
    "output_shapes: [shape] = []) -> output: Tout",
    _case, _case_shape, "output_shapes",
)  # fmt: skip
_define(
    ("", "Stateless"),
    "While(input: T; T: [type], cond: func, body: func, output_shapes: [shape] = [], "
    "parallel_iterations: int = 10) -> output: T",
    _while, _while_shape, "output_shapes", "parallel_iterations",
)  # fmt: skip
