"""Control flow by dead tensors and frames. `graph.passes` structures it, or `runtime.dataflow` runs it."""

from __future__ import annotations

from functools import reduce
from typing import Any

from tensorlet.core import shapes
from tensorlet.core.definition import OpDef
from tensorlet.core.facts import Fact
from tensorlet.core.registry import raw

_FRAME = "frame_name: str, is_constant: bool = False, parallel_iterations: int = 10"


def _passed(data: Fact) -> Fact:
    return data.without_value()


def _switched(data: Fact, pred: Fact) -> list[Fact]:
    shapes.with_rank(pred.shape, 0)
    return [_passed(data)] * 2


def _merged(inputs: list[Fact]) -> list[Any]:
    shape = reduce(shapes.common, [fact.shape for fact in inputs])
    return [Fact(None, shape, handle=inputs[0].handle), ()]


def _switch_gradient(grads: list[Any], data: Any, pred: Any) -> Any:
    arrived = [grad for grad in grads if grad is not None]
    if len(arrived) == 1 and data.dtype.kind == "resource":
        data = raw.ReadVariableOp(data, dtype=arrived[0].dtype)
    zeros = raw.Switch(raw.ZerosLike(data), pred) if len(arrived) == 1 else grads
    return raw.Merge([zero if grad is None else grad for grad, zero in zip(grads, zeros)])[0]


def _merge_gradient(grads: list[Any], inputs: list[Any], value_index: Any) -> Any:
    return [raw.Switch(grads[0], raw.Equal(value_index, index))[1] for index in range(len(inputs))]


for _prefix, _ref in (("", ""), ("Ref", "ref ")):
    OpDef(f"{_prefix}Enter(data: {_ref}T; {_FRAME}) -> output: {_ref}T", shape=_passed)
    OpDef(f"{_prefix}Exit(data: {_ref}T) -> output: {_ref}T", shape=_passed)
    OpDef(f"{_prefix}NextIteration(data: {_ref}T) -> output: {_ref}T", shape=_passed)
    OpDef(
        f"{_prefix}Switch(data: {_ref}T, pred: bool) -> output_false: {_ref}T, output_true: {_ref}T",
        shape=_switched,
    ).gradient("data")(_switch_gradient)
    OpDef(
        f"{_prefix}Merge(inputs: {_ref}N * T; N: int >= 1) -> output: {_ref}T, value_index: int32",
        shape=_merged,
    ).gradient("inputs")(_merge_gradient)

OpDef("RefIdentity(input: ref T) -> output: ref T", shape=_passed).gradient("input")(lambda grad: grad)
OpDef("LoopCond(input: bool) -> output: bool", lambda xp, x: x, shape=_passed, differentiable=False)
OpDef("ControlTrigger()", lambda xp: None, differentiable=False)
