"""Every scheme that fsspec knows, such as `s3://` and `gs://` when their packages are installed."""

from __future__ import annotations

import contextlib
import errno
import posixpath
from glob import has_magic
from typing import Any, BinaryIO

import fsspec

from tensorlet.core import errors
from tensorlet.files.filesystem import FileStat, FileSystem


def _modified_nanoseconds(info: dict[str, Any]) -> int:
    for key in ("mtime", "LastModified", "last_modified", "created"):
        moment = info.get(key)
        if moment is not None and hasattr(moment, "timestamp"):
            moment = moment.timestamp()
        if isinstance(moment, int | float):
            return int(moment) * 10**9
    return 0


class FsspecFileSystem(FileSystem):
    """Uses only fsspec's calls on single files, since its others read brackets in a name as a pattern."""

    def __init__(self, scheme: str, path: str) -> None:
        try:
            self._class = fsspec.get_filesystem_class(scheme)
        except (ValueError, ImportError) as error:
            raise errors.UnimplementedError(
                f"File system scheme '{scheme}' not implemented (file: '{path}'): {error}"
            ) from None

    def _connect(self, path: str) -> tuple[Any, str]:
        # fsspec keeps one instance for each set of options. Cached listings would hide others' writes.
        remote = self._class(**self._class._get_kwargs_from_urls(path))
        remote.invalidate_cache()
        return remote, remote._strip_protocol(path)

    def open(self, path: str, mode: str) -> BinaryIO:
        remote, name = self._connect(path)
        found = self.find(path)
        if found and found.is_directory:
            raise IsADirectoryError(errno.EISDIR, "Is a directory")
        if found and mode == "ab" and has_magic(name):
            # To append, s3fs fetches the old contents by pattern, and would find another file or none.
            earlier = remote.cat_file(name)
            file = remote.open(name, "wb")
            file.write(earlier)
            return file
        return remote.open(name, mode)

    def stat(self, path: str) -> FileStat:
        remote, name = self._connect(path)
        info = remote.info(name)
        return FileStat(info.get("size") or 0, _modified_nanoseconds(info), info["type"] == "directory")

    def list_directory(self, path: str) -> list[str]:
        if not self.stat(path).is_directory:
            raise NotADirectoryError(errno.ENOTDIR, "Not a directory")
        remote, name = self._connect(path)
        children = {child.strip("/") for child in remote.ls(name, detail=False)} - {name.strip("/")}
        return [posixpath.basename(child) for child in children]

    def make_directory(self, path: str) -> None:
        remote, name = self._connect(path)
        remote.mkdir(name, create_parents=False)
        self._mark_directory(path)

    def _mark_directory(self, path: str) -> None:
        """An object store has no directories. As in TensorFlow, an empty object with a final slash stands for one."""
        if self.find(path) is None:
            remote, name = self._connect(path)
            remote.pipe_file(name + "/", b"")

    def make_directories(self, path: str) -> None:
        found = self.find(path)
        if found is None:
            remote, name = self._connect(path)
            remote.makedirs(name, exist_ok=True)
            self._mark_directory(path)
        elif not found.is_directory:
            raise NotADirectoryError(errno.ENOTDIR, "Not a directory")

    def remove(self, path: str) -> None:
        if self.stat(path).is_directory:
            raise IsADirectoryError(errno.EISDIR, "Is a directory")
        remote, name = self._connect(path)
        remote.rm_file(name)

    def remove_directory(self, path: str) -> None:
        # In an object store, a directory that has no mark goes with its last file.
        if self.find(path) is None:
            return
        if self.list_directory(path):
            raise OSError(errno.ENOTEMPTY, "Directory not empty")
        remote, name = self._connect(path)
        with contextlib.suppress(FileNotFoundError, FileExistsError):
            remote.rmdir(name)
        if self.find(path):
            remote.rm_file(name + "/")
