"""Matches the columns of a record to inputs by name, or makes a `tf.Example` of them."""

from __future__ import annotations

import contextlib
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from tensorlet.cli.ports import Port
from tensorlet.cli.reading.context import Reading, Row
from tensorlet.cli.reading.values import Converter, parse_json
from tensorlet.cli.terminal import listed
from tensorlet.core import dtypes
from tensorlet.formats import protos

_NUMBERED = re.compile(r"(.*?[^0-9])([0-9]{1,9})")
_INDEXED = re.compile(r"(.*)\[[0-9]+(?:, ?[0-9]+)+\]\s*")
_FEATURE_LISTS = {dtypes.float32: "float_list", dtypes.int64: "int64_list", dtypes.string: "bytes_list"}


def loosely(name: str) -> str:
    """A name without its letter case, spaces and punctuation."""
    folded = unicodedata.normalize("NFKC", name.removesuffix(":0")).casefold()
    return "".join(filter(str.isalnum, folded)) or name


class Header:
    """Finds columns by name."""

    def __init__(self, names: Sequence[str], reading: Reading) -> None:
        self.names, self._chosen = names, reading.columns
        self._loose: dict[str, list[int]] = defaultdict(list)
        self._parts: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for position, name in enumerate(names):
            self._loose[loosely(name)].append(position)
            if indexed := _INDEXED.fullmatch(name):
                parts = self._parts[loosely(indexed[1])]
                parts.append((len(parts), position))
            elif numbered := _NUMBERED.fullmatch(loosely(name)):
                self._parts[numbered[1]].append((int(numbered[2]), position))

    def candidates(self, name: str) -> list[int]:
        found = self._loose.get(loosely(name), [])
        return [position for position in found if self.names[position].strip() == name] or found

    def find(self, name: str) -> int:
        found = self.candidates(name)
        if not found:
            raise ValueError(f"there is no column {name!r}. The columns: {listed(self.names)}.")
        if len(found) > 1:
            raise ValueError(f"columns {found[0] + 1} and {found[1] + 1} could both be {name!r}.")
        return found[0]

    def _numbered(self, name: str) -> list[int]:
        """The columns `x[0]`, `x[1]` ... or `x1`, `x2` ..., if no number is left out."""
        parts = sorted(self._parts.get(loosely(name), []))
        numbers = [number for number, _ in parts]
        is_whole = len(parts) > 1 and numbers in (list(range(len(parts))), list(range(1, len(parts) + 1)))
        return [position for _, position in parts] if is_whole or numbers == [0] else []

    def mentions(self, name: str) -> bool:
        return any(map(self.candidates, self._chosen.get(name, [name]))) or bool(self._numbered(name))

    def positions(self, name: str) -> list[int]:
        if name in self._chosen:
            return [self.find(column) for column in self._chosen[name]]
        return [self.find(name)] if self.candidates(name) else self._numbered(name)


def wanted_names(ports: Mapping[str, Port]) -> list[str]:
    return [name for port in ports.values() for name in port.features or [port.name]]


def _takes_lists(port: Port, is_feature: bool) -> bool:
    shape = port.shape if is_feature or port.shape is None else port.shape[1:]
    return port.is_sparse or (is_feature if shape is None else any(size != 1 for size in shape))


def make_example(port: Port, values: Mapping[str, Any]) -> bytes:
    example = protos.Example()
    for name, value in values.items():
        items = value.reshape(-1).tolist() if isinstance(value, np.ndarray) else [value]
        shape = port.features[name].shape
        if shape is not None and None not in shape and len(items) != math.prod(shape):  # type: ignore[arg-type]
            raise ValueError(f"the feature {name!r} needs {math.prod(shape)} values, not {len(items)}.")  # type: ignore[arg-type]
        getattr(example.features.feature[name], _FEATURE_LISTS[port.features[name].dtype]).value.extend(items)
    return example.SerializeToString(deterministic=True)


class Binding:
    """Turns records that share a header into rows."""

    def __init__(
        self,
        names: Sequence[str],
        ports: Mapping[str, Port],
        reading: Reading,
        *,
        marks_of: Callable[[int], Collection[str]] | None = None,
        given: Mapping[str, list[int]] | None = None,
    ) -> None:
        """`marks_of` gives the decimal marks of a text table's column. `given` sets the inputs' columns."""
        self._names, self._ports, self._is_table = names, ports, marks_of is not None
        header = Header(names, reading)
        self._kept = {name: header.find(name) for name in reading.keep}
        self._fields: dict[str, list[tuple[Port, list[tuple[int, Converter]]]]] = {}
        self.unmatched: list[str] = []
        owners: dict[int, str] = {}
        for port in ports.values():
            self._fields[port.name] = []
            for target in port.features.values() if port.features else [port]:
                positions = given[target.name] if given else header.positions(target.name)
                if not positions and not (target.is_optional or (target.is_sparse and not self._is_table)):
                    raise ValueError(
                        f"no column is named {target.name!r}. The columns: {listed(names)}. "
                        f"Choose one with --column {target.name}=COLUMN."
                    )
                if not positions:
                    self.unmatched.append(target.name)
                for position in positions if target.name not in reading.columns else ():
                    if owners.setdefault(position, target.name) != target.name:
                        raise ValueError(
                            f"the column {names[position]!r} could be {owners[position]!r} or {target.name!r}."
                        )
                marks = marks_of or (lambda _: reading.decimal or ".")
                columns = [(at, Converter(target.dtype, reading.may_round, marks(at))) for at in positions]
                self._fields[port.name].append((target, columns))
        self.used = {at for fields in self._fields.values() for _, columns in fields for at, _ in columns}
        if names and not self.used:
            raise ValueError(f"none of {listed(names)} is among the names {listed(wanted_names(ports))}.")
        self.used.update(self._kept.values())

    def note_gaps(self, path: str, reading: Reading) -> None:
        """A misspelt column must not pass for a missing one."""
        spare = [name for at, name in enumerate(self._names) if at not in self.used and name.strip()]
        if self.unmatched and (spare or self._is_table):
            unused = f" Not used: {listed(spare)}." if spare else ""
            reading.note(f"{path} has nothing for {listed(self.unmatched)} (optional).{unused}")

    def _text_cell(self, text: str, target: Port, is_feature: bool) -> Any:
        if not text and (target.is_sparse or (is_feature and target.is_optional)):
            return None
        if text.startswith("[") and _takes_lists(target, is_feature):
            with contextlib.suppress(ValueError):
                items = parse_json(text)
                if all(type(item) in (str, list) for item in items):
                    return items
        return text

    def row(self, place: str, cells: Sequence[Any]) -> Row:
        values: dict[str, Any] = {}
        for name, fields in self._fields.items():
            port, found = self._ports[name], {}
            for target, columns in fields:
                parts = []
                for position, convert in columns:
                    cell = cells[position]
                    if self._is_table and target.dtype is dtypes.string:
                        cell = self._text_cell(cell, target, target is not port)
                    try:
                        parts.append(part := convert(cell))
                        may_lack = target.is_sparse or (target.is_optional and target is not port)
                        if part is None and (len(columns) > 1 or not may_lack):
                            raise ValueError("the value is missing.")
                        if len(columns) > 1 and isinstance(part, np.ndarray):
                            raise ValueError("one value is needed, not a list.")
                    except ValueError as error:
                        raise ValueError(
                            f"{place}, column {self._names[position].strip()!r}: {error}"
                        ) from None
                if parts and parts[0] is not None:
                    found[target.name] = parts[0] if len(parts) == 1 else np.array(parts, target.dtype.numpy)
                elif target.is_sparse and target is port:
                    found[name] = np.empty(0, target.dtype.numpy)
            try:
                values.update({name: make_example(port, found)} if port.features else found)
            except ValueError as error:
                raise ValueError(f"{place}: {error}") from None
        return Row(place, values, {name: cells[position] for name, position in self._kept.items()})
