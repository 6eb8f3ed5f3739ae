"""Lets machine code stand in for a function of a host kernel, once that pays.

The function stays the definition. Its stand-in, in `compiler/routines/`, takes only plainly valid input and
declines the rest, so every error and every odd case comes from the function itself.
"""

from __future__ import annotations

from collections.abc import Callable
from time import perf_counter
from typing import Any, TypeVar

from tensorlet.core import hooks

_Function = TypeVar("_Function", bound=Callable[..., Any])
#: Roughly the seconds that it takes to load LLVM and compile a routine.
_COMPILING = 0.05


class Declined(Exception):
    """A stand-in leaves this input to the function."""


def shortcut(
    name: str, each: float, least: int = 0, is_exact: bool = True
) -> Callable[[_Function], _Function]:
    """`name` is the stand-in's module and function, which is used from `least` elements of the first argument.

    The function takes about `each` seconds for an element, so that one large call need not be waited for. If
    the two may round differently, only this estimate counts: a program's results never depend on a clock.
    """

    def decorate(function: Any) -> Any:
        spent, native, settings = 0.0, None, hooks.settings

        def run(first: Any, *others: Any) -> Any:
            nonlocal spent, native
            if not settings.jit or (first.size < least and not settings.always_compile):
                return function(first, *others)
            expected = first.size * each
            if spent + expected < _COMPILING and not settings.always_compile:
                began = perf_counter()
                result = function(first, *others)
                spent += perf_counter() - began if is_exact else expected
                return result
            if native is None:
                native = hooks.native_stand_in(name)
            if not settings.always_compile:
                spent = _COMPILING
            try:
                return native(first, *others)
            except Declined:
                pass
            return function(first, *others)

        return run

    return decorate
