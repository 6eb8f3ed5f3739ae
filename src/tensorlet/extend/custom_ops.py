"""Ops of your own."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any, Literal

from tensorlet.core import errors, registry, signatures
from tensorlet.core.binding import keyword_parameters
from tensorlet.core.definition import OpDef
from tensorlet.graph.late_ops import complete_nodes

_OUTLINE = re.compile(r"[A-Z_][A-Za-z0-9_>]*\(.*\)( -> .+)?")


def _parse(text: str) -> signatures.Signature:
    try:
        if not _OUTLINE.fullmatch(text):
            raise ValueError("the name must start with a capital, and be followed by brackets")
        parsed = signatures.parse(text)
        for argument in (*parsed.inputs, *parsed.outputs):
            if not (argument.name.isidentifier() and (argument.dtype or argument.type_attr)):
                raise ValueError(f"'{argument.name}' needs a type")
    except (AssertionError, KeyError, NameError, SyntaxError, TypeError, ValueError) as error:
        raise errors.InvalidArgumentError(
            f"Cannot read the signature {text!r} ({error}). "
            "One looks like 'Scale(x: T; factor: float = 1.0, T: floats) -> y: T'."
        ) from None
    return parsed


def define_op(
    signature: str,
    *,
    state: Literal["reads", "writes"] | None = None,
    static: Sequence[str] = (),
    hints: Sequence[str] = (),
    differentiable: bool = True,
) -> Callable[[Callable[..., Any]], OpDef]:
    """Decorates a kernel to make an op, whose `shape` and `gradient` decorate its rules in turn.

    The kernel takes an array for each input, and the attributes that it names as keyword-only parameters.
    With `xp` as its first parameter it is also compiled, and its `static` inputs stay NumPy arrays.
    `state` is "reads" if the result may differ between calls, and "writes" if the op has an effect.
    `hints` are attributes that the kernel may ignore.
    """
    parsed = _parse(signature)
    if state not in (None, "reads", "writes"):
        raise ValueError(f"`state` must be None, 'reads' or 'writes', not {state!r}.")

    def define(kernel: Callable[..., Any]) -> OpDef:
        if parsed.name in registry.index():
            raise errors.AlreadyExistsError(f"The op {parsed.name} is built in.")
        named = {*keyword_parameters(kernel), *hints} - {
            "site",
            *(getattr(kernel, "__kwdefaults__", None) or ()),
        }
        unknown = (named - parsed.attrs.keys()) | (set(static) - {item.name for item in parsed.inputs})
        if unknown:
            raise errors.InvalidArgumentError(f"The signature of {parsed.name} has no '{min(unknown)}'.")
        op = OpDef(signature, kernel, state=state, static=static, hints=hints, differentiable=differentiable)
        try:
            complete_nodes(op)
        except errors.OpError:
            del registry.defined[op.name]
            raise
        return op

    return define
