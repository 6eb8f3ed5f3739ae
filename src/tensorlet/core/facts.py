"""What is known of a tensor before it is computed, and how that passes through an op."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorlet.core import dtypes, errors, limits, shapes
from tensorlet.core.arrays import QUIET
from tensorlet.core.dtypes import DType
from tensorlet.core.shapes import Dim, Shape

if TYPE_CHECKING:
    from tensorlet.core.binding import Bound

#: Values are worked out ahead only for tensors about the size of a shape or a list of paddings.
_SMALL = 64
_UNKNOWN = np.iinfo(np.int64).min


class Fact:
    """A dtype and a shape, with whatever else is known."""

    __slots__ = ("dtype", "entries", "handle", "shape", "value")

    def __init__(
        self,
        dtype: DType | None = None,
        shape: Shape = None,
        *,
        value: Any = None,
        entries: tuple[Dim, ...] | None = None,
        handle: tuple[Fact, ...] | None = None,
    ) -> None:
        #: None only for an output of an unknown op, and in a shape rule's result, where it is filled in.
        self.dtype: Any = dtype
        self.shape: Shape = shape if value is None else value.shape
        #: The whole value, as a host array.
        self.value = value
        #: The flat items of a small integer tensor that is known in part, such as a shape with a free batch.
        self.entries = entries
        #: What a resource or a tensor list holds.
        self.handle = handle

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    def ints(self) -> list[int] | None:
        """The whole value as a flat list, if it is known."""
        return None if self.value is None else self.value.reshape(-1).tolist()

    def items(self) -> tuple[Dim, ...] | None:
        """The flat items of a small integer tensor, with None for each unknown one, if their number is known."""
        if self.value is not None:
            return tuple(self.value.reshape(-1).tolist())
        size = shapes.count(self.shape)
        return self.entries or (None if size is None or size > _SMALL else (None,) * size)

    def as_shape(self) -> Shape:
        """The shape that this vector describes. A negative size is unknown, and the scalar -1 is any rank."""
        items = self.items()
        if items is None or (self.shape == () and (items[0] is None or items[0] < 0)):
            return None
        return tuple(None if size is None or size < 0 else size for size in items)

    def without_value(self) -> Fact:
        return Fact(self.dtype, self.shape, handle=self.handle)

    def __repr__(self) -> str:
        return f"Fact({self.dtype!r}, {self.shape})"


def infer(bound: Bound, inputs: Sequence[Fact]) -> list[Fact]:
    """Facts about an op's outputs. Raises ValueError for inputs that cannot be right."""
    op = bound.op
    described: Sequence[Any] = [None] * len(bound.output_dtypes)
    if op.shape_rule is not None:
        result = op.shape_rule(*bound.group_inputs(inputs), **bound.attrs_for(op.shape_rule))
        described = bound.flatten_outputs(result)
    outputs = [_complete(item, dtype) for item, dtype in zip(described, bound.output_dtypes, strict=True)]
    if outputs and outputs[0].value is None and op.state is None and not bound.functions:
        return _with_values(bound, inputs, outputs)
    return outputs


def _complete(item: Fact | Shape, dtype: DType) -> Fact:
    if not isinstance(item, Fact):
        return Fact(dtype, None if item is None else tuple(item))
    value = item.value
    if (
        value is None
        and item.entries is not None
        and None not in item.entries
        and shapes.is_known(item.shape)
    ):
        value = np.array(item.entries, dtype.numpy).reshape(list(item.shape))
    return Fact(dtype, item.shape, value=value, entries=item.entries, handle=item.handle)


def _with_values(bound: Bound, inputs: Sequence[Fact], outputs: list[Fact]) -> list[Fact]:
    for fact in (*inputs, *outputs):
        size = shapes.count(fact.shape)
        if size is None or size > _SMALL or fact.dtype.kind in ("resource", "variant"):
            return outputs
    strings = [fact.value for fact in inputs if fact.dtype is dtypes.string and fact.value is not None]
    if strings and sum(map(limits.bytes_in, strings)) > limits.INFERRED_STRING_BYTES:
        return outputs
    # A default says nothing about what will be fed.
    if bound.op.kernel is None or bound.op.wants_site or bound.op.name == "PlaceholderWithDefault":
        return outputs
    try:
        if all(fact.value is not None for fact in inputs):
            values = bound.run([fact.value for fact in inputs])
            return [Fact(fact.dtype, value=value) for fact, value in zip(outputs, values)]
        return _with_entries(bound, inputs, outputs) if bound.op.moves else outputs
    except errors.OpError:
        # The node may never run. If it does, it fails then.
        return outputs


def _with_entries(bound: Bound, inputs: Sequence[Fact], outputs: list[Fact]) -> list[Fact]:
    """Follows known items through an op that only moves them, by running it with the rest marked."""
    if any(fact.dtype not in (dtypes.int32, dtypes.int64) or (fact.rank or 0) > 2 for fact in outputs):
        return outputs
    arrays = []
    for argument, fact in zip(bound.input_arguments, inputs):
        if argument.name in bound.op.moves:
            marked: Any = np.array(
                [_UNKNOWN if item is None else item for item in fact.items() or ()], np.int64
            )
            arrays.append(marked.reshape(fact.shape or ()))
        elif fact.value is None:
            return outputs
        else:
            arrays.append(fact.value)
    try:
        moved = QUIET.copy().run(bound.kernel(), *arrays)
    except (ValueError, IndexError):
        return outputs
    found = [
        tuple(None if item == _UNKNOWN else item for item in np.ravel(array).tolist()) for array in moved
    ]
    return [_complete(Fact(None, f.shape, entries=items), f.dtype) for f, items in zip(outputs, found)]
