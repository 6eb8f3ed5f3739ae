"""The order in which symbols are computed. It lets loops update their values in place."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from tensorlet.compiler.symbols import Symbol, in_order


def _buffer_of(symbol: Symbol) -> Symbol:
    return symbol.inputs[0] if symbol.op == "reshape" else symbol


def arrange(roots: Sequence[Symbol]) -> tuple[list[Symbol], list[Symbol]]:
    """Each symbol after its inputs, and the takes that must be done before their source is updated."""
    order = in_order(roots, lambda symbol: not symbol.fixed)
    targets = {_buffer_of(symbol.inputs[0]) for symbol in order if symbol.op == "update" and symbol.level}
    if not targets:
        return order, []
    takes: dict[Symbol, list[Symbol]] = defaultdict(list)
    # The loops in which a symbol has to wait for an update. One that does cannot be made to go first.
    waits: dict[Symbol, frozenset[int]] = {}
    for symbol in order:
        earlier = frozenset[int]().union(*(waits.get(source, ()) for source in symbol.inputs))
        waits[symbol] = earlier | {symbol.level} if symbol.op == "update" else earlier
        if symbol.op == "take" and (source := _buffer_of(symbol.inputs[0])) in targets:
            takes[source] += [symbol] * (symbol.level == source.level and not earlier & symbol.loops)

    def first(symbol: Symbol) -> Sequence[Symbol]:
        return takes.get(_buffer_of(symbol.inputs[0]), ()) if symbol.op == "update" else ()

    order = in_order(roots, lambda symbol: not symbol.fixed, first)
    return order, [take for found in takes.values() for take in found]
