"""What the library's hand-written C asks of Python."""

from __future__ import annotations

import os
import zlib
from typing import Any

from tensorlet.core import dtypes, errors

#: The file of the library that is calling, once it has started.
library_path = ""

_CODES: dict[type[BaseException], int] = {
    MemoryError: errors.RESOURCE_EXHAUSTED,
    NotImplementedError: errors.UNIMPLEMENTED,
    ValueError: errors.INVALID_ARGUMENT,
    TypeError: errors.INVALID_ARGUMENT,
    IndexError: errors.INVALID_ARGUMENT,
    OverflowError: errors.INVALID_ARGUMENT,
    LookupError: errors.NOT_FOUND,
    KeyboardInterrupt: errors.CANCELLED,
}


def source_digest() -> str:
    """Changes with this package, whose signatures are compiled into the library."""
    checksum, root = 0, os.path.dirname(__file__)
    for folder in (os.path.join(root, name) for name in ("", "functions", "native")):
        for name in sorted(name for name in os.listdir(folder) if name.endswith((".py", ".c", ".h"))):
            with open(os.path.join(folder, name), "rb") as file:
                checksum = zlib.crc32(file.read(), checksum)
    return f"{checksum:08x}"


def start(digest: str, path: bytes) -> None:
    global library_path
    if digest != source_digest():
        raise ImportError("another version of tensorlet is installed now")
    library_path = os.fsdecode(path)


def status_of(error: BaseException) -> tuple[int, bytes]:
    """The code and message for an exception. The code is never OK."""
    if isinstance(error, errors.OpError):
        code, message = error.error_code or errors.UNKNOWN, error.message
    else:
        code = next((code for kind, code in _CODES.items() if isinstance(error, kind)), errors.INTERNAL)
        message = f"{type(error).__name__}: {error}" if code == errors.INTERNAL else str(error)
    return code, message.encode("utf-8", "backslashreplace").replace(b"\0", b"\\0")


def dtype_of(number: int) -> dtypes.DType:
    try:
        return dtypes.as_dtype(number)
    except TypeError:
        raise errors.InvalidArgumentError(f"{number} is not a TF_DataType that tensorlet supports.") from None


def storage_of(number: int) -> tuple[dtypes.DType, Any]:
    """The dtype of a tensor from C, and NumPy's."""
    dtype = dtype_of(number)
    if dtype is dtypes.variant or dtype.is_ref:
        raise errors.UnimplementedError(f"A TF_Tensor cannot hold a {dtype.name}.")
    return dtype, dtype.numpy
