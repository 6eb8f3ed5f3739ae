"""Small tools for reading and writing syntax trees."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import Any

#: The name under which converted code reaches the `operators` module. All generated names start with it.
RUNTIME = "ag__"
Block = list[ast.stmt]
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
LOOPS = (ast.For, ast.While)


def own_nodes(roots: Iterable[ast.AST], opaque: tuple[type, ...] = SCOPES) -> Iterator[Any]:
    """The nodes of one scope. A nested function or class is given, but not what is inside it."""
    stack = list(roots)
    while stack:
        node = stack.pop()
        yield node
        if not isinstance(node, opaque):
            stack.extend(ast.iter_child_nodes(node))


def holds(roots: Iterable[ast.AST], *kinds: type) -> bool:
    return any(isinstance(node, kinds) for node in own_nodes(roots))


def blocks_of(statement: Any) -> list[Block]:
    """The lists of statements directly inside a compound statement."""
    if isinstance(statement, SCOPES):
        return []
    clauses = [*getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
    own = [getattr(statement, field, None) for field in ("body", "orelse", "finalbody")]
    return [block for block in (*own, *(clause.body for clause in clauses)) if block is not None]


class _Filler(ast.NodeTransformer):
    def __init__(self, parts: dict[str, Any]) -> None:
        self.parts = parts

    def visit_Name(self, node: ast.Name) -> Any:
        return self.parts.get(node.id, node)

    def visit_Expr(self, node: ast.Expr) -> Any:
        part = self.parts.get(getattr(node.value, "id", ""))
        return part if isinstance(part, list) else self.generic_visit(node)


def statements(template: str, at: Any, **parts: Any) -> Block:
    """Code in which the named placeholders are nodes or blocks. Tracebacks show it at the first line of `at`."""
    module = ast.parse(template)
    shown = getattr(at, "test", None) or getattr(at, "iter", at)
    for node in ast.walk(module):
        ast.copy_location(node, shown)
    return _Filler(parts).visit(module).body


def expression(template: str, at: Any, **parts: Any) -> Any:
    return statements(template, at, **parts)[0].value  # type: ignore[attr-defined]
