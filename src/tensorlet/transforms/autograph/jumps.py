"""Replaces `break`, `continue` and `return` by flags and `if` statements, which a graph can express."""

from __future__ import annotations

import ast
import itertools
from typing import Any, NamedTuple

from tensorlet.transforms.autograph.syntax import (
    LOOPS,
    RUNTIME,
    Block,
    blocks_of,
    holds,
    own_nodes,
    statements,
)

RESULT, RETURNED = f"{RUNTIME}result", f"{RUNTIME}returned"
#: The start of the name of a flag that says that the rest of an iteration is to be skipped.
SKIP = f"{RUNTIME}skip"
_JUMPS = (ast.Break, ast.Continue, ast.Return)


class _Loop(NamedTuple):
    skip: str
    stop: str


def _escapes(block: Block, kinds: tuple[type, ...]) -> bool:
    """Whether a jump of these kinds can leave the block."""
    for statement in block:
        if isinstance(statement, kinds):
            return True
        if isinstance(statement, LOOPS):
            if _escapes(statement.orelse, kinds) or (
                ast.Return in kinds and holds(statement.body, ast.Return)
            ):
                return True
        elif any(_escapes(inner, kinds) for inner in blocks_of(statement)):
            return True
    return False


def _always_leaves(block: Block) -> bool:
    for statement in block:
        if isinstance(statement, (*_JUMPS, ast.Raise)):
            return True
        if (
            isinstance(statement, ast.If)
            and _always_leaves(statement.body)
            and _always_leaves(statement.orelse)
        ):
            return True
        endless = isinstance(statement, ast.While) and getattr(statement.test, "value", None) in (True, 1)
        if endless and not _escapes(statement.body, (ast.Break,)):  # type: ignore[attr-defined]
            return True
    return False


def can_lower(body: Block) -> bool:
    """A jump out of a `finally` block drops an exception, which a flag would not."""
    return not any(_escapes(getattr(node, "finalbody", []), _JUMPS) for node in own_nodes(body))


class _Lowering:
    def __init__(self, returns: bool) -> None:
        self.kinds: tuple[type, ...] = _JUMPS if returns else (ast.Break, ast.Continue)
        self.loops: list[_Loop] = []
        self.numbers = itertools.count()

    def guarded(self, block: Block, at: Any, flag: str | None = None) -> Block:
        """Runs a block unless a jump was made. Stating the flag in each branch often makes it a Python value."""
        flag = flag or (self.loops[-1].skip if self.loops else RETURNED)
        template = f"if {flag}:\n {flag} = True\nelse:\n {flag} = False\n BLOCK"
        return statements(template, at, BLOCK=block) if block else []

    def block(self, block: Block) -> Block:
        lowered: Block = []
        for index, statement in enumerate(block):
            if not _escapes([statement], self.kinds):
                lowered += self.statement(statement)
                continue
            rest = [] if _always_leaves([statement]) else block[index + 1 :]
            if isinstance(statement, ast.If) and _always_leaves(statement.body):
                statement.orelse, rest = statement.orelse + rest, []
            elif isinstance(statement, ast.If) and _always_leaves(statement.orelse):
                statement.body, rest = statement.body + rest, []
            return lowered + self.statement(statement) + self.guarded(self.block(rest), statement)
        return lowered

    def statement(self, node: Any) -> Block:
        if isinstance(node, self.kinds):
            return self.jump(node)
        if isinstance(node, LOOPS):
            return self.loop(node)
        guards_else = hasattr(node, "handlers") and _escapes(node.body, self.kinds)
        for block in blocks_of(node):
            block[:] = self.block(block)
        if guards_else:
            node.orelse = self.guarded(node.orelse, node)
        return [node]

    def jump(self, node: Any) -> Block:
        if isinstance(node, ast.Return):
            flags = " = ".join([RETURNED, *(flag for loop in self.loops for flag in loop)])
            value = node.value or ast.copy_location(ast.Constant(None), node)
            return statements(f"{RESULT} = VALUE\n{flags} = True", node, VALUE=value)
        flags = " = ".join(self.loops[-1]) if isinstance(node, ast.Break) else self.loops[-1].skip
        return statements(f"{flags} = True", node)

    def loop(self, node: Any) -> Block:
        number = next(self.numbers)
        flags = _Loop(f"{SKIP}{number}", f"{RUNTIME}stop{number}")
        jumps = _escapes(node.body, self.kinds)
        stops = _escapes(node.body, tuple(kind for kind in self.kinds if kind is not ast.Continue))
        first = node.body[0]
        is_options = isinstance(first, ast.Expr) and isinstance(first.value, ast.Call)
        if is_options and ast.unparse(first.value.func).endswith("set_loop_options"):
            node.options, node.body = first.value, node.body[1:] or statements("pass", node)
        self.loops.append(flags)
        node.body = statements(f"{flags.skip} = False", node) * jumps + self.block(node.body)
        self.loops.pop()
        after, node.orelse = self.block(node.orelse), []
        if not stops:
            return [node, *after]
        node.stop = flags.stop
        return [*statements(f"{flags.stop} = False", node), node, *self.guarded(after, node, flags.stop)]


def lower_jumps(function: ast.FunctionDef) -> None:
    """Rewrites a function's body. A loop that can be left gets `stop`, the name of the flag that ends it."""
    body = function.body
    returns = any(holds([node], ast.Return) for node in own_nodes(body) if isinstance(node, (ast.If, *LOOPS)))
    if not returns:
        function.body = _Lowering(False).block(body)
        return
    last = body[-1]
    lowered = _Lowering(True).block(body + statements("return None", last))
    function.body = statements(f"{RETURNED} = False\nBLOCK\nreturn {RESULT}", last, BLOCK=lowered)
