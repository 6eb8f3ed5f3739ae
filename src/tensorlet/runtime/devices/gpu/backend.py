"""What the device needs from an array library, beyond the array API standard."""

from __future__ import annotations

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import Any

from tensorlet.core.arrays import Array, Namespace
from tensorlet.formats.dlpack import Memory


class Backend(ABC):
    """One card of one library. Its other methods are called inside `activated`, and run in one order."""

    #: The standard's functions and dtypes.
    library: Namespace
    #: The keywords that make the library's creation functions allocate on this card.
    placement: dict[str, Any]
    #: The card's number, as DLPack gives it.
    ordinal: int

    def details(self) -> dict[str, Any]:
        """What `tf.config` says of the card."""
        return {}

    @abstractmethod
    def activated(self) -> AbstractContextManager[Any]:
        """Directs this thread's work to the card. Inside, running out of memory is a MemoryError."""

    @abstractmethod
    def upload(self, array: Array) -> Array:
        """A copy of a NumPy array on the card."""

    @abstractmethod
    def download(self, array: Array) -> Array:
        """A NumPy copy of an array, once it has been computed."""

    @abstractmethod
    def copy(self, array: Array) -> Array:
        """A row-major copy on this card of a finished array on any card of the library."""

    @abstractmethod
    def synchronize(self) -> None:
        """Waits for all work on the card, other libraries' included."""

    @abstractmethod
    def erf(self, x: Array) -> Array: ...

    @abstractmethod
    def erfc(self, x: Array) -> Array: ...

    @abstractmethod
    def scatter(self, how: str, target: Array, rows: Array, updates: Array) -> Array:
        """A copy of `target` with `updates[i]` combined into row `rows[i]` by "add", "min" or "max"."""

    @abstractmethod
    def export(self, array: Array, stream: Any, max_version: Any) -> Any:
        """A DLPack capsule over an array. The consumer's stream waits until it has been computed."""

    @abstractmethod
    def view(self, memory: Memory) -> Array:
        """An array over memory on the card, which keeps its owner alive."""
