"""Finds an op by name, importing the module that defines it on first use."""

from __future__ import annotations

import os
import sys
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from tensorlet.core import errors, plugins

if TYPE_CHECKING:
    from tensorlet.core.definition import OpDef

INDEX_PATH = os.path.join(os.path.dirname(__file__), "op_index.txt")
defined: dict[str, OpDef] = {}


@cache
def index() -> dict[str, str]:
    """The module of each built-in op. `tools/index_ops.py` writes the file."""
    with open(INDEX_PATH, encoding="utf-8") as lines:
        return {name: module for module, *names in map(str.split, lines) for name in names}


def add(op: OpDef) -> str:
    """Registers an op, and returns the name of the module whose import defined it."""
    if op.name in defined:
        raise errors.AlreadyExistsError(f"The op {op.name} is already defined, in {defined[op.name].module}.")
    defined[op.name] = op
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return frame.f_globals.get("__name__", "")


def find(name: str) -> OpDef | None:
    if name not in defined:
        if name in index():
            import_module(index()[name])
        else:
            plugins.discover()
    return defined.get(name)


def lookup(name: str) -> OpDef:
    op = find(name)
    if op is None:
        raise errors.NotFoundError(f"Op type not registered '{name}': tensorlet does not implement it.")
    return op


def is_custom(name: str) -> bool:
    return name not in index()


def names() -> list[str]:
    return sorted({*index(), *defined})


class _Ops:
    def __getattr__(self, name: str) -> Any:
        op = find(name)
        if op is None:
            raise AttributeError(f"tensorlet has no op named {name}")
        setattr(self, name, op)
        return op


#: Every op by name: `raw.MatMul(a, b, transpose_a=True)`.
raw = _Ops()
