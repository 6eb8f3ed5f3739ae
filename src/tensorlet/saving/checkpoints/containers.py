"""Lists and dicts that tell a restore about new items.

Containers are saved as they are. One is swapped for these only if a checkpoint has items that it lacks.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensorlet.saving.trackable import Trackable


class _Watched(Trackable):
    """Every change is made to the container that this one replaced, since others may still hold that."""

    _original: Any = None

    def _catch_up(self) -> None:
        raise NotImplementedError

    def _trackable_children(self) -> dict[str, Any]:
        self._catch_up()
        items: Any = self
        if isinstance(self, dict):
            return {key: items[key] for key in sorted(key for key in items if isinstance(key, str))}
        return {str(index): item for index, item in enumerate(items)}

    def _replace_child(self, name: str, value: Any) -> None:
        replace_child(self._original, name, value)
        self._catch_up()

    def __reduce__(self) -> Any:
        plain: Any = dict if isinstance(self, dict) else list
        return plain, (plain(self),)


def _forwarding(methods: str) -> Callable[[Any], Any]:
    def forward(name: str) -> Any:
        def change(self: Any, *args: Any, **kwargs: Any) -> Any:
            result = getattr(self._original, name)(*args, **kwargs)
            for key, child in self._trackable_children().items():
                if (kept := self._arrived(key, child)) is not child:
                    self._replace_child(key, kept)
                    result = kept if result is child else result
            return self if result is self._original else result

        return change

    def decorate(cls: Any) -> Any:
        for name in methods.split():
            setattr(cls, name, forward(name))
        return cls

    return decorate


@_forwarding("append extend insert pop remove clear sort reverse __setitem__ __delitem__ __iadd__ __imul__")
class WatchedList(_Watched, list[Any]):
    def __init__(self, items: Any = ()) -> None:
        self._original = items if type(items) is list else list(items)
        self._catch_up()

    def _catch_up(self) -> None:
        list.__init__(self, self._original)


@_forwarding("update setdefault pop popitem clear __setitem__ __delitem__ __ior__")
class WatchedDict(_Watched, dict[Any, Any]):
    def __init__(self, items: Any = ()) -> None:
        self._original = items if isinstance(items, dict) else dict(items)
        self._catch_up()

    def _catch_up(self) -> None:
        dict.clear(self)
        dict.update(self, self._original)


def watched(value: Any) -> Trackable | None:
    """An object that notices new children of `value`: itself, a stand-in, or None if there can be none."""
    if isinstance(value, Trackable):
        return value
    if type(value) is list:
        return WatchedList(value)
    return WatchedDict(value) if type(value).__name__ in ("dict", "OrderedDict") else None


def replace_child(parent: Any, name: str, value: Any) -> None:
    """A tuple stays as it is."""
    if isinstance(parent, Trackable):
        parent._replace_child(name, value)
    elif isinstance(parent, list | dict):
        parent[int(name) if isinstance(parent, list) else name] = value  # type: ignore[index]
