"""A plan finds, for each combination of input shapes, how to run a listing."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tensorlet.core import dtypes, garbage
from tensorlet.core.resources import VariableState
from tensorlet.core.sites import Scope
from tensorlet.graph.listing import Instruction, Listing, fold_constants
from tensorlet.graph.stacking import with_padded_stack
from tensorlet.runtime.planning.partition import Refused, is_heavy, partition, touches_lists
from tensorlet.runtime.planning.straight_line import Region, Runner, boundaries, straight_line
from tensorlet.runtime.settings import settings

if TYPE_CHECKING:
    from tensorlet.runtime.planning.compiled import Compilations

#: Runners that a plan keeps. Past this, the oldest goes.
_MOST_RUNNERS = 64
#: A region with no heavy op is compiled only if it has this many instructions, or inputs of this many elements.
_FEWEST_INSTRUCTIONS = 12
_FEWEST_ELEMENTS = 1 << 14
#: Between host kernels, a light region must be longer to be worth the call.
_FEWEST_BETWEEN = 6
#: How often a light region must meet yet another combination of shapes before it is compiled for that too.
SIGHTINGS = 16
_DEEPEST_SPLIT = 8


def variables_in(arrays: Sequence[Any]) -> list[VariableState]:
    held = [array[()] for array in arrays if array.dtype.hasobject and array.shape == ()]
    return list(dict.fromkeys(item for item in held if type(item) is VariableState))


def _identify(handle: Any) -> Any:
    held = handle[()] if handle.shape == () else None
    return held if type(held) is VariableState else handle.shape


class Plan:
    """`run` takes the listing's inputs as host arrays. It may be called from many threads."""

    def __init__(
        self,
        make_listing: Callable[[], Listing],
        input_dtypes: Sequence[dtypes.DType],
        known: Sequence[Any],
        scope: Scope,
        *,
        identity: Any = None,
        on_host: Callable[[Runner], Runner] = lambda runner: runner,
        refused: Refused = lambda _: False,
        depth: int = 0,
        eagerly_compiled: int = 4,
    ) -> None:
        """`known` has the listing's variables among it. With an `identity`, programs are kept on disk.

        Past `eagerly_compiled` combinations of shapes, another is compiled only once that pays.
        """
        self._eagerly_compiled, self._epoch = eagerly_compiled, settings.epoch
        self._make_listing, self.input_dtypes, self.known, self.scope = (
            make_listing,
            input_dtypes,
            known,
            scope,
        )
        self.identity, self._on_host, self._refused, self._depth = identity, on_host, refused, depth
        #: The plans of the regions, and why each op that might have been compiled was not.
        self.parts: list[Plan] = []
        self.reasons: dict[str, str] = {}
        self.lock = threading.RLock()
        self._runners: dict[Any, Runner] = {}
        self._sightings: Counter[Any] = Counter()
        self._splits: dict[Any, Runner] = {}
        #: Inputs whose values steer shapes or branches.
        self.steering: list[int] = []
        self.specialisations = 0
        # Generated, because a loop over the inputs would double the cost of calling a small model.
        parameters = "".join(f"x{n}, " for n in range(len(input_dtypes)))
        key = "".join(
            f"identify(x{n}), " if d is dtypes.resource else f"x{n}.shape, "
            for n, d in enumerate(input_dtypes)
        )
        names = {"find": self._runners.get, "settings": settings, "identify": _identify, "miss": self._miss}
        call = f"(find(key) or miss(key, ({parameters})))({parameters})"
        exec(f"def run({parameters}):\n key = settings.epoch, {key}\n return {call}", names)
        self.run: Runner = names["run"]  # type: ignore[assignment]

    @cached_property
    def listing(self) -> Listing:
        return self._make_listing()

    @cached_property
    def _reference(self) -> Runner:
        listing = self._folded()
        return self._on_host(straight_line(listing, listing.instructions, self.scope))

    def reference(self, *arrays: Any) -> list[Any]:
        """Runs every instruction on its NumPy kernel."""
        return self._reference(*arrays)

    def _folded(self) -> Listing:
        return self.listing if "constant_folding" in settings.switched_off else fold_constants(self.listing)

    @cached_property
    def compilations(self) -> Compilations:
        from tensorlet.runtime.planning.compiled import Compilations

        return Compilations(self)

    @cached_property
    def _is_heavy(self) -> bool:
        return is_heavy(self.listing.instructions)

    @cached_property
    def _divided(self) -> Runner | None:
        """The runner for any shapes, unless the listing is one region."""
        groups = partition(self.listing, self._refused)
        return None if [is_region for is_region, _ in groups] == [True] else self._assemble(self._refused)

    def _assemble(self, refused: Refused, listing: Listing | None = None) -> Runner:
        listing = listing or self._folded()
        groups = partition(listing, refused)
        slot_dtypes = {
            s: d for item in listing.instructions for s, d in zip(item.inputs, item.bound.input_dtypes)
        }
        steps: list[Instruction | Region] = []
        for (is_region, group), part in zip(groups, boundaries(listing, [group for _, group in groups])):
            if is_region and (len(group) >= _FEWEST_BETWEEN or is_heavy(group) or settings.always_compile):
                plan = Plan(
                    lambda part=part: part,  # type: ignore[misc]
                    [slot_dtypes[slot] for slot in part.inputs], list(part.constants.values()), self.scope,
                    refused=refused, depth=self._depth + 1,
                )  # fmt: skip
                self.parts.append(plan)
                steps.append(Region(plan.run, part.inputs, part.outputs))
            else:
                steps += group
        return self._on_host(straight_line(listing, steps, self.scope))

    def note(self, what: str, reason: str) -> None:
        """Records why an op, or the whole "region", is not compiled."""
        self.reasons[what] = reason
        if settings.profiler:
            settings.profiler.refusals[what] = reason

    def without(self, culprit: Instruction, reason: str, lists: bool) -> Runner:
        """A runner that leaves an instruction, and others of its kind, to the host."""
        self.note(culprit.bound.op.name, reason)
        if self._depth >= _DEEPEST_SPLIT:
            return self._reference

        def refused(item: Instruction) -> bool:
            alike = item.bound is culprit.bound or (lists and touches_lists(item.bound))
            return alike or item.outputs == culprit.outputs != () or self._refused(item)

        key = "lists" if lists else culprit.bound
        if key not in self._splits:
            self._splits[key] = self._assemble(refused)
        return self._splits[key]

    def padding(self, stack: Instruction) -> Runner:
        """A runner whose program stacks all of a list's buffer, and leaves it to the host to cut that to length."""
        if self._depth >= _DEEPEST_SPLIT:
            return self._reference
        if stack.outputs not in self._splits:
            listing, cut = with_padded_stack(self._folded(), stack.outputs)
            self._splits[stack.outputs] = self._assemble(lambda x: x is cut or self._refused(x), listing)
        return self._splits[stack.outputs]

    @garbage.paused()
    def _choose(self, key: Any, arrays: Sequence[Any]) -> Runner | None:
        """None to use the reference kernels for now, and to ask again next time."""
        if not settings.jit:
            return self._reference
        if (
            self.identity
            and "_divided" not in vars(self)
            and (stored := self.compilations.from_disk(key, arrays))
        ):
            return stored
        if self._divided:
            return self._divided
        if len(self._sightings) > 4096:
            self._sightings.clear()
        self._sightings[key] += 1
        if not (self._is_heavy or settings.always_compile):
            elements = sum(array.size for array in (*arrays, *self.known))
            elements += sum(
                state.peek().size for state in variables_in([*arrays, *self.known]) if state.version
            )
            if len(self.listing.instructions) < _FEWEST_INSTRUCTIONS and elements < _FEWEST_ELEMENTS:
                return self._reference
            if self.specialisations >= self._eagerly_compiled and self._sightings[key] < SIGHTINGS:
                return None
        self.specialisations += 1
        patience = None if self.specialisations <= self._eagerly_compiled else self._sightings[key]
        return self.compilations.make(key, arrays, patience)

    def _miss(self, key: Any, arrays: Sequence[Any]) -> Runner:
        with self.lock:
            if self._epoch != settings.epoch:
                self._start_afresh()
            while True:
                steering = self.steering
                whole = (key, *(arrays[position].tobytes() for position in steering)) if steering else key
                runner = self._runners.get(whole) or self._choose(whole, arrays)
                if steering is self.steering:
                    break
            if runner is None:
                return self._reference
            self._runners[whole] = runner
            if len(self._runners) > _MOST_RUNNERS:
                self.forget(next(iter(self._runners)))
            return runner

    def _start_afresh(self) -> None:
        """Drops what was made under other settings."""
        self._epoch, self.specialisations, self.parts = settings.epoch, 0, []
        self._runners.clear()
        self._splits.clear()
        for name in ("listing", "_is_heavy", "_reference", "_divided", "compilations"):
            vars(self).pop(name, None)

    def steer_by(self, positions: set[int]) -> None:
        self.steering = sorted({*self.steering, *positions})
        self.specialisations -= 1

    def forget(self, key: Any) -> None:
        with self.lock:
            self._runners.pop(key, None)
            if "compilations" in vars(self):
                self.compilations.instances.pop(key, None)
