"""Folds vertices by name scope into a tree in which no group has more members than one picture can show."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from tensorlet.cli.page.flow import Vertex

_MOST_MEMBERS = 28
#: A group with fewer members than this is not worth a picture of its own.
_FEW_MEMBERS = 14
_DEEPEST_SCOPE = 16
_WORD = re.compile(r"[^_.-]*[_.-]?")


@dataclass(eq=False)
class Group:
    label: str
    members: list[Group | Vertex] = field(default_factory=list)
    parent: Group | None = None
    op_count: int = 0
    parameters: int = 0


Member = Group | Vertex


def label_of(member: Member) -> str:
    return member.label if isinstance(member, Group) else member.path[-1]


def is_end(member: Member) -> bool:
    return isinstance(member, Vertex) and member.op in ("input", "output")


def _by_scope(vertices: list[Vertex], depth: int) -> list[Member]:
    scopes: dict[object, list[Vertex]] = {}
    for vertex in vertices:
        is_inside = depth < min(len(vertex.path) - 1, _DEEPEST_SCOPE)
        scopes.setdefault(vertex.path[depth] if is_inside else vertex, []).append(vertex)
    members: list[Member] = []
    for scope, inside in scopes.items():
        if not isinstance(scope, str):
            members += inside
        elif len(inner := _by_scope(inside, depth + 1)) > 1:
            members.append(Group(scope, inner))
        else:
            [only] = inner
            if isinstance(only, Group):
                only.label = f"{scope}/{only.label}"
            else:
                only.path = (*only.path[:depth], f"{scope}/{only.path[-1]}")
            members.append(only)
    return members


def _gathered(members: list[Member], key: Callable[[Member], str]) -> list[Member]:
    """Only neighbours are gathered, so that the picture still reads from top to bottom."""
    runs: list[tuple[str, list[Member]]] = []
    for member in members:
        if not runs or runs[-1][0] != key(member):
            runs.append((key(member), []))
        runs[-1][1].append(member)
    return [Group(name + "*", run) if len(run) > 1 else run[0] for name, run in runs]


def _fewer(members: list[Member]) -> list[Member]:
    """Names such as `conv2_block1_relu` are scopes in all but the slash. Failing that, any run will do."""
    for words in (3, 2, 1):
        gathered = _gathered(members, lambda m: "".join(_WORD.findall(label_of(m))[:words]))  # noqa: B023
        if 1 < len(gathered) <= _MOST_MEMBERS:
            return gathered
    size = max(math.ceil(len(members) / _MOST_MEMBERS), min(len(members) // 4, _FEW_MEMBERS))
    runs = [members[start : start + size] for start in range(0, len(members), size)]
    return [Group(f"{label_of(run[0])} … {label_of(run[-1])}", run) if run[1:] else run[0] for run in runs]


def _open_lone_scope(members: list[Member]) -> list[Member]:
    """A model that is all in one scope is shown from within it."""
    while len(groups := [member for member in members if isinstance(member, Group)]) == 1:
        if len(members) > _FEW_MEMBERS:
            break
        at = members.index(groups[0])
        members = [*members[:at], *groups[0].members, *members[at + 1 :]]
    return members


def fold(title: str, vertices: list[Vertex]) -> list[Group]:
    """Every group, each before those within it."""
    groups = [Group(title, _open_lone_scope(_by_scope([v for v in vertices if not is_end(v)], 0)))]
    for group in groups:
        if len(group.members) > _MOST_MEMBERS:
            group.members = _fewer(group.members)
        if group.parent is None:
            for role in ("input", "output"):
                ends: list[Member] = [vertex for vertex in vertices if vertex.op == role]
                ends = [Group(f"{len(ends)} {role}s", ends)] if len(ends) > _FEW_MEMBERS // 2 else ends
                group.members = ends + group.members if role == "input" else group.members + ends
        for member in group.members:
            if isinstance(member, Group):
                member.parent = group
                groups.append(member)
    for group in reversed(groups):
        group.op_count = sum(m.op_count if isinstance(m, Group) else not is_end(m) for m in group.members)
        group.parameters = sum(member.parameters for member in group.members)
    return groups
