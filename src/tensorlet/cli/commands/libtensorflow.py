"""`tensorlet libtensorflow`."""

from __future__ import annotations

import shlex
from typing import Annotated

from tensorlet.cli.arguments import Option


def libtensorflow(
    prefix: Annotated[str, Option(metavar="DIR", help="The folder that gets lib and include.")],
) -> None:
    """Build a drop-in libtensorflow for C, C++, Go, Rust and Node programs."""
    from tensorlet.capi.building.library import build

    lib = build(prefix).parent
    flags = shlex.join([f"-I{lib.parent / 'include'}", f"-L{lib}", f"-Wl,-rpath,{lib}", "-ltensorflow"])
    print(f"Built {lib / 'libtensorflow.so'}")
    print(f"Compile a program with: cc program.c {flags}")
    print(f"Run an existing one with: LD_LIBRARY_PATH={shlex.quote(str(lib))} program")
