"""A compiled region as plain data, with no closures or addresses, so that it can be kept on disk."""

from __future__ import annotations

from typing import Any, NamedTuple

#: What a record's action is when it is no kernel. The last three read a bool; the jumps then have a target.
END, CHECK, JUMP_IF, JUMP_UNLESS, KERNEL = range(5)
#: The words at the start of each record. Its arguments follow.
LENGTH, ACTION, UNITS, TASKS, CYCLES, HEADER = range(6)
#: The bases of addresses: nothing, for absolute ones; the arena; a flag; then the arguments of the call.
ABSOLUTE, ARENA, DOUBTFUL, FIRST_ARGUMENT = range(4)


class StepInfo(NamedTuple):
    label: str
    flops: int
    nodes: tuple[str, ...]


class Program(NamedTuple):
    #: Records, one after another.
    words: list[int]
    #: Positions in `words` that take the address of a kernel, or have that of a weight added.
    kernel_uses: list[tuple[int, str]]
    weight_uses: list[tuple[int, int]]
    #: Recipes for the weights.
    weights: list[Any]
    arena_size: int
    #: What each call passes: ("input", position), ("variable", number, shape) or ("result", shape, dtype).
    arguments: list[tuple[Any, ...]]
    #: Each is ("argument", number), ("input", position), ("variable" or "handle", number) or ("constant", array).
    outputs: list[tuple[str, Any]]
    #: For a variable's number, its new value, in the form of an output.
    writes: dict[int, tuple[str, Any]]
    #: The shape of each variable's value when the program was made.
    variable_shapes: list[Any]
    threads: int
    #: By the position of the record.
    steps: dict[int, StepInfo]
