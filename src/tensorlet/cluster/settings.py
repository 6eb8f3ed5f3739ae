"""How this process secures its cluster traffic, and its limits. TENSORLET_CLUSTER_<NAME> gives each default."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable
from typing import Any

#: protobuf's own limit.
LARGEST_MESSAGE = 2**31 - 1


@dataclasses.dataclass(frozen=True)
class Settings:
    #: A folder with ca.pem, cert.pem and key.pem, which turns on mutual TLS.
    tls: str | None = None
    #: A secret that every call must carry.
    token: str | None = dataclasses.field(default=None, repr=False)
    #: Allows listening beyond loopback with neither.
    insecure: bool = False
    #: The folders that remote callers may read, and those that they may also write.
    allow_read: tuple[str, ...] = ()
    allow_write: tuple[str, ...] = ()
    #: Seconds for which a task may stay silent while this one waits for it.
    timeout: float = 20.0
    #: Seconds to wait for a task that is not listening yet.
    startup_timeout: float = 30.0
    max_message_bytes: int = LARGEST_MESSAGE
    max_contexts: int = 256

    def __post_init__(self) -> None:
        for name in ("timeout", "startup_timeout", "max_message_bytes", "max_contexts"):
            if not 0 < getattr(self, name) <= LARGEST_MESSAGE:
                raise ValueError(f"The cluster setting {name} must be above 0 and below 2**31.")
        if self.token is not None and not (self.token.isascii() and self.token.isprintable() and self.token):
            raise ValueError("The cluster token must be printable ASCII, and not empty.")


def _flag(value: Any) -> bool:
    text = str(value).lower()
    if text not in ("1", "true", "yes", "0", "false", "no"):
        raise ValueError(f"{value!r} is neither true nor false")
    return text in ("1", "true", "yes")


def _folders(value: Any) -> tuple[str, ...]:
    listed = os.fspath(value).split(os.pathsep) if isinstance(value, str | os.PathLike) else value
    return tuple(os.fspath(folder) for folder in listed if folder)


_READERS: dict[str, Callable[[Any], Any]] = {
    "tls": lambda folder: None if folder is None else os.fspath(folder),
    "token": lambda token: None if token is None else token.strip(),
    "insecure": _flag,
    "allow_read": _folders,
    "allow_write": _folders,
    "timeout": float,
    "startup_timeout": float,
    "max_message_bytes": int,
    "max_contexts": int,
}
_configured: dict[str, Any] = {}


def _settle(given: dict[str, Any]) -> Settings:
    found = {name: text for name in _READERS if (text := os.environ.get(f"TENSORLET_CLUSTER_{name.upper()}"))}
    values = {}
    for name, value in (found | given).items():
        if name not in _READERS:
            raise TypeError(f"There is no cluster setting '{name}'. There are: {', '.join(_READERS)}.")
        try:
            values[name] = _READERS[name](value)
        except ValueError as error:
            raise ValueError(f"The cluster setting {name} is not valid: {error}.") from None
    return Settings(**values)


def current() -> Settings:
    """The settings for a server or a connection made now."""
    return _settle(_configured)


def configure_cluster(**changes: Any) -> Settings:
    """Changes the settings of servers and connections made from now on, and returns all of them."""
    settings = _settle(_configured | changes)
    _configured.update(changes)
    return settings


def fails_fast() -> bool:
    """Whether a task that is not listening is an error at once, rather than waited for."""
    return os.environ.get("GRPC_FAIL_FAST", "").lower() in ("true", "1")
