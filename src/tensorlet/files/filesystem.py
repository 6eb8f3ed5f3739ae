"""The interface that a filesystem implements, and the choice of one by URI scheme."""

from __future__ import annotations

import errno
from typing import BinaryIO, NamedTuple

from tensorlet.core import errors, plugins
from tensorlet.files import paths

_COPY_BYTES = 1 << 20


class FileStat(NamedTuple):
    """What is known about a file without opening it."""

    length: int
    mtime_nsec: int
    is_directory: bool


class FileSystem:
    """Files under one URI scheme.

    Each method gets whole URIs, cleaned of `.`, `..` and doubled slashes, and reports failure with
    `OSError` or one of `tf.errors`. A read-only filesystem needs `open`, `stat` and `list_directory`.
    The compound operations at the end work through the others unless they are overridden.
    """

    def _unsupported(self, action: str, path: str) -> errors.UnimplementedError:
        return errors.UnimplementedError(f"The filesystem of {path} cannot {action}.")

    def open(self, path: str, mode: str) -> BinaryIO:
        """A file object for the mode "rb" (seekable), "wb" or "ab"."""
        raise self._unsupported("open files", path)

    def stat(self, path: str) -> FileStat:
        raise self._unsupported("describe files", path)

    def list_directory(self, path: str) -> list[str]:
        """The bare names in a directory, in any order."""
        raise self._unsupported("list directories", path)

    def make_directory(self, path: str) -> None:
        """Makes one directory, whose parent exists."""
        raise self._unsupported("make directories", path)

    def remove(self, path: str) -> None:
        """Removes a file."""
        raise self._unsupported("remove files", path)

    def remove_directory(self, path: str) -> None:
        """Removes an empty directory."""
        raise self._unsupported("remove directories", path)

    def find(self, path: str) -> FileStat | None:
        """Like `stat`, with None where there is nothing."""
        try:
            return self.stat(path)
        except (FileNotFoundError, NotADirectoryError, errors.NotFoundError):
            return None

    def make_directories(self, path: str) -> None:
        missing = []
        while paths.split_scheme(path)[1].strip("/"):
            if found := self.find(path):
                if not found.is_directory:
                    raise NotADirectoryError(errno.ENOTDIR, "Not a directory")
                break
            missing.append(path)
            path = paths.split(path)[0]
        for directory in reversed(missing):
            try:
                self.make_directory(directory)
            except (FileExistsError, errors.AlreadyExistsError):
                continue  # Someone else has just made it.

    def _tree(self, path: str) -> list[tuple[str, bool]]:
        """Everything at and under a path, parents first, and whether each is a directory."""
        entries = [(path, self.stat(path).is_directory)]
        for parent, is_directory in entries:
            if is_directory:
                children = [paths.join(parent, name) for name in self.list_directory(parent)]
                entries.extend([(child, self.stat(child).is_directory) for child in children])
        return entries

    def remove_tree(self, path: str) -> None:
        for entry, is_directory in reversed(self._tree(path)):
            (self.remove_directory if is_directory else self.remove)(entry)

    def rename(self, source: str, target: str) -> None:
        """Moves a file or a directory, replacing a file at the target."""
        if source == target:
            return
        if target.startswith(source + "/"):
            raise OSError(errno.EINVAL, "A directory cannot be moved into itself")
        for entry, is_directory in self._tree(source):
            moved = target + entry[len(source) :]
            if is_directory:
                self.make_directories(moved)
            else:
                with self.open(entry, "rb") as reading, self.open(moved, "wb") as writing:
                    copy_contents(reading, writing)
        self.remove_tree(source)


def copy_contents(reading: BinaryIO, writing: BinaryIO) -> None:
    while chunk := reading.read(_COPY_BYTES):
        writing.write(chunk)


_REGISTERED: dict[str, FileSystem] = {}
_FROM_FSSPEC: dict[str, FileSystem] = {}


def register_filesystem(scheme: str, filesystem: FileSystem) -> None:
    """Sends every path that starts with `scheme://` to a filesystem."""
    if not isinstance(filesystem, FileSystem):
        raise TypeError(f"A filesystem must be an instance of FileSystem, not {filesystem!r}.")
    if not scheme or paths.split_scheme(scheme + "://") != (scheme, ""):
        raise errors.InvalidArgumentError(f"{scheme!r} is not a valid URI scheme.")
    if scheme in ("file", "ram") or _REGISTERED.setdefault(scheme, filesystem) is not filesystem:
        raise errors.AlreadyExistsError(f"The scheme {scheme!r} already has a filesystem.")


def unregister_filesystem(scheme: str) -> None:
    """Undoes `register_filesystem`."""
    if _REGISTERED.pop(scheme, None) is None:
        raise errors.NotFoundError(f"No filesystem was registered for the scheme {scheme!r}.")


def registered_schemes() -> list[str]:
    return ["", "file", "ram", *_REGISTERED]


def resolve(path: str) -> tuple[FileSystem, str]:
    """The filesystem of a path, and the name by which it knows the file."""
    if (name := paths.local_name(path)) is not None:
        from tensorlet.files.local import LOCAL

        return LOCAL, name
    scheme = paths.split_scheme(path)[0]
    if scheme == "ram":
        from tensorlet.files.memory import RAM

        return RAM, paths.clean(path)
    plugins.discover()
    if scheme in _REGISTERED:
        return _REGISTERED[scheme], paths.clean(path)
    if scheme not in _FROM_FSSPEC:
        from tensorlet.files.remote import FsspecFileSystem

        _FROM_FSSPEC[scheme] = FsspecFileSystem(scheme, path)
    return _FROM_FSSPEC[scheme], paths.clean(path)
