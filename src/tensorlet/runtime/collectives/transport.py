"""How the members of a collective reach each other, and what each gets."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any, Literal, NamedTuple

import numpy as np

from tensorlet.core import errors
from tensorlet.core.device_names import DeviceSpec
from tensorlet.core.dtypes import DType

MERGES = {"Add": np.add, "Mul": np.multiply, "Min": np.minimum, "Max": np.maximum}


class Meeting(NamedTuple):
    """Members with the same two keys take part in the same collective."""

    group_key: int
    instance_key: int
    group_size: int


class Request(NamedTuple):
    """One member's part in one collective."""

    kind: Literal["reduce", "reduce_scatter", "gather", "broadcast", "all_to_all"]
    meeting: Meeting
    #: The member's device. Members are ranked by `DeviceSpec.order`.
    member: DeviceSpec
    dtype: DType
    shape: tuple[int, ...]
    #: A host array, or None for a member that receives a broadcast.
    value: Any
    merge_op: str = ""
    final_op: str = "Id"
    #: In seconds. 0 waits for ever.
    timeout: float = 0.0
    hint: str = "auto"


class Transport:
    """What `Context.collectives` holds."""

    def run(self, request: Request) -> Any:
        """Waits for the whole group, and returns this member's result as a host array.

        While it waits it calls `state.cancellation.check()`, if there is one. After a failure, a timeout
        or a cancellation, the same keys can be used again.
        """
        raise NotImplementedError

    def abandon(self, meeting: Meeting, member: DeviceSpec, error: BaseException) -> None:
        """Tells the group that a member failed on its way to a collective, so that nobody waits for it."""
        raise NotImplementedError


def check_agreement(requests: Sequence[Request]) -> None:
    """Raises InvalidArgumentError unless the members ask for the same thing."""
    first = requests[0]
    for request in requests[1:]:
        for field in ("kind", "meeting", "dtype", "shape", "merge_op", "final_op"):
            ours, theirs = getattr(first, field), getattr(request, field)
            if field == "shape" and first.kind == "gather":
                ours, theirs = ours[1:], theirs[1:]
            if ours != theirs:
                raise errors.InvalidArgumentError(
                    f"The members of a collective disagree on its {field}: {first.member.to_string()} has "
                    f"{getattr(first, field)}, and {request.member.to_string()} has {getattr(request, field)}."
                )


def finalize(total: Any, request: Request) -> Any:
    """Applies a reduction's final op. Integer division rounds towards zero."""
    size = request.meeting.group_size
    if request.final_op == "Id":
        return total
    return (total - np.fmod(total, size)) // size if request.dtype.is_integer else total / size


def results_of(requests: Sequence[Request]) -> list[Any]:
    """What each member gets, given the requests of the whole group in rank order."""
    check_agreement(requests)
    first, count = requests[0], len(requests)
    values = [request.value for request in requests if request.value is not None]
    if first.kind == "broadcast":
        if len(values) != 1:
            raise errors.InvalidArgumentError(f"A broadcast needs exactly one sender, but has {len(values)}.")
        return values * count
    if first.kind == "gather":
        return [np.concatenate(values)] * count
    if first.kind == "all_to_all":
        return [np.concatenate(parts) for parts in zip(*(np.split(value, count) for value in values))]
    total = finalize(reduce(MERGES[first.merge_op], values), first)
    return [total] * count if first.kind == "reduce" else np.split(total, count)
