"""Weights: what follows from constants and variables alone, as plain data that NumPy evaluates."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorlet.compiler.symbols import Symbol, in_order
from tensorlet.core.arrays import QUIET, host


class Item(NamedTuple):
    op: str
    arguments: tuple[int, ...]
    params: Any
    shape: tuple[int, ...]
    dtype: Any


Recipe = tuple[Item, ...]


def recipe_for(symbol: Symbol) -> Recipe:
    order = in_order([symbol])
    numbers = {item: number for number, item in enumerate(order)}
    return tuple(Item(s.op, tuple(numbers[x] for x in s.inputs), s.params, s.shape, s.dtype) for s in order)


def _view(item: Item, x: Any) -> Any:
    starts, axes = item.params
    strides = [0 if axis is None else x.strides[axis] * step for axis, step in axes]
    return np.lib.stride_tricks.as_strided(
        x[(*(slice(start, None) for start in starts), ...)], item.shape, strides
    )


def _assemble(item: Item, *pieces: Any) -> Any:
    whole = np.empty(item.shape, item.dtype)
    for piece, (starts, steps) in zip(pieces, item.params):
        whole[tuple(slice(a, a + n * step, step) for a, n, step in zip(starts, piece.shape, steps))] = piece
    return whole


def _winograd_filter(item: Item, taps: Any) -> Any:
    from tensorlet.compiler.kernels.winograd import filter_transform

    return (filter_transform(item.params) @ taps.reshape(9, -1)).reshape(item.shape)


_SPECIAL: dict[str, Callable[..., Any]] = {
    "constant": lambda item: item.params,
    "astype": lambda item, x: x.astype(item.dtype),
    "reshape": lambda item, x: x.reshape(item.shape),
    "view": _view,
    "pad": lambda item, x, value: host.pad(x, item.params, value),
    "assemble": _assemble,
    "take": lambda item, x, indices: np.take(x, indices, item.params[0], mode="clip"),
    "reduce": lambda item, x: getattr(host, item.params[0])(x, item.params[1]),
    "winograd_filter": _winograd_filter,
}


def evaluate(recipe: Recipe, variables: Sequence[Any] = ()) -> Any:
    last_uses = {argument: number for number, item in enumerate(recipe) for argument in item.arguments}
    values: dict[int, Any] = {}
    context = QUIET.copy()
    for number, item in enumerate(recipe):
        arguments = [values[argument] for argument in item.arguments]
        if item.op == "variable":
            value = variables[item.params[0]].peek()
        elif item.op in _SPECIAL:
            value = context.run(_SPECIAL[item.op], item, *arguments)
        else:
            value = context.run(getattr(np, item.op), *arguments)
        values[number] = np.asarray(value, item.dtype)
        for argument in item.arguments:
            if last_uses[argument] == number:
                values.pop(argument, None)
    return values[len(recipe) - 1]


def known_value(symbol: Symbol) -> Any:
    """The value of a symbol that follows from constants alone, or None."""
    if symbol.op == "constant":
        return symbol.params
    if not symbol.fixed or any(item.op == "variable" for item in in_order([symbol])):
        return None
    return evaluate(recipe_for(symbol))
