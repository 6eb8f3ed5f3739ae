"""Passes over symbols. Each is a table from an op to the rule that may replace it."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tensorlet.compiler.symbols import (
    FLOAT32,
    Symbol,
    assemble,
    broadcast,
    in_order,
    inside,
    loop,
    make,
    reshape,
    update,
)

#: Takes a symbol and a test of whether another has no other user. Gives a replacement, or None.
Rule = Callable[[Symbol, Callable[[Symbol], bool]], Symbol | None]
_serial = itertools.count()


def _with_inputs(symbol: Symbol, inputs: Sequence[Symbol]) -> Symbol:
    copy = Symbol(symbol.op, inputs, symbol.params, symbol.shape, symbol.dtype)
    copy.node = symbol.node
    return copy


def _identity(symbol: Symbol) -> Any:
    params = symbol.params
    if symbol.op == "constant":
        params = params.tobytes() if symbol.size <= 64 else id(params)
    return symbol.op, params, symbol.shape, symbol.dtype, *map(id, symbol.inputs)


def rewrite(roots: Sequence[Symbol], rules: Mapping[str, Rule]) -> list[Symbol]:
    """Applies rules from the leaves up, and merges symbols that are the same."""
    order = in_order(roots)
    uses = Counter([source for symbol in order for source in symbol.inputs] + list(roots))
    new: dict[Symbol, Symbol] = {}
    seen: dict[Any, Symbol] = {}
    shared: set[Symbol] = set()
    for old in order:
        inputs = [new[source] for source in old.inputs]
        symbol = old if all(a is b for a, b in zip(inputs, old.inputs)) else _with_inputs(old, inputs)
        if symbol.op in rules and not symbol.fixed:
            replacement = rules[symbol.op](symbol, lambda source: source not in shared)
            if replacement is not None:
                for made in in_order([replacement], lambda item: item.node is None):
                    made.node = made.node or old.node
                symbol = replacement
        new[old] = seen.setdefault(_identity(symbol), symbol)
        if uses[old] > 1 or new[old] is not symbol:
            shared.add(new[old])
    return [new[root] for root in roots]


def substitute(roots: Sequence[Symbol], replacements: Mapping[Symbol, Symbol]) -> list[Symbol]:
    new = dict(replacements)
    for old in in_order(roots, lambda symbol: symbol not in replacements):
        if old not in new and any(source in new for source in old.inputs):
            new[old] = _with_inputs(old, [new.get(source, source) for source in old.inputs])
    return [new.get(root, root) for root in roots]


def drop_unused_carries(roots: Sequence[Symbol]) -> list[Symbol]:
    """Loops come with counters, and with lists for their gradients, that nothing reads."""
    carries: dict[tuple[int, int], Sequence[Symbol]] = {}
    used: set[tuple[int, int]] = set()
    seen: set[Symbol] = set()
    waiting = list(roots)
    while waiting:
        if (symbol := waiting.pop()) in seen:
            continue
        seen.add(symbol)
        whole = symbol.inputs[0] if symbol.op == "result" else symbol
        if whole.op == "loop" and (whole is symbol or whole not in seen):
            seen.add(whole)
            number, enter, again, own, checks = inside(whole)
            carries.update({(number, position): pair for position, pair in own.items()})
            waiting += [enter, again, *checks]
        if symbol.op in ("carried", "result"):
            used.add(key := symbol.params if symbol.op == "carried" else (whole.params[0], symbol.params))
            waiting += carries[key]
        elif symbol.op != "loop":
            waiting += symbol.inputs

    def trimmed(symbol: Symbol, _: Any) -> Symbol:
        number, enter, again, own, checks = inside(symbol)
        return loop(number, enter, again, {at: own[at] for at in own if (number, at) in used}, checks)

    return list(roots) if len(used) == len(carries) else rewrite(roots, {"loop": trimmed})


def _add_in_place(symbol: Symbol, _: Any) -> Symbol | None:
    for total, term in (symbol.inputs, symbol.inputs[::-1]):
        term = term.inputs[0] if term.op == "reshape" else term
        if term.op == "update" and total.size == term.size == symbol.size:
            (blank, indices, values), (combine, axis) = term.inputs, term.params
            zero = blank.inputs[0] if blank.op in ("view", "reshape") else blank
            is_zero = zero.op == "constant" and zero.size == 1 and not zero.params.any()
            if is_zero and (combine == "add" or (combine is None and indices.size == 1)):
                return reshape(update(reshape(total, term.shape), indices, values, "add", axis), symbol.shape)
    return None


#: The gradient of a slice is zeros with a few rows set. Adding that touches only those rows.
ADD_ROWS: dict[str, Rule] = {"add": _add_in_place}


def _per_channel(symbol: Symbol) -> tuple[Symbol, Symbol] | None:
    """The operands of a binary op, as the data and then a fixed vector along its last axis."""
    for data, vector in (symbol.inputs, symbol.inputs[::-1]):
        along_last = vector.size == 1 or vector.shape[-1] == vector.size
        if vector.fixed and along_last and data.shape == symbol.shape and data.dtype == FLOAT32:
            return data, reshape(vector, -1)
    return None


def _is_weighted(symbol: Symbol) -> bool:
    """Whether it is linear in fixed weights whose last axis is its own."""
    if symbol.op not in ("product", "window", "winograd") or len(symbol.inputs) < 2:
        return False
    return symbol.inputs[1].fixed and symbol.inputs[1].shape[-1] == symbol.shape[-1]


def _biased(symbol: Symbol, alone: Callable[[Symbol], bool]) -> tuple[Symbol, Symbol] | None:
    parts = _per_channel(symbol) if symbol.op == "add" and alone(symbol) else None
    return parts if parts and _is_weighted(parts[0]) else None


def _fold_scale(symbol: Symbol, alone: Callable[[Symbol], bool]) -> Symbol | None:
    if (parts := _per_channel(symbol)) is None:
        return None
    data, scale = parts
    core, bias = _biased(data, alone) or (data, None)
    if not _is_weighted(core) or not alone(core):
        return None
    scaled = _with_inputs(core, (core.inputs[0], core.inputs[1] * scale))
    return scaled if bias is None else scaled + bias * scale


def _fold_offset(symbol: Symbol, alone: Callable[[Symbol], bool]) -> Symbol | None:
    parts = _per_channel(symbol)
    inner = parts and _biased(parts[0], alone)
    return inner[0] + (inner[1] + parts[1]) if parts and inner else None


#: Batch norm after a convolution becomes other weights and one bias.
FOLD_BATCH_NORM: dict[str, Rule] = {"multiply": _fold_scale, "add": _fold_offset}


def copied(symbol: Symbol) -> Symbol:
    """Marks a value that must end up in a given place."""
    return Symbol("copy", (symbol,), next(_serial), symbol.shape, symbol.dtype)


def _lower_assemble(symbol: Symbol, _: Any = None) -> Symbol:
    return _with_inputs(symbol, [copied(piece) for piece in symbol.inputs])


def _lower_pad(symbol: Symbol, _: Any) -> Symbol:
    x, value = symbol.inputs
    corner, ones = [before for before, _ in symbol.params], [1] * x.ndim
    pieces = [(x, corner, ones)]
    for axis, (before, after) in enumerate(symbol.params):
        for start, size in ((0, before), (before + x.shape[axis], after)):
            slab = broadcast(value, (*x.shape[:axis], size, *symbol.shape[axis + 1 :]))
            pieces.append((slab, [*corner[:axis], start, *[0] * (x.ndim - axis - 1)], ones))
    return _lower_assemble(assemble(symbol.shape, pieces))


def _lower_winograd(symbol: Symbol, _: Any) -> Symbol:
    (x, w), size = symbol.inputs, symbol.params
    points, (channels, filters) = (size + 2) ** 2, w.shape[-2:]
    each = (x.shape[1] - 2) // size * ((x.shape[2] - 2) // size)
    tiles = len(x) * each
    values = make("to_points", (x,), size, (points, tiles, channels), FLOAT32)
    weights = make("winograd_filter", (w,), size, (points, channels, filters), FLOAT32)
    products = make(
        "product", (values, weights), (points, tiles, channels, each, True), (points, tiles, filters), FLOAT32
    )
    return make("from_points", (products,), size, symbol.shape, FLOAT32)


#: Leaves only what the scheduler knows.
LOWER: dict[str, Rule] = {"assemble": _lower_assemble, "pad": _lower_pad, "winograd": _lower_winograd}
