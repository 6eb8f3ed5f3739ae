"""How many turns a loop makes, where counters with constant steps settle that."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from tensorlet.compiler.recipes import known_value
from tensorlet.compiler.rewrites import substitute
from tensorlet.compiler.symbols import MAPS, Symbol, in_order, inside
from tensorlet.core.arrays import QUIET

_PASSING = ("reshape", "gate")
#: Counters are followed for this many turns, and then for as many again as it takes.
_HORIZONS = (1 << 10, 1 << 15, 1 << 20)


def bare(symbol: Symbol) -> Symbol:
    while symbol.op in _PASSING:
        symbol = symbol.inputs[0]
    return symbol


def linear_form(symbol: Symbol) -> dict[Symbol | None, int]:
    """An integer scalar as a sum of multiples of others, up to overflow. The constant term is under None."""
    forms: dict[Symbol, dict[Symbol | None, int]] = {}
    linear = ("add", "subtract", "multiply", "astype", *_PASSING)

    def enters(item: Symbol) -> bool:
        return item.op in linear and not item.fixed and all(x.dtype.kind == "i" for x in item.inputs)

    for item in in_order([symbol], enters):
        form: dict[Symbol | None, int] = {item: 1}
        if (value := known_value(item)) is not None:
            form = {None: value.item()}
        elif enters(item):
            first, *others = (forms[source] for source in item.inputs)
            if not others:
                form = first
            elif item.op != "multiply":
                sign = 1 if item.op == "add" else -1
                form = {key: first.get(key, 0) + sign * others[0].get(key, 0) for key in first | others[0]}
            elif factors := [(a, b) for a, b in ((first, *others), (*others, first)) if set(a) <= {None}]:
                form = {key: factors[0][0].get(None, 0) * times for key, times in factors[0][1].items()}
        forms[item] = {key: times for key, times in form.items() if times}
    return forms[symbol]


class Counter(NamedTuple):
    start: int
    step: int
    dtype: np.dtype[Any]

    def values(self, turns: Any) -> Any:
        """Its values after these numbers of turns. Integers wrap."""
        return (np.asarray(turns, np.int64) * np.int64(self.step) + self.start).astype(self.dtype)


def counter_of(leaf: Symbol, initial: Symbol, following: Symbol) -> Counter | None:
    if leaf.shape or leaf.dtype.kind != "i" or (start := known_value(initial)) is None:
        return None
    if following.op not in ("add", "subtract") or not any(bare(x) is leaf for x in following.inputs):
        return None
    form = linear_form(following)
    step = form.pop(None, 0)
    is_plain = len(form) == 1 and form.get(leaf) == 1 and abs(step) < 1 << 31
    return Counter(start.item(), step, leaf.dtype) if is_plain else None


def raised_to(leaf: Symbol, following: Symbol) -> Symbol | None:
    """If a carried value is a running maximum, what it is the maximum of."""
    others = [x for x in following.inputs if bare(x) is not leaf]
    return others[0] if following.op == "maximum" and len(others) == 1 else None


def _conjuncts(condition: Symbol) -> Iterator[Symbol]:
    """Scalar bools that are all true exactly when the condition is."""
    waiting = [condition]
    while waiting:
        item = bare(waiting.pop())
        last = item.inputs[-1] if item.inputs else item
        if item.op in ("logical_and", "bitwise_and"):
            waiting += item.inputs
        elif item.op == "where" and last.op == "constant" and not last.params:
            waiting += item.inputs[:2]
        elif item.op == "less" and bare(last).op == "minimum" and last.dtype.kind == "i":
            waiting += [item.inputs[0] < bound for bound in bare(last).inputs]
        else:
            yield item


class Turns(NamedTuple):
    counters: Mapping[Symbol, Counter]
    #: The loop makes at most this many turns.
    most: int
    #: Whether it makes just that many, once it has begun.
    is_exact: bool

    def values(self, symbol: Symbol) -> Any:
        """What a scalar is in each turn, or None if the counters do not settle that."""
        values: dict[Symbol, Any] = {}
        context = QUIET.copy()
        for item in in_order([symbol], lambda item: not item.fixed and item.op in (*MAPS, *_PASSING)):
            arguments = [values.get(source) for source in item.inputs]
            if item.size != 1:
                return None
            if item in self.counters:
                value = self.counters[item].values(np.arange(self.most))
            elif item.fixed:
                value = known_value(item)
            elif item.op in ("astype", *_PASSING):
                value = arguments[0]
            else:
                # Compiled floats may round otherwise.
                is_known = item.op in MAPS and hasattr(np, item.op)
                value = context.run(getattr(np, item.op), *arguments) if is_known else None
            if value is None or item.dtype.kind == "f":
                return None
            values[item] = np.asarray(value).astype(item.dtype).reshape(-1)
        return np.broadcast_to(values[symbol], self.most)

    def passed(self, condition: Symbol) -> int | None:
        """For how many turns a condition holds, if the counters settle that."""
        values = self.values(condition)
        return None if values is None else self.most if values.all() else int(values.argmin())

    def greatest(self, leaf: Symbol, initial: Symbol, following: Symbol) -> int | None:
        """The most that a carried length can be: a counter, or a running maximum of what counters settle."""
        if (start := known_value(initial)) is None:
            return None
        floor = raised_to(leaf, following)
        values = self.values(following if floor is None else floor)
        return None if values is None else max(start.item(), int(values.max()))

    def at_most(self, leaf: Symbol, carries: Mapping[Symbol, tuple[Symbol, Symbol]]) -> int | None:
        """A bound on a carried integer that grows only in some turns, given each leaf's first and next value."""
        initial, following = carries[leaf]
        if (start := known_value(initial)) is None:
            return None
        others = {other: pair for other, pair in carries.items() if other is not leaf}
        reach, growth = start.item(), 0
        waiting, seen = [(following, 0)], dict[tuple[int, int], Symbol]()
        while waiting:
            item, added = waiting.pop()
            if (id(item := bare(item)), added) in seen:
                continue
            seen[id(item), added] = item
            if item is leaf:
                growth = max(growth, added)
            elif (values := self.values(item)) is not None:
                reach = max(reach, int(values.max()) + added)
            elif item in others and (bound := self.at_most(item, others)) is not None:
                reach = max(reach, bound + added)
            elif sources := _alternatives(item):
                waiting += [(source, added + more) for source, more in sources]
            else:
                return None
        return reach + growth * self.most


def _alternatives(symbol: Symbol) -> list[tuple[Symbol, int]]:
    """Pairs of another symbol and a number, one of which adds up to this or more. There may be none to be told."""
    if symbol.op in ("where", "maximum"):
        return [(source, 0) for source in symbol.inputs[-2:]]
    if symbol.op == "minimum":
        return [(symbol.inputs[0], 0)]
    if symbol.op == "add":
        pairs = (symbol.inputs, symbol.inputs[::-1])
        return [(source, step.params.item()) for source, step in pairs if step.op == "constant"]
    if symbol.op == "result":
        number, _, again, carries, _ = inside(symbol.inputs[0])
        if again.op == "constant" and not again.params:
            initial, following = carries[symbol.params]
            leaves = (x for x in in_order([following], lambda x: number in x.loops) if x.op == "carried")
            starts = {x: carries[x.params[1]][0] for x in leaves if x.params[0] == number}
            return [(x, 0) for x in (initial, *substitute([following], starts)) if x.op != "undefined"]
    return []


def bounding_inputs(counters: Mapping[Symbol, Counter], again: Symbol) -> list[Symbol]:
    """The integer inputs that the loop's condition holds its counters against."""
    found = []
    for term in _conjuncts(again):
        leaves = [item for item in in_order([term]) if not item.inputs and item.op != "constant"]
        others = [leaf for leaf in leaves if leaf not in counters]
        if len(others) < len(leaves) and all(x.op == "input" and x.dtype.kind == "i" for x in others):
            found += others
    return found


def count_turns(counters: Mapping[Symbol, Counter], again: Symbol) -> Turns | None:
    """`again` says at the end of a turn whether there is another."""
    terms = list(_conjuncts(again))
    for horizon in _HORIZONS:
        found = [Turns(counters, horizon, False).values(term) for term in terms]
        settled = [values for values in found if values is not None]
        if not settled:
            break
        if not (goes_on := np.logical_and.reduce(settled)).all():
            return Turns(counters, int(goes_on.argmin()) + 1, len(settled) == len(terms))
    return None
