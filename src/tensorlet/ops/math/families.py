"""Constructors for elementwise ops, and what their gradients share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensorlet.core.arrays import host
from tensorlet.core.definition import OpDef
from tensorlet.core.registry import raw
from tensorlet.ops.broadcasting import broadcast_shape

INEXACT = "floats|complexes"
SIGNED = "floats|complexes|ints"

Rule = Callable[..., Any]


def elementwise(signature: str, kernel: Rule | str, *gradients: Rule | None, **options: Any) -> OpDef:
    """An op whose inputs broadcast, with one gradient rule for each.

    `kernel` may be the name of the namespace's function that does the whole job.
    """
    if isinstance(kernel, str):
        function = kernel
        options.setdefault("host_kernel", getattr(host, function))

        def kernel(xp: Any, *arrays: Any) -> Any:
            return getattr(xp, function)(*arrays)

    defined = OpDef(signature, kernel, **{"shape": broadcast_shape, "widen": True, **options})
    # Parsing the whole signature here would slow the import down.
    inputs = signature.partition("(")[2].partition(";")[0].split(", ")
    for declared, rule in zip(inputs, gradients):
        if rule is not None:
            defined.gradient(declared.partition(":")[0])(rule)
    return defined


def unary(name: str, types: str, kernel: Rule | str, gradient: Rule | None = None, **options: Any) -> OpDef:
    return elementwise(f"{name}(x: T; T: {types}) -> y: T", kernel, gradient, **options)


def binary(name: str, types: str, kernel: Rule | str, *gradients: Rule | None, **options: Any) -> OpDef:
    return elementwise(f"{name}(x: T, y: T; T: {types}) -> z: T", kernel, *gradients, **options)


def conj(x: Any) -> Any:
    """Complex gradients multiply by the conjugate of the derivative."""
    return raw.Conj(x) if x.dtype.is_complex else x
