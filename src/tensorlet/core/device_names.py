"""Device names, such as `/job:worker/replica:0/task:1/device:CPU:0`. Any part may be left out."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

_FIELDS = ("job", "replica", "task", "device_type", "device_index")
#: The types that may be written without `device:` before them.
_BARE_TYPES = ("CPU", "GPU", "TPU", "CUSTOM", "EPU")


def _as_index(value: Any) -> int | None:
    return None if value is None else int(value)


class DeviceSpec:
    """A device name in parts. It never changes, and a part that is None matches anything."""

    __slots__ = ("_parts", "_text")

    def __init__(
        self,
        job: str | None = None,
        replica: int | None = None,
        task: int | None = None,
        device_type: str | None = None,
        device_index: int | None = None,
    ) -> None:
        job = None if job is None else str(job)
        kind = device_type.upper() if device_type in ("cpu", "gpu") else device_type
        replica, task, index = _as_index(replica), _as_index(task), _as_index(device_index)
        self._parts: tuple[Any, ...] = (job, replica, task, kind, index)
        text = "".join(f"/{name}:{part}" for name, part in zip(_FIELDS[:3], self._parts) if part is not None)
        self._text = text if kind is None else f"{text}/device:{kind}:{'*' if index is None else index}"

    job = property(lambda self: self._parts[0])
    replica = property(lambda self: self._parts[1])
    task = property(lambda self: self._parts[2])
    device_type = property(lambda self: self._parts[3])
    device_index = property(lambda self: self._parts[4])

    @classmethod
    def from_string(cls, spec: str) -> DeviceSpec:
        """Parses a name. Raises ValueError if it is malformed."""
        return _parse(spec or "")

    def parse_from_string(self, spec: str) -> DeviceSpec:
        """The same as `from_string`."""
        return self.from_string(spec)

    def to_string(self) -> str:
        """The canonical form of the name."""
        return self._text

    def make_merged_spec(self, dev: DeviceSpec) -> DeviceSpec:
        """This spec, with each part that `dev` gives in place of its own."""
        return _merge(self, dev)

    def replace(self, **kwargs: Any) -> DeviceSpec:
        """A copy with some parts changed."""
        return DeviceSpec(**{**dict(zip(_FIELDS, self._parts)), **kwargs})

    @property
    def is_complete(self) -> bool:
        return None not in self._parts

    @property
    def task_name(self) -> str:
        """The name without the device: `/job:worker/replica:0/task:1`."""
        return self._text.partition("/device:")[0]

    @property
    def order(self) -> tuple[Any, ...]:
        """Sorts complete names, with their numbers as numbers."""
        return self._parts

    def matches(self, other: DeviceSpec) -> bool:
        """Whether `other` has every part that this spec gives."""
        return all(mine is None or mine == theirs for mine, theirs in zip(self._parts, other._parts))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DeviceSpec) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)

    def __repr__(self) -> str:
        return f"<DeviceSpec({', '.join(f'{name}={part}' for name, part in zip(_FIELDS, self._parts))})>"


@lru_cache(maxsize=1024)
def _merge(outer: DeviceSpec, inner: DeviceSpec) -> DeviceSpec:
    return DeviceSpec(*[old if new is None else new for old, new in zip(outer._parts, inner._parts)])


@lru_cache(maxsize=1024)
def _parse(text: str) -> DeviceSpec:
    parts: dict[str, Any] = {}
    for word, *values in (piece.split(":") for piece in text.split("/") if piece):
        if word in _FIELDS[:3] and len(values) == 1:
            parts[word] = values[0]
            continue
        if word == "device" and len(values) == 2:
            kind, index = values
        elif word.upper() in _BARE_TYPES and len(values) <= 1:
            kind, index = word.upper(), values[0] if values else "*"
        else:
            raise ValueError(f"Unknown attribute '{word}' in the device name '{text}'.")
        if "device_type" in parts:
            raise ValueError(f"Multiple device types are not allowed in the device name '{text}'.")
        parts.update(device_type=kind, device_index=None if index == "*" else index)
    try:
        return DeviceSpec(**parts)
    except ValueError:
        raise ValueError(
            f"The replica, task and index must be numbers in the device name '{text}'."
        ) from None


def as_spec(name: str | DeviceSpec) -> DeviceSpec:
    """The spec for a name or a spec."""
    if isinstance(name, DeviceSpec):
        return name
    if not isinstance(name, str):
        raise ValueError(f"A device name must be a string or a DeviceSpec, not {name!r}.")
    return _parse(name)


#: Matches every device.
ANYWHERE = DeviceSpec()
