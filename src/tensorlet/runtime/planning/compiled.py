"""Makes a region's programs, or finds them on disk, and renews them when variables change."""

from __future__ import annotations

import hashlib
import pickle
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tensorlet.compiler import target
from tensorlet.compiler.native import cache, code, threads
from tensorlet.compiler.native.instance import Instance, load_kernels
from tensorlet.compiler.program import CYCLES, Program
from tensorlet.core.binding import KERNEL_ERRORS
from tensorlet.core.resources import VariableState
from tensorlet.runtime.planning.plan import variables_in
from tensorlet.runtime.planning.straight_line import Runner
from tensorlet.runtime.settings import settings

if TYPE_CHECKING:
    from tensorlet.runtime.planning.plan import Plan

#: Rough costs in seconds, which decide whether compiling pays.
_COMPILING_A_KERNEL = 0.02
_NUMPY_INSTRUCTION = 3e-6
_NUMPY_CYCLE = 2e-9
#: A call is assumed to be repeated at most this often, so that thousands of tiny kernels are not compiled.
_MOST_CALLS = 2000
_LARGEST_STORED = 8 << 20
_LAYERS = ("core", "ops", "graph", "compiler", "runtime")


class Compilations:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.instances: dict[Any, Instance] = {}
        #: How often each variable has changed under a program. At the second time it is read unpacked.
        self._changes: Counter[VariableState] = Counter()
        #: After this many calls with no change it is packed again. The number grows, so that this is rare.
        self._settling_calls = 64
        #: Programs that were not worth their kernels yet.
        self._waiting: dict[Any, tuple[Program, dict[str, Any]]] = {}

    def _states(self, arrays: Sequence[Any]) -> list[VariableState]:
        return variables_in([*arrays, *self._plan.known])

    def _live(self, states: Sequence[VariableState]) -> list[int]:
        return [number for number, state in enumerate(states) if self._changes[state] > 1]

    def _threads(self) -> int:
        return min(settings.threads or threads.available_threads(), threads.MOST_THREADS)

    def _file_name(self, arrays: Sequence[Any]) -> str | None:
        plan, states = self._plan, self._states(arrays)
        if (
            plan.identity is None
            or plan.steering
            or settings.graph_optimizers
            or sum(array.nbytes for array in plan.known) > _LARGEST_STORED
        ):
            return None
        numbers = {state: number for number, state in enumerate(states)}

        def describe(array: Any, by_value: bool) -> Any:
            if array.dtype.hasobject:
                items = array.reshape(-1).tolist()
                return array.shape, [
                    numbers.get(item, item if by_value and type(item) is bytes else None)
                    for item in items[: None if by_value else 1]
                ]
            return array.shape, array.dtype.str, by_value and hashlib.sha256(array.tobytes()).digest()

        return (
            cache.key(
                plan.identity,
                [describe(array, False) for array in arrays],
                [describe(array, True) for array in plan.known],
                [(state.dtype, state.shape, state.value_shape) for state in states],
                self._live(states),
                self._threads(),
                sorted(settings.switched_off),
                code.name_of("plan", target.current()),
                cache.source_digest(*_LAYERS),
            )
            + ".plan"
        )

    def _start(
        self, key: Any, arrays: Sequence[Any], program: Program, kernels: dict[str, Any]
    ) -> Runner | None:
        libraries = load_kernels(program, target.current(), kernels)
        if libraries is None:
            return None
        plan, states = self._plan, self._states(arrays)

        instance = Instance(program, target.current(), libraries, states, settings.profiler)
        self.instances[key] = instance

        def renew(*arrays: Any) -> list[Any]:
            with plan.lock:
                if outdated := self.instances.get(key):
                    self._note_changes(outdated)
                    plan.forget(key)
                    plan.specialisations -= 1
            return plan.run(*arrays)

        return instance.runner(len(arrays), plan.reference, renew, self._settling_calls)

    def _note_changes(self, instance: Instance) -> None:
        self._changes.update(instance.changed())
        for state in instance.settled:
            self._changes[state] = 1
        if instance.settled:
            self._settling_calls *= 4

    def from_disk(self, key: Any, arrays: Sequence[Any]) -> Runner | None:
        name = self._file_name(arrays)
        stored = name and cache.read(name)
        return self._start(key, arrays, pickle.loads(stored), {}) if stored else None

    def _pays(self, program: Program, kernels: dict[str, Any], calls: int) -> bool:
        cycles = sum(program.words[position + CYCLES] for position in program.steps)
        seconds = len(self._plan.listing.instructions) * _NUMPY_INSTRUCTION + cycles * _NUMPY_CYCLE
        missing = sum(not code.is_ready(name) for name in kernels)
        return settings.always_compile or missing * _COMPILING_A_KERNEL <= max(seconds, 1e-3) * calls

    def make(self, key: Any, arrays: Sequence[Any], patience: int | None) -> Runner | None:
        """`patience` is how often these shapes have been seen, if the region has met many others."""
        from tensorlet.compiler import pipeline
        from tensorlet.compiler.frontend.tracing import Refusal, trace
        from tensorlet.compiler.frontend.values import NeedsValues, UnsupportedList
        from tensorlet.compiler.steps import Machine
        from tensorlet.compiler.symbols import Unsupported

        plan, states = self._plan, self._states(arrays)
        machine = Machine(target.current(), self._threads())
        giving_up: Any = (Unsupported, *KERNEL_ERRORS)
        shapes = [state.value_shape for state in states]
        built = self._waiting.pop(key, None)
        if built is None or built[0].variable_shapes != shapes:
            if stored := self.from_disk(key, arrays):
                return stored
            try:
                traced = trace(plan.listing, arrays, plan.steering, states, self._live(states))
                built = pipeline.build(traced, machine, settings.switched_off)
            except NeedsValues as needed:
                plan.steer_by(needed.positions)
                return None
            except Refusal as refusal:
                cause = refusal.cause
                return plan.without(refusal.instruction, str(cause), isinstance(cause, UnsupportedList))
            except giving_up as error:
                # The reference kernels say what is wrong. A variable with no value may have one next time.
                plan.note("region", str(error))
                return None if None in shapes else plan.reference
        program, kernels = built
        if not self._pays(program, kernels, patience or _MOST_CALLS):
            plan.note("region", "compiling for these shapes would take longer than it has saved so far")
            self._waiting = dict([*self._waiting.items(), (key, built)][-16:])
            return None if patience else plan.reference
        runner = self._start(key, arrays, program, kernels)
        if (name := self._file_name(arrays)) and len(content := pickle.dumps(program)) <= _LARGEST_STORED:
            cache.write(name, content)
        return runner
