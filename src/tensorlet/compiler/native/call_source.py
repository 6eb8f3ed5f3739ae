"""The Python around a program's native call. It is generated, as loops would take longer than a small model."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.compiler.program import Program
from tensorlet.core.arrays import aligned_empty, box
from tensorlet.core.resources import VariableState

#: Results of this many bytes are worth the time that aligning takes.
_ALIGNED_FROM = 1 << 15
_SOURCES = {"argument": "a{}", "input": "x{}", "variable": "s{}.read()", "handle": "box(s{})"}

_TEMPLATE = """
def run({inputs}):
    {acquire}
    try:
        {reads}
        if {stale}:
            retry = renew
        else:
            {results}
            try:
                frame = take()
            except IndexError:
                frame = new_frame()
            status = native((frame, {arguments}))
            if not status:
                give(frame)
            if not status or not carry_on(status, (frame, {arguments})):
                outputs = [{outputs}]
                {writes}
                return outputs
            retry = reference
    except MemoryError:
        retry = reference
    finally:
        {release}
    return retry({inputs})
"""


def _statements(lines: Sequence[str]) -> str:
    return "; ".join(lines) or "pass"


def generate(
    program: Program, inputs: int, states: Sequence[VariableState], stale: list[str], names: dict[str, Any]
) -> Any:
    """`stale` has conditions under which the program is out of date. Variable `n` is called `sn` in them."""
    names = {**names, "empty": np.empty, "aligned": aligned_empty, "box": box}
    names |= {f"s{number}": state for number, state in enumerate(states)}
    reads, results, stale = [], [], list(stale)
    for number, (kind, detail, *rest) in enumerate(program.arguments):
        if kind == "result":
            names[f"d{number}"] = dtype = np.dtype(rest[0])
            make = "aligned" if math.prod(detail) * dtype.itemsize >= _ALIGNED_FROM else "empty"
            results.append(f"a{number} = {make}({detail}, d{number})")
        else:
            reads.append(f"a{number} = {_SOURCES[kind].format(detail)}")
            stale += [f"a{number}.shape != {shape}" for shape in rest]

    def source(kind: str, detail: Any) -> str:
        if kind != "constant":
            return _SOURCES[kind].format(detail)
        names[name := f"c{len(names)}"] = detail
        return name

    writes = [f"w{number} = {source(*value)}" for number, value in program.writes.items()]
    # Updates from several threads must not lose each other, and locks are taken in one order.
    locked = sorted(program.writes, key=lambda number: id(states[number]))
    text = _TEMPLATE.format(
        inputs="".join(f"x{position}, " for position in range(inputs)),
        acquire=_statements([f"s{number}.lock.acquire()" for number in locked]),
        release=_statements([f"s{number}.lock.release()" for number in locked]),
        reads=_statements(reads),
        stale=" or ".join(stale) or "False",
        results=_statements(results),
        arguments="".join(f"a{number}, " for number in range(len(program.arguments))),
        outputs=", ".join(source(*output) for output in program.outputs),
        writes=_statements(writes + [f"s{number}.write(w{number})" for number in program.writes]),
    )
    exec(text, names)
    return names.pop("run")
