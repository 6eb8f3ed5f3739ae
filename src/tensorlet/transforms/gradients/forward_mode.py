"""Forward mode, derived from the reverse rules: a pullback is linear, and its own pullback pushes forward."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

from tensorlet.core import nest
from tensorlet.core.binding import Bound
from tensorlet.core.conversion import convert_to_tensor
from tensorlet.core.dispatch import state, using
from tensorlet.core.gradients import dense
from tensorlet.transforms.gradients.backprop import (
    Recording,
    UnconnectedGradients,
    seed_for,
    settle_unconnected,
    token_of,
)
from tensorlet.transforms.gradients.pullbacks import DIFFERENTIABLE, pullback_for, zeros_for
from tensorlet.transforms.gradients.tape import tracked_tensor


class ForwardAccumulator:
    """Computes, for each result in a `with` block, its derivative along the tangents of the primals."""

    def __init__(self, primals: Any, tangents: Any) -> None:
        nest.assert_same_structure(primals, tangents, check_types=False)
        #: By token. The reference removes a tangent when its tensor goes.
        self._tangents: dict[int | None, tuple[Any, Any]] = {}
        self._was_entered = False
        for primal, tangent in zip(nest.flatten(primals), nest.flatten(tangents)):
            tensor = tracked_tensor(primal)
            if self.follows(tensor):
                raise ValueError(
                    f"{primal!r:.100} is given as a primal more than once. Sum its tangents instead."
                )
            tangent = convert_to_tensor(tangent, primal.dtype)
            if primal.dtype.kind in DIFFERENTIABLE:
                self._set(tensor, seed_for(primal, tangent) if tensor is primal else tangent)

    def _set(self, tensor: Any, tangent: Any) -> None:
        token, tangents = token_of(tensor), self._tangents
        tangents[token] = (tangent, weakref.ref(tensor, lambda _: tangents.pop(token, None)))

    def __del__(self) -> None:
        vars(self).get("_tangents", {}).clear()

    def __enter__(self) -> ForwardAccumulator:
        if self in state.recorders:
            raise ValueError("The accumulator is already recording.")
        state.recorders += (self,)
        self._was_entered = True
        return self

    def __exit__(self, *_: Any) -> None:
        state.recorders = tuple(other for other in state.recorders if other is not self)

    def follows(self, tensor: Any) -> bool:
        return tensor._tracks in self._tangents

    def record(self, bound: Bound, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        wanted = tuple(map(self.follows, inputs))
        if any(wanted) and (pullback := pullback_for(bound, inputs, outputs, wanted)):
            self.record_pullback(pullback, inputs, outputs)

    def record_pullback(self, pullback: Any, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        wanted = tuple(map(self.follows, inputs))
        places = [i for i, t in enumerate(outputs) if t is not None and t.dtype.kind in DIFFERENTIABLE]
        if not (any(wanted) and places):
            return
        # Only the recorders around this one can differentiate its results.
        outer = state.recorders[: state.recorders.index(self)]
        with using(recorders=()):
            probes = {place: zeros_for(outputs[place]) for place in places}
        recording = Recording(probes.values())
        with using(recorders=(*outer, recording)):
            pulled = pullback.pull([probes.get(place) for place in range(len(outputs))], wanted)
            pairs = [
                (dense(grad), t) for grad, t, want in zip(pulled, inputs, wanted) if want and grad is not None
            ]
        with using(recorders=outer):
            seeds = [self._tangents[tensor._tracks][0] for _, tensor in pairs]
            found = recording.gradients(
                [grad for grad, _ in pairs], seeds, list(probes.values()), consume=True
            )
            for place, tangent in zip(places, found):
                if tangent is not None:
                    self._set(outputs[place], dense(tangent))

    def jvp(self, primals: Any, unconnected_gradients: Any = UnconnectedGradients.NONE) -> Any:
        """The derivative of each of these tensors."""
        if not self._was_entered:
            raise ValueError("jvp() was called before the accumulator had recorded anything.")
        tensors = list(map(tracked_tensor, nest.flatten(primals)))
        found = [self._tangents.get(tensor._tracks, (None,))[0] for tensor in tensors]
        return nest.pack_sequence_as(primals, settle_unconnected(found, tensors, unconnected_gradients))
