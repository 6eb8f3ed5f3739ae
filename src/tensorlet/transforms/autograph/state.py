"""The Python variables, attributes and items that a block assigns, as values that can be saved and put back."""

from __future__ import annotations

import warnings
from collections import deque
from collections.abc import Callable, MutableMapping, MutableSequence, Sequence
from contextlib import suppress
from copy import copy
from typing import Any

import numpy as np

from tensorlet.core import nest
from tensorlet.core.specs import CompositeTensor
from tensorlet.core.tensor import Tensor
from tensorlet.runtime.variables import Variable
from tensorlet.transforms.autograph.jumps import RESULT

#: The value of something that has none.
UNDEFINED: Any = object()
_CONVERTIBLE = (
    Tensor,
    CompositeTensor,
    Variable,
    bool,
    int,
    float,
    complex,
    str,
    bytes,
    np.ndarray,
    np.generic,
)


def is_convertible(leaf: Any) -> bool:
    """Whether a graph can carry this value."""
    return isinstance(leaf, _CONVERTIBLE) or hasattr(leaf, "__tf_tensor__")


class Slot:
    """An item of a mapping or a list, and the base of the other places that hold a value."""

    #: Whether the code after the statement, the next iteration, or only a nested function may read it.
    live_after = live_inside = True
    closed_over = False

    def __init__(self, name: str, owner: Any, key: Any) -> None:
        self.name, self.owner, self.key = name, owner, key

    @property
    def label(self) -> str:
        return "The return value" if self.name == RESULT else f"'{self.name}'"

    def get(self) -> Any:
        try:
            return self._read()
        except (LookupError, AttributeError, ValueError):
            return UNDEFINED

    def set(self, value: Any) -> None:
        if value is not UNDEFINED:
            if value is not self.get():
                self._write(value)
        elif self.get() is not UNDEFINED:
            self._delete()

    def _read(self) -> Any:
        return self.owner[self.key]

    def _write(self, value: Any) -> None:
        self.owner[self.key] = value

    def _delete(self) -> None:
        del self.owner[self.key]


class _Attribute(Slot):
    def _read(self) -> Any:
        return getattr(self.owner, self.key)

    def _write(self, value: Any) -> None:
        setattr(self.owner, self.key, value)

    def _delete(self) -> None:
        delattr(self.owner, self.key)


class _Whole(Slot):
    """All the items of a list or a dict."""

    def _read(self) -> Any:
        return copy(self.owner)

    def _write(self, value: Any) -> None:
        self.owner.clear()
        (self.owner.update if isinstance(value, MutableMapping) else self.owner.extend)(value)


_PLACES = {"attribute": _Attribute, "item": Slot, "whole": _Whole}


class SideEffectWarning(UserWarning):
    """Python code under a tensor's control changes something that the graph cannot."""


def _items(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else [*container]


class State:
    """All that a statement assigns. `block` is one of its nested functions, whose closure has the variables."""

    def __init__(self, block: Any, describe: Callable[[], tuple[Any, ...]]) -> None:
        names, live_after, live_inside, closed_over, places = describe()
        cells = dict(zip(block.__code__.co_freevars, block.__closure__ or ()))
        self.slots: list[Slot] = []
        for name in names:
            slot = (
                _Attribute(name, cells[name], "cell_contents")
                if name in cells
                else Slot(name, block.__globals__, name)
            )
            slot.live_after, slot.live_inside, slot.closed_over = (
                name in chosen for chosen in (live_after, live_inside, closed_over)
            )
            self.slots.append(slot)
        #: Python containers whose changes no graph can follow, with their labels and their items at first.
        self._watched: list[tuple[str, Any, list[Any]]] = []
        self._code = block.__code__
        for name, kind, locate in places:
            # An owner that does not exist yet is made inside the block.
            with suppress(NameError, AttributeError, LookupError):
                owner, key = locate()
                if kind == "watched":
                    if isinstance(owner, list | dict | set | deque):
                        self._watched.append((name, owner, _items(owner)))
                elif kind == "attribute" or isinstance(owner, MutableSequence | MutableMapping):
                    self.slots.append(_PLACES[kind](name, owner, key))
                elif isinstance(owner, np.ndarray):
                    raise ValueError(
                        f"'{name}' is part of a NumPy array, so it cannot be assigned where a tensor decides "
                        "whether that happens. Use tf.tensor_scatter_nd_update or a tf.TensorArray."
                    )

    def warn_of_side_effects(self, statement: str) -> None:
        """Call it once the blocks are traced and the slots are put back."""
        for name, container, before in self._watched:
            if list(map(id, _items(container))) != list(map(id, before)):
                warnings.warn_explicit(
                    f"The {type(container).__name__} '{name}' is changed in {statement} that a tensor steers. "
                    "That happens once, while tracing, whatever the tensor's value. Use a tf.TensorArray, or "
                    "assign a new value.",
                    SideEffectWarning,
                    self._code.co_filename,
                    self._code.co_firstlineno,
                )

    def get(self) -> list[Any]:
        return [slot.get() for slot in self.slots]

    def set(self, values: Sequence[Any]) -> None:
        for slot, value in zip(self.slots, values):
            slot.set(value)


def leaves_like(first: Any, second: Any, label: str, when: str) -> list[Any]:
    """The leaves of the second value, which must be nested as the first is."""
    try:
        nest.assert_same_structure(first, second, check_types=False)
    except ValueError as error:
        raise TypeError(f"{label} must have the same nested structure {when}. {error}") from None
    return nest.flatten(second)
