"""Replaces several files of a folder as one, so that a reader finds all of the old or all of the new.

One rename can change only one name. So each file is first swapped for a link that leads, through one
shared link, to the same contents. Renaming the shared link then changes every file at once, and the links
are swapped back for plain files.
"""

from __future__ import annotations

import contextlib
import errno
import os
from collections.abc import Callable, Iterator

from tensorlet.core import errors
from tensorlet.files import access, paths

_WORK_PREFIX = ".saving-"


def _files_under(folder: str) -> list[str]:
    found = []
    for name in access.list_directory(folder):
        path = paths.join(folder, name)
        found += [f"{name}/{inner}" for inner in _files_under(path)] if access.is_directory(path) else [name]
    return found


def _sync_tree(folder: str, names: list[str]) -> None:
    for inner in {paths.split(name)[0] for name in names} | {""}:
        if access.is_directory(paths.join(folder, inner)):
            access.sync_folder(paths.join(folder, inner))


def _make_parent(path: str) -> str:
    access.make_directories(paths.split(path)[0])
    return path


def _link(target: str, path: str, work: str) -> None:
    """Makes `path` a link in one step, whatever it was."""
    temporary = os.path.join(work, "link")
    with access.reporting(path):
        os.symlink(os.path.relpath(target, os.path.realpath(os.path.dirname(path))), temporary)
    access.rename(temporary, path)


def _settle(folder: str, source: str, names: list[str]) -> None:
    """Moves files into place, and removes those that `source` lacks."""
    for name in names:
        path = paths.join(folder, name)
        if access.exists(paths.join(source, name)):
            access.rename(paths.join(source, name), _make_parent(path))
        else:
            with contextlib.suppress(errors.NotFoundError):
                access.remove(path)
    _sync_tree(folder, names)


def _supports_links(work: str) -> bool:
    """Only a filesystem that has no links says no. Any other failure is the save's."""
    with access.reporting(work):
        try:
            os.symlink("old", os.path.join(work, "current"))
        except OSError as error:
            if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
                raise
            return False
    return True


def _switch(folder: str, work: str, names: list[str]) -> None:
    old, new, current = (os.path.join(work, name) for name in ("old", "new", "current"))
    for name in names:
        if access.exists(path := os.path.join(folder, name)):
            access.link_or_copy(os.path.realpath(path), _make_parent(os.path.join(old, name)))
    for side in (old, new, work, folder):
        _sync_tree(side, names)
    try:
        for name in names:
            _link(os.path.join(current, name), _make_parent(os.path.join(folder, name)), work)
        _sync_tree(folder, names)
        _link(new, current, work)
    except BaseException:
        if os.path.realpath(current) == old:
            with contextlib.suppress(errors.OpError):
                _settle(folder, old, names)
        raise
    # The save has taken effect, so what follows is only tidying.
    with contextlib.suppress(errors.OpError):
        access.sync_folder(work)
        _settle(folder, new, names)


def _clear_work(folder: str, names: list[str], only: str = _WORK_PREFIX) -> None:
    """Removes work folders, those of killed saves too, unless a file still leads into one."""
    links = [os.readlink(path) for name in names if os.path.islink(path := paths.join(folder, name))]
    with contextlib.suppress(errors.OpError):
        for name in access.list_directory(folder):
            if name.startswith(only) and not any(name in target for target in links):
                access.remove_tree(paths.join(folder, name))


@contextlib.contextmanager
def replacing(folder: str, main_file: str, list_old: Callable[[str], list[str]]) -> Iterator[str]:
    """Gives an empty folder to fill. When the block ends well, its files replace those that `list_old` names.

    `main_file` is the one by which a reader knows that there is anything to read. Other files stay.
    """
    access.make_directories(folder)
    local = access.local_path(folder)
    folder = folder if local is None else os.path.realpath(local)
    work_name = _WORK_PREFIX + os.urandom(8).hex()
    work = paths.join(folder, work_name)
    new = paths.join(work, "new")
    names: list[str] = []
    try:
        access.make_directories(new)
        yield new
        names = [*sorted({*_files_under(new), *list_old(folder)} - {main_file}), main_file]
        has_main = access.exists(paths.join(folder, main_file))
        if local is not None and has_main and _supports_links(work):
            _switch(folder, work, names)
        else:
            # With no links, the best is that old and new files are never taken for one whole.
            if has_main:
                access.remove(paths.join(folder, main_file))
            _settle(folder, new, names[:-1])
            _settle(folder, new, names[-1:])
    except BaseException:
        _clear_work(folder, names, work_name)
        raise
    _clear_work(folder, names)
