"""Lets a program, whose shapes are fixed, stack a tensor list whose length depends on data."""

from __future__ import annotations

import itertools

import numpy as np

from tensorlet.core import dtypes, registry
from tensorlet.core.binding import Bound
from tensorlet.graph.listing import Instruction, Listing


class PaddedStack(Bound):
    """A `TensorListStack` that may give any number of spare rows after the list's own."""


def with_padded_stack(listing: Listing, outputs: tuple[int, ...]) -> tuple[Listing, Instruction]:
    """Pads the stack that has these outputs. Also gives the instruction that then cuts the spare rows off."""
    slots = [*listing.inputs, *listing.constants, *(s for item in listing.instructions for s in item.outputs)]
    rows, length, end, zero, one = itertools.islice(itertools.count(max(slots) + 1), 5)
    at, stack = next(found for found in enumerate(listing.instructions) if found[1].outputs == outputs)

    def step(name: str, inputs: tuple[int, ...], output: int, **attrs: object) -> Instruction:
        return stack._replace(bound=Bound(registry.lookup(name), attrs), inputs=inputs, outputs=(output,))

    held = stack.bound.attrs["element_dtype"]
    steps = [
        stack._replace(bound=PaddedStack(stack.bound.op, stack.bound.attrs), outputs=(rows,)),
        step("TensorListLength", stack.inputs[:1], length),
        step("Reshape", (length, one), end, T=dtypes.int32),
        step("StridedSlice", (rows, zero, end, one), outputs[0], T=held, Index=dtypes.int32),
    ]
    instructions = [*listing.instructions[:at], *steps, *listing.instructions[at + 1 :]]
    constants = listing.constants | {zero: np.zeros(1, np.int32), one: np.ones(1, np.int32)}
    return listing._replace(instructions=instructions, constants=constants), steps[-1]
