"""Calls from Python into the host's C code, which runs without the GIL."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from tensorlet.capi import boundary, values
from tensorlet.core import errors

#: Stands for the TF_Status among a callback's arguments.
STATUS: Any = object()

add_reference = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))
_drop_reference = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_DecRef", ctypes.pythonapi))


class RawBuffer(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("length", ctypes.c_size_t), ("deallocator", ctypes.c_void_p))


@cache
def _own(name: str) -> Any:
    return ctypes.cast(getattr(ctypes.CDLL(boundary.library_path), name), ctypes.c_void_p).value


def attempt(function: int, *arguments: Any, result: Any = None) -> tuple[Any, errors.OpError | None]:
    """What a C function returns, and the error in its status. Integers pass as whole machine words."""
    status = call(_own("TF_NewStatus"), result=ctypes.c_void_p)
    try:
        returned = call(function, *(status if item is STATUS else item for item in arguments), result=result)
        code = call(_own("TF_GetCode"), status, result=ctypes.c_int)
        if code == errors.OK:
            return returned, None
        kind = errors.exception_type_from_error_code(
            code if 0 < code <= errors.UNAUTHENTICATED else errors.UNKNOWN
        )
        return returned, kind(values.text_of(call(_own("TF_Message"), status, result=ctypes.c_char_p)))
    finally:
        call(_own("TF_DeleteStatus"), status)


def call(function: int, *arguments: Any, result: Any = None) -> Any:
    """Calls the C function at an address. With STATUS among the arguments, its error is raised."""
    if any(item is STATUS for item in arguments):
        returned, error = attempt(function, *arguments, result=result)
        if error is None:
            return returned
        try:
            raise error
        finally:
            # Or the traceback and this frame would keep each other, and the callers' tensors, alive.
            del error
    if not function:
        raise errors.UnimplementedError("The plug-in or device has no function for this operation.")
    words = [ctypes.c_void_p(item) if type(item) is int else item for item in arguments]
    return ctypes.CFUNCTYPE(result)(function)(*words)


def adopt(address: int | None) -> Any:
    """The object behind a pointer that a callback has handed over."""
    if not address:
        raise errors.InternalError("A callback reported success, but returned null.")
    adopted = ctypes.cast(address, ctypes.py_object).value
    _drop_reference(adopted)
    return adopted


@contextmanager
def buffer(data: bytes | None = None) -> Iterator[RawBuffer]:
    """A TF_Buffer for a block, which is empty or has a copy of the bytes."""
    name, arguments = ("TF_NewBuffer", ()) if data is None else ("TF_NewBufferFromString", (data, len(data)))
    address = call(_own(name), *arguments, result=ctypes.c_void_p)
    try:
        yield RawBuffer.from_address(address)
    finally:
        call(_own("TF_DeleteBuffer"), address)


def open_plugin(path: str) -> ctypes.CDLL:
    # A plug-in that was not linked against this library still needs its symbols.
    ctypes.CDLL(boundary.library_path, os.RTLD_GLOBAL)
    try:
        return ctypes.CDLL(path)
    except OSError as error:
        raise errors.NotFoundError(str(error)) from None


def entry_point(plugin: ctypes.CDLL, name: str) -> int:
    """The address of a plug-in's function, or 0."""
    function: Any = getattr(plugin, name, None)
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def pointers(names: str) -> list[tuple[str, Any]]:
    """The fields of a struct of pointers."""
    return [(name, ctypes.c_void_p) for name in names.split()]
