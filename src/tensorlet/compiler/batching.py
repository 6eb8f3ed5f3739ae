"""A pass that takes a large batch a few examples at a time, so that their activations stay in cache.

It finds the symbols in which each example's rows depend on that example alone, and puts them in a loop.
The loop's kernels are the same for every batch size.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorlet.compiler.rewrites import substitute
from tensorlet.compiler.steps import Machine
from tensorlet.compiler.symbols import (
    INT64,
    MAPS,
    Symbol,
    carried,
    constant,
    elementwise,
    in_order,
    loop,
    reshape,
    result,
    take,
    undefined,
    update,
)

_FREE = ("view", "reshape")
_HEAVY = ("product", "window", "winograd")
#: With fewer rows than this in an example, fetching large weights for each takes longer than using them.
_FEWEST_ROWS = 48
_SMALL_WEIGHTS = 1 << 16


def _is_compute_bound(rows: int, weights: Symbol) -> bool:
    return rows >= _FEWEST_ROWS or weights.size <= _SMALL_WEIGHTS


def _map_fits(s: Symbol, own: list[bool], batch: int) -> bool:
    leading = [x.shape[0] if x.ndim == s.ndim else 1 for x in s.inputs]
    return leading == [s.shape[0] if is_own else 1 for is_own in own]


def _view_fits(s: Symbol, own: list[bool], batch: int) -> bool:
    first, *rest = s.params[1]
    return first == (0, 1) and s.shape[0] == s.inputs[0].shape[0] and all(axis != 0 for axis, _ in rest)


def _product_fits(s: Symbol, own: list[bool], batch: int) -> bool:
    matrices, rows = s.params[:2]
    return matrices % batch == 0 if all(own) else own[0] and matrices == 1 and rows % batch == 0


def _rows_of_example(s: Symbol, batch: int) -> int:
    """How often one example uses each weight."""
    return s.size // s.shape[-1] // batch // (s.params**2 if s.op == "winograd" else 1)


#: Whether a symbol keeps the examples apart along its first axis, given which of its inputs do.
_FITS: dict[str, Callable[[Symbol, list[bool], int], bool]] = {
    **dict.fromkeys(MAPS, _map_fits),
    "reshape": lambda s, own, batch: True,
    "view": _view_fits,
    "pad": lambda s, own, batch: s.params[0] == (0, 0) and not own[1],
    "assemble": lambda s, own, batch: all(own) and all(x.shape[0] == s.shape[0] for x in s.inputs),
    "reduce": lambda s, own, batch: 0 not in s.params[1] and s.shape[0] == s.inputs[0].shape[0],
    "take": lambda s, own, batch: own == ([True, False] if s.params[0] else [False, True]),
    "product": _product_fits,
    **dict.fromkeys(("window", "winograd"), lambda s, own, batch: not any(own[1:])),
}


def per_example(
    order: Sequence[Symbol], batch: int, pays: Callable[[int, Symbol], bool]
) -> dict[Symbol, None]:
    """The symbols that keep the examples apart, as far as `pays` says that their weights may be read for each."""
    inside: dict[Symbol, None] = {}
    after: set[Symbol] = set()
    for symbol in order:
        own = [source in inside for source in symbol.inputs]
        is_late = any(source in after for source in symbol.inputs)
        if symbol.op == "input" and symbol.ndim > 1 and len(symbol) == batch:
            inside[symbol] = None
        elif any(own) or is_late:
            able = symbol.op in _FITS and symbol.ndim and len(symbol) % batch == 0 and not symbol.loops
            if able and symbol.op in ("product", "winograd") and not own[1]:
                able = pays(_rows_of_example(symbol, batch), symbol.inputs[1])
            if able and not is_late and _FITS[symbol.op](symbol, own, batch):
                inside[symbol] = None
            else:
                after.add(symbol)
    return inside


def scaled_params(symbol: Symbol, batch: int, chunk: int) -> Any:
    if symbol.op != "product":
        return symbol.params
    matrices, rows, depth, hint, interleaved = symbol.params
    matrices, rows = (matrices // batch * chunk, rows) if matrices > 1 else (1, rows // batch * chunk)
    return matrices, rows, depth, min(hint, rows), interleaved


def _scaled(symbol: Symbol, inputs: Sequence[Symbol], batch: int, chunk: int) -> Symbol:
    shape = (len(symbol) // batch * chunk, *symbol.shape[1:])
    copy = Symbol(symbol.op, inputs, scaled_params(symbol, batch, chunk), shape, symbol.dtype)
    copy.node = symbol.node
    return copy


def _needed_outside(order: Sequence[Symbol], inside: dict[Symbol, None]) -> list[Symbol]:
    """Views are left to be taken again of what the loop gathers."""
    found: dict[Symbol, None] = {}
    for source in (source for symbol in order if symbol not in inside for source in symbol.inputs):
        while source in inside and source.op in _FREE:
            source = source.inputs[0]
        if source in inside and source.op != "input":
            found[source] = None
    return list(found)


def _bytes(symbols: Sequence[Symbol]) -> list[int]:
    return [symbol.size * symbol.dtype.itemsize for symbol in symbols]


def loop_over_batch(roots: Sequence[Symbol], machine: Machine) -> list[Symbol]:
    order = in_order(roots)
    data = max((s for s in order if s.op == "input" and s.ndim > 1), key=lambda s: s.size, default=None)
    if data is None or (batch := len(data)) == 1:
        return list(roots)
    inside = per_example(order, batch, _is_compute_bound)
    heavy, results = _bytes([s for s in inside if s.op in _HEAVY]), _needed_outside(order, inside)
    room = machine.target.cache * machine.threads
    # What the loop gathers is copied once more, which must be little beside what it keeps in cache.
    if max(heavy, default=0) <= room or 4 * sum(_bytes(results)) > sum(heavy):
        return list(roots)
    turns = min(batch, -(-2 * max(_bytes([s for s in inside if s.op in (*_HEAVY, "assemble")])) // room))
    chunk = -(-batch // turns)

    number = 1 + max((s.params[0] for s in order if s.op == "loop"), default=0)
    start = carried(number, len(results), zero := constant(0, INT64))
    # The last turn steps back over the one before.
    examples = elementwise("minimum", start, batch - chunk) + constant(np.arange(chunk))
    new: dict[Symbol, Symbol] = {}
    for symbol in inside:
        if symbol.op == "input":
            new[symbol] = take(symbol, examples, 0)
        else:
            new[symbol] = _scaled(symbol, [new.get(source, source) for source in symbol.inputs], batch, chunk)
    wholes = [undefined(reshape(s, (batch, -1))) for s in results]
    carries = {
        at: (whole, update(carried(number, at, whole), examples, new[s]))
        for at, (whole, s) in enumerate(zip(wholes, results))
    }
    symbol = loop(
        number, constant(True), start + chunk < batch, carries | {len(results): (zero, start + chunk)}
    )
    return substitute(roots, {s: result(symbol, at, s) for at, s in enumerate(results)})
