"""Runs NumPy kernels and regions one after another, from generated Python. No text of a model is in it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import TracebackType
from typing import Any, NamedTuple

import numpy as np

from tensorlet.core.arrays import QUIET
from tensorlet.core.binding import KERNEL_ERRORS
from tensorlet.core.sites import Scope, Site
from tensorlet.graph.listing import Instruction, Listing
from tensorlet.runtime.settings import settings

Runner = Callable[..., list[Any]]
#: Python compiles a very long function in quadratic time, so a longer listing is cut into several.
_LINES_IN_ONE = 2000


class Region(NamedTuple):
    run: Runner
    inputs: Sequence[int]
    outputs: Sequence[int]


def _names(slots: Sequence[int]) -> str:
    return "".join(f"v{slot}, " for slot in slots)


def _statement(number: int, step: Instruction | Region, scope: Scope, names: dict[str, Any]) -> str:
    call = f"k{number}({_names(step.inputs)})"
    if isinstance(step, Region):
        names[f"k{number}"] = step.run
    elif step.bound.op.wants_site:
        origin = step.node.origin
        names[f"k{number}"] = step.bound.runner(
            Site(origin.name, scope, scope.state_of(origin), step.node.rights)
        )
    elif step.bound.direct:
        names[f"k{number}"], names[f"d{number}"] = step.bound.direct, step.bound.output_dtypes[0].numpy
        return f"v{step.outputs[0]} = asarray({call}, d{number})"
    else:
        names[f"k{number}"] = step.bound.runner()
    return f"{_names(step.outputs)}= {call}" if step.outputs else call


def _failing_frame(trace: TracebackType | None, code: Any) -> TracebackType | None:
    while trace is not None and trace.tb_frame.f_code is not code:
        trace = trace.tb_next
    return trace


def _generate(listing: Listing, steps: Sequence[Instruction | Region], scope: Scope) -> Runner:
    names: dict[str, Any] = {f"v{slot}": array for slot, array in listing.constants.items()}
    names["asarray"] = np.asarray
    last_uses = {slot: number for number, step in enumerate(steps) for slot in (*step.outputs, *step.inputs)}
    kept = {*listing.outputs, *listing.constants}
    lines = [f"def run({_names(listing.inputs)}):"]
    for number, step in enumerate(steps):
        done = [
            s
            for s in dict.fromkeys((*step.inputs, *step.outputs))
            if last_uses[s] == number and s not in kept
        ]
        lines.append(_statement(number, step, scope, names) + (f"; del {_names(done)}" if done else ""))
        if settings.profiler and isinstance(step, Instruction):
            names[f"k{number}"] = settings.profiler.timed(step, names[f"k{number}"])
    exec("\n ".join([*lines, f"return [{_names(listing.outputs)}]"]), names)
    body, quiet_context = names["run"], QUIET.copy

    def run(*arrays: Any) -> list[Any]:
        try:
            return quiet_context().run(body, *arrays)
        except KERNEL_ERRORS as error:
            failing = _failing_frame(error.__traceback__, body.__code__)
            step = failing and steps[failing.tb_lineno - 2]
            if failing is None or not isinstance(step, Instruction):
                raise
            values = {**names, **failing.tb_frame.f_locals}
            raise step.bound.explain(
                error, [values[f"v{slot}"] for slot in step.inputs], step.node.name
            ) from None

    return run


def boundaries(listing: Listing, groups: Sequence[Sequence[Any]]) -> list[Listing]:
    """Each group of steps as a listing of its own, which takes what it reads and gives what is read later."""
    needed, parts = set(listing.outputs), []
    for group in reversed(groups):
        made = [slot for step in group for slot in step.outputs]
        read = dict.fromkeys(slot for step in group for slot in step.inputs)
        own = set(made)
        inputs = [slot for slot in read if slot not in own and slot not in listing.constants]
        constants = {slot: listing.constants[slot] for slot in read if slot in listing.constants}
        parts.append(Listing(list(group), inputs, [slot for slot in made if slot in needed], constants))
        needed.update(inputs)
    return parts[::-1]


def straight_line(listing: Listing, steps: Sequence[Instruction | Region], scope: Scope) -> Runner:
    if len(steps) > _LINES_IN_ONE:
        parts = boundaries(
            listing, [steps[at : at + _LINES_IN_ONE] for at in range(0, len(steps), _LINES_IN_ONE)]
        )
        steps = [
            Region(_generate(part, part.instructions, scope), part.inputs, part.outputs) for part in parts
        ]
    return _generate(listing, steps, scope)
