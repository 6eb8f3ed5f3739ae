"""Rewrites a function so that its control flow and its calls go through `operators`.

The blocks of an `if` or a loop become nested functions that share the variables through `nonlocal`.
"""

from __future__ import annotations

import ast
import itertools
from copy import deepcopy
from typing import Any

from tensorlet.transforms.autograph import analysis, jumps
from tensorlet.transforms.autograph.analysis import Names
from tensorlet.transforms.autograph.syntax import RUNTIME, Block, expression, holds, statements


def _lazy(node: Any) -> bool:
    """Whether an expression means the same inside a lambda."""
    return not holds([node], ast.NamedExpr)


def _declaration(keyword: str, names: Names, at: Any) -> Block:
    return statements(f"{keyword} {', '.join(sorted(names))}", at) if names else []


def is_convertible(function: Any) -> bool:
    body = function.body if isinstance(function.body, list) else [function.body]
    unwanted = any(
        ast.unparse(item).removesuffix("()").endswith("do_not_convert")
        for item in getattr(function, "decorator_list", ())
    )
    return not unwanted and not holds(body, ast.Yield, ast.YieldFrom) and jumps.can_lower(body)


class _Rewriter(ast.NodeTransformer):
    """Rewrites the code of one function."""

    def __init__(self, function: Any, class_name: str) -> None:
        body = function.body if isinstance(function.body, list) else [function.body]
        self.class_name = class_name
        self.first_parameter = next(
            (item.arg for item in function.args.posonlyargs + function.args.args), None
        )
        self.globals, self.nonlocals = (analysis.declared(body, kind) for kind in (ast.Global, ast.Nonlocal))
        self.closed_over = analysis.read_by_closures(body)
        self.closure_writes = analysis.written_by_closures(body)
        self.numbers = itertools.count()

    def written(self, roots: list[Any]) -> Names:
        """The names that code assigns, itself or through the local functions that it uses."""
        used = (self.closure_writes.get(name, ()) for name in analysis.read(roots))
        return analysis.written(roots).union(*used)

    def block(self, block: Block) -> Block:
        results = map(self.visit, block)
        return [item for result in results for item in (result if isinstance(result, list) else [result])]

    def mangled(self, name: str) -> str:
        private = self.class_name and name.startswith("__") and not name.endswith("__")
        return f"_{self.class_name.lstrip('_')}{name}" if private else name

    def state(self, node: Any, roots: list[Any], names: Names) -> Any:
        """The arguments of `operators.State`, which are worked out only if a tensor steers the statement."""
        outer = self.globals | self.nonlocals
        sets: Any = node.live_after | outer, getattr(node, "live_inside", frozenset()), self.closed_over
        lists = ", ".join(repr(tuple(map(self.mangled, sorted(names & chosen)))) for chosen in (names, *sets))
        places = []
        for label, target, whole in analysis.written_places(roots):
            kind, key = "whole", ast.Constant(None)
            if isinstance(target, ast.Attribute):
                kind, key = "attribute", ast.Constant(self.mangled(target.attr))
            elif not whole:
                kind, key = "item", deepcopy(target.slice)
            template = f"({label!r}, {kind!r}, lambda: (OWNER, KEY))"
            places.append(expression(template, node, OWNER=deepcopy(target.value), KEY=key))
        for text in analysis.changed_in_place(roots):
            places.append(expression(f"({text!r}, 'watched', lambda: ({text}, None))", node))
        return expression(f"lambda: ({lists}, PLACES)", node, PLACES=ast.List(places, ast.Load()))

    def define(self, role: str, parameters: str, body: Block, names: Names, at: Any) -> tuple[str, Block]:
        name = f"{RUNTIME}{role}{next(self.numbers)}"
        shared = _declaration("global", self.globals, at) + _declaration("nonlocal", names - self.globals, at)
        return name, statements(
            f"def {name}({parameters}):\n BODY", at, BODY=shared + body or statements("pass", at)
        )

    def visit_If(self, node: ast.If) -> Block:
        roots = node.body + node.orelse
        names = self.written(roots)
        state = self.state(node, roots, names)
        then_name, then_code = self.define("if_body", "", self.block(node.body), names, node)
        else_name, else_code = self.define("else_body", "", self.block(node.orelse), names, node)
        call = f"{RUNTIME}.if_statement(TEST, {then_name}, {else_name}, STATE)"
        return (
            then_code + else_code + statements(call, node, TEST=self.visit(deepcopy(node.test)), STATE=state)
        )

    def loop_parts(self, node: Any, header: Any) -> tuple[Names, dict[str, Any]]:
        roots = [header, *node.body]
        names = self.written(roots)
        options = ast.Constant(None)
        if call := getattr(node, "options", None):
            call.func = expression(f"{RUNTIME}.LoopOptions", call)
            options = expression("lambda: CALL", call, CALL=call)
        stop = expression(f"lambda: {node.stop}" if hasattr(node, "stop") else "None", node)
        return names, {"STATE": self.state(node, roots, names), "STOP": stop, "OPTIONS": options}

    def visit_While(self, node: ast.While) -> Block:
        names, parts = self.loop_parts(node, node.test)
        test = statements("return TEST", node, TEST=self.visit(deepcopy(node.test)))
        test_name, test_code = self.define("loop_test", "", test, names, node)
        body_name, body_code = self.define("loop_body", "", self.block(node.body), names, node)
        call = f"{RUNTIME}.while_statement({test_name}, {body_name}, STOP, STATE, OPTIONS)"
        return test_code + body_code + statements(call, node, **parts)

    def visit_For(self, node: ast.For) -> Block:
        names, parts = self.loop_parts(node, node.target)
        body = statements(f"TARGET = {RUNTIME}item", node, TARGET=node.target) + self.block(node.body)
        body_name, body_code = self.define("loop_body", f"{RUNTIME}item", body, names, node)
        call = f"{RUNTIME}.for_statement(ITEMS, {body_name}, STOP, STATE, OPTIONS)"
        return body_code + statements(call, node, ITEMS=self.visit(deepcopy(node.iter)), **parts)

    def visit_Assert(self, node: ast.Assert) -> Any:
        if not _lazy(node):
            return self.generic_visit(node)
        message = self.visit(node.msg) if node.msg else None
        template = f"assert {RUNTIME}.asserted(TEST, lambda: {'MESSAGE' if message else 'None'})"
        [checked] = statements(template, node, TEST=self.visit(node.test), MESSAGE=message)
        checked.msg = deepcopy(message)  # type: ignore[attr-defined]
        return checked

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Block:
        # A nonlocal name cannot be annotated, and a function never evaluates the annotation.
        if node.value is None:
            return statements("pass", node)
        return statements(
            "TARGET = VALUE", node, TARGET=self.visit(node.target), VALUE=self.visit(node.value)
        )

    def visit_Global(self, node: Any) -> Block:
        return statements("pass", node)

    visit_Nonlocal = visit_Global

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        self.generic_visit(node)
        if not _lazy(node.body) or not _lazy(node.orelse):
            return node
        template = f"{RUNTIME}.if_expression(TEST, lambda: THEN, lambda: ELSE)"
        return expression(template, node, TEST=node.test, THEN=node.body, ELSE=node.orelse)

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        self.generic_visit(node)
        if not all(map(_lazy, node.values[1:])):
            return node
        template = f"{RUNTIME}.{'and_' if isinstance(node.op, ast.And) else 'or_'}(LEFT, lambda: RIGHT)"
        result = node.values[-1]
        for value in reversed(node.values[:-1]):
            result = expression(template, node, LEFT=value, RIGHT=result)
        return result

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        self.generic_visit(node)
        return (
            expression(f"{RUNTIME}.not_(X)", node, X=node.operand) if isinstance(node.op, ast.Not) else node
        )

    def visit_Compare(self, node: ast.Compare) -> Any:
        self.generic_visit(node)
        return self.chain(node, node.left, 0) if _lazy(node) else node

    def chain(self, node: ast.Compare, left: Any, index: int) -> Any:
        """`a < b < c` as `a < b and b < c`, with `b` worked out once."""
        operator, right = node.ops[index], node.comparators[index]
        if index == len(node.ops) - 1:
            return ast.copy_location(ast.Compare(left, [operator], [right]), node)
        first, second = f"{RUNTIME}left", f"{RUNTIME}right"
        test = ast.Compare(expression(first, node), [operator], [expression(second, node)])
        rest = self.chain(node, expression(second, node), index + 1)
        template = f"(lambda {first}, {second}: {RUNTIME}.and_(TEST, lambda: REST))(LEFT, RIGHT)"
        return expression(template, node, TEST=test, REST=rest, LEFT=left, RIGHT=right)

    def visit_Call(self, node: ast.Call) -> Any:
        self.generic_visit(node)
        if (
            getattr(node.func, "id", None) == "super"
            and not node.args
            and self.class_name
            and self.first_parameter
        ):
            return expression(f"super(__class__, {self.first_parameter})", node)
        node.func = expression(f"{RUNTIME}.converted(FUNCTION)", node.func, FUNCTION=node.func)
        return node

    def visit_FunctionDef(self, node: Any) -> Any:
        return rewrite(node, self.class_name) if is_convertible(node) else node

    visit_Lambda = visit_FunctionDef

    def visit_ClassDef(self, node: Any) -> Any:
        # Methods are converted when they are called.
        return node

    visit_AsyncFunctionDef = visit_ClassDef


def rewrite(function: Any, class_name: str) -> Any:
    """Rewrites a `def` or a `lambda` in place. `class_name` is that of the innermost class around it, if any."""
    rewriter = _Rewriter(function, class_name)
    if isinstance(function, ast.Lambda):
        function.body = rewriter.visit(function.body)
        return function
    docstring = function.body[:1] if ast.get_docstring(function) else []
    own = analysis.written(function.body)
    jumps.lower_jumps(function)
    analysis.mark_live(function.body, frozenset())
    own = (own | analysis.written(function.body)) - rewriter.globals - rewriter.nonlocals
    # An annotation makes a name local without giving it a value.
    header = statements("\n".join(f"{name}: object" for name in sorted(own)), function.body[0])
    header += _declaration("global", rewriter.globals, function.body[0])
    header += _declaration("nonlocal", rewriter.nonlocals, function.body[0])
    function.body = docstring + header + rewriter.block(function.body)
    return function
