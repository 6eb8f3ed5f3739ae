"""A program made ready to run: its kernels loaded, its weights prepared and its variables attached."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorlet.compiler.native import code, frames, threads, weights
from tensorlet.compiler.program import Program
from tensorlet.compiler.target import Target
from tensorlet.core.arrays import aligned_empty, box
from tensorlet.core.dispatch import state as thread_state
from tensorlet.core.resources import VariableState

if TYPE_CHECKING:
    from tensorlet.compiler.steps import Kernel

#: Cycles between returns to Python, where Ctrl-C and deadlines are noticed.
_BUDGET = 200_000_000
_FIRST_ARGUMENT = 3
#: Results of this many bytes are worth the time that aligning takes.
_ALIGNED_FROM = 1 << 15

#: A program with so many kernels is a whole model, after which LLVM is not likely to be needed soon.
_MANY_KERNELS = 16

Runner = Callable[..., list[Any]]


def load_kernels(
    program: Program, target: Target, kernels: Mapping[str, Kernel]
) -> dict[str, code.Library] | None:
    """None if one is neither cached nor among `kernels`."""
    libraries = {}
    for name in dict.fromkeys(name for _, name in program.kernel_uses):
        library = code.load(
            name, target, partial(code.kernel_text, kernels[name], target) if name in kernels else None
        )
        if library is None:
            return None
        libraries[name] = library
    return libraries


class Instance:
    """`run` is the call. It uses `reference` if a check fails, and `renew` once a variable has changed under it."""

    def __init__(
        self,
        program: Program,
        target: Target,
        libraries: dict[str, code.Library],
        states: Sequence[VariableState],
        inputs: int,
        reference: Runner,
        renew: Runner,
        profiler: Any = None,
    ) -> None:
        self._profiler = profiler
        self.program, self._libraries, self._states = program, libraries, states
        self._pool = threads.pool(target)
        self._pool.grow(
            program.threads if any(program.words[at + 2] > 1 for at, _ in program.kernel_uses) else 1
        )
        if len(libraries) >= _MANY_KERNELS:
            code.release_llvm()
        self.versions = [state.version for state in states]
        self._weights = weights.prepare(program.weights, states, self.versions)
        #: The variables whose values went into weights.
        self.folded = sorted(
            {item.params[0] for recipe in program.weights for item in recipe if item.op == "variable"}
        )
        self._words = np.array(program.words, np.int64)
        for position, name in program.kernel_uses:
            self._words[position] = libraries[name]["kernel"]
        for position, number in program.weight_uses:
            self._words[position] += self._weights[number].address
        self._frames: list[Any] = []
        self._arenas: list[Any] = []
        self.run: Runner = self._generate(inputs, reference, renew)

    def _new_frame(self) -> Any:
        """Each concurrent call has its own frame and arena."""
        count = len(self.program.arguments)
        frame = aligned_empty((frames.BASES + _FIRST_ARGUMENT + count,), np.int64)
        arena = weights.allocate(self.program.arena_size)
        self._arenas.append(arena)
        frame[:] = 0
        budget = 0 if self._profiler else _BUDGET
        frame[: frames.ARGUMENTS + 1] = (
            self._words.ctypes.data,
            0,
            budget,
            self._pool.address,
            self.program.threads,
            count,
        )
        frame[frames.BASES + 1] = arena.ctypes.data
        return frame

    def _carry_on(self, status: int, arrays: tuple[Any, ...]) -> int:
        frame = arrays[0]
        try:
            if status == frames.SCATTERED:
                arrays = tuple(np.require(array, requirements="CA") for array in arrays)
                status = self._pool.run(arrays)
            while status == frames.PAUSED:
                if thread_state.cancellation is not None:
                    thread_state.cancellation.check()
                status = self._timed_step(arrays) if self._profiler else self._pool.run(arrays)
        finally:
            frame[frames.POSITION] = 0
            self._frames.append(frame)
        return status

    def _timed_step(self, arrays: tuple[Any, ...]) -> int:
        frame = arrays[0]
        position, frame[frames.BUDGET] = int(frame[frames.POSITION]), 1
        start = time.perf_counter()
        status = self._pool.run(arrays)
        seconds = time.perf_counter() - start
        if position in self.program.steps:
            self._profiler.add_step((self, position), self.program.steps[position], seconds)
        frame[frames.BUDGET] = 0
        return status

    def _generate(self, inputs: int, reference: Runner, renew: Runner) -> Runner:
        """Straight-line Python: around a small model, loops over the arguments would take longer than it does."""
        program = self.program
        names: dict[str, Any] = {f"s{number}": state for number, state in enumerate(self._states)}
        names |= {"reference": reference, "renew": renew, "native": self._pool.run, "empty": np.empty}
        names |= {"aligned": aligned_empty, "take": self._frames.pop, "give": self._frames.append, "box": box}
        names |= {"new_frame": self._new_frame, "carry_on": self._carry_on}
        parameters = "".join(f"x{position}, " for position in range(inputs))
        stale = [f"s{number}.version != {self.versions[number]}" for number in self.folded]
        reads, results = [], []
        for number, (kind, detail, *rest) in enumerate(program.arguments):
            if kind == "result":
                names[f"d{number}"] = dtype = np.dtype(rest[0])
                make = "aligned" if math.prod(detail) * dtype.itemsize >= _ALIGNED_FROM else "empty"
                results.append(f"a{number} = {make}({detail}, d{number})")
            elif kind == "variable":
                reads.append(f"a{number} = s{detail}.read()")
                stale.append(f"a{number}.shape != {rest[0]}")
            else:
                reads.append(f"a{number} = x{detail}")

        def source(kind: str, detail: Any) -> str:
            if kind == "constant":
                names[name := f"c{len(names)}"] = detail
                return name
            return {"argument": "a{}", "input": "x{}", "variable": "s{}.read()", "handle": "box(s{})"}[
                kind
            ].format(detail)

        arrays = "".join(f"a{number}, " for number in range(len(program.arguments)))
        body = [
            *reads,
            *(
                f"if {' or '.join(stale[at : at + 200])}: return renew({parameters})"
                for at in range(0, len(stale), 200)
            ),
            *results,
            "try: frame = take()",
            "except IndexError: frame = new_frame()",
            f"status = native((frame, {arrays}))",
            "if not status: give(frame)",
            f"elif carry_on(status, (frame, {arrays})): return reference({parameters})",
            f"outputs = [{', '.join(source(*output) for output in program.outputs)}]",
            *(f"w{number} = {source(*value)}" for number, value in program.writes.items()),
            *(f"s{number}.write(w{number})" for number in program.writes),
            "return outputs",
        ]
        # Updates from several threads must not lose each other, and locks are taken in one order.
        locks = [
            f"s{number}.lock"
            for number in sorted(program.writes, key=lambda number: id(self._states[number]))
        ]
        if locks:
            body = [
                *(f"{lock}.acquire()" for lock in locks),
                "try:",
                *(" " + line for line in body),
                "finally:",
            ]
            body += [f" {lock}.release()" for lock in locks]
        exec("\n ".join([f"def run({parameters}):", *body]), names)
        return names["run"]
