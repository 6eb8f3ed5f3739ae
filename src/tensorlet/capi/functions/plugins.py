"""Loading plug-ins."""

from __future__ import annotations

import os
from typing import Annotated, Any

from tensorlet.capi import callbacks
from tensorlet.capi.kinds import Consumed, Kind, Status, opaque
from tensorlet.core import errors

HEADER = "c_api.h"
Library = Annotated[Any, opaque("TF_Library")]

_UNSUPPORTED_ENTRIES = {
    "SE_InitPlugin": "a device",
    "TFNPD_InitPlugin": "a device",
    "TF_InitKernel": "kernels",
    "TF_InitProfiler": "a profiler",
}
_optimizer_plugins: set[int] = set()


def TF_RegisterFilesystemPlugin(path: str, status: Status) -> None:
    """Loads a shared library that defines TF_InitPlugin. Its schemes then work wherever a path is taken."""
    from tensorlet.capi.filesystem_plugins import register

    if not (entry := callbacks.entry_point(callbacks.open_plugin(path), "TF_InitPlugin")):
        raise errors.NotFoundError(f"{path} does not define TF_InitPlugin.")
    register(entry)


def TF_LoadPluggableDeviceLibrary(path: str, status: Status) -> Library:
    """Loads a graph optimizer, through its TF_InitGraph. Devices, kernels and profilers are TF_UNIMPLEMENTED."""
    from tensorlet.capi.optimizer_plugins import register

    plugin = callbacks.open_plugin(path)
    for name, what in _UNSUPPORTED_ENTRIES.items():
        if callbacks.entry_point(plugin, name):
            raise errors.UnimplementedError(
                f"{path} brings {what} ({name}) for TensorFlow's own runtime. Only graph optimizers can be loaded."
            )
    if not (entry := callbacks.entry_point(plugin, "TF_InitGraph")):
        raise errors.NotFoundError(f"{path} does not define TF_InitGraph.")
    if entry not in _optimizer_plugins:
        register(entry, os.path.basename(path))
        _optimizer_plugins.add(entry)
    return plugin


def TF_DeletePluggableDeviceLibraryHandle(library: Consumed[Library]) -> None:
    """The plug-in stays loaded."""


def TF_LoadLibrary(path: str, status: Status) -> Library:
    """Always fails: compiled ops need TensorFlow's C++ runtime."""
    if os.sep in path and not os.path.exists(path):
        raise errors.NotFoundError(f"{path}: no such file.")
    raise errors.UnimplementedError(
        f"{path} cannot be loaded: compiled ops and kernels need TensorFlow's C++ runtime, and tensorlet's are "
        "written in Python."
    )


def TF_GetOpList(library: Library) -> Annotated[bytes, Kind("TF_Buffer", "nothing")]:
    """Always empty, since no library that can be loaded brings ops."""
    return b""


def TF_DeleteLibraryHandle(library: Consumed[Library]) -> None:
    pass
