"""The disk cache of machine code and programs. A damaged or unwritable one costs time only."""

from __future__ import annotations

import hashlib
import os
import re
import sys
import threading
from contextlib import suppress
from functools import cache

#: Past this many bytes, the entries that were used longest ago go.
LIMIT = 512 << 20
_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
_DIGEST_SIZE = 32
#: Whatever else the user keeps in the folder is left alone.
_ENTRY = re.compile(r"[0-9a-f]{40}\.(o|plan)")
#: Bytes written since the folder was last measured. It starts full, so that the first write measures it.
_unmeasured = LIMIT


def directory() -> str:
    if chosen := os.environ.get("TENSORLET_CACHE_DIR"):
        return chosen
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser(usual), "tensorlet")


@cache
def source_digest(*folders: str) -> str:
    """A hash of tensorlet's own code in these layers."""
    digest = hashlib.sha256()
    for folder in folders:
        for root, _, names in sorted(os.walk(os.path.join(_PACKAGE, folder))):
            for name in sorted(name for name in names if name.endswith(".py")):
                with open(os.path.join(root, name), "rb") as file:
                    digest.update(file.read())
    return digest.hexdigest()


def key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:40]


def _checksum(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()


def read(name: str) -> bytes | None:
    path = os.path.join(directory(), name)
    try:
        with open(path, "rb") as file:
            status = os.fstat(file.fileno())
            # An entry is run as code, so nobody else may have been able to write it.
            if status.st_uid != os.geteuid() or status.st_mode & 0o022:
                return None
            checksum, content = file.read(_DIGEST_SIZE), file.read()
    except OSError:
        return None
    with suppress(OSError):
        os.utime(path)
    return content if checksum == _checksum(name, content) else None


def write(name: str, content: bytes) -> None:
    global _unmeasured
    path = os.path.join(directory(), name)
    partial = f"{path}.{os.getpid()}.{threading.get_ident()}.partial"
    try:
        os.makedirs(directory(), 0o700, exist_ok=True)
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(_checksum(name, content) + content)
        os.replace(partial, path)
        _unmeasured += len(content)
        if _unmeasured > LIMIT // 16:
            _unmeasured = 0
            _trim()
    except OSError:
        with suppress(OSError):
            os.remove(partial)


def _trim() -> None:
    entries = [(entry.stat(), entry.path) for entry in os.scandir(directory()) if _ENTRY.match(entry.name)]
    size = sum(status.st_size for status, _ in entries)
    for status, path in sorted(entries, key=lambda entry: entry[0].st_mtime):
        if size <= LIMIT:
            break
        os.remove(path)
        size -= status.st_size
