"""From a code object to its syntax tree, and back."""

from __future__ import annotations
import __future__

import ast
import dis
import linecache
import warnings
from collections import defaultdict
from copy import deepcopy
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

from tensorlet.transforms.autograph.syntax import RUNTIME, statements

_OPERATOR_CODES = (dis.opmap["BINARY_OP"], dis.opmap["COMPARE_OP"])


class Source(NamedTuple):
    #: A `def` or a `lambda`.
    node: Any
    #: That of the innermost class around it, or empty.
    class_name: str


@lru_cache(maxsize=32)
def _functions_in(text: str) -> dict[tuple[str, int], list[Source]]:
    """A file's functions, by the name and first line that their code objects have."""
    found = defaultdict(list)
    stack: list[tuple[Any, str]] = [(ast.parse(text), "")]
    while stack:
        node, class_name = stack.pop()
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            first = min(item.lineno for item in (node, *getattr(node, "decorator_list", ())))
            found[getattr(node, "name", "<lambda>"), first].append(Source(node, class_name))
        inner = node.name if isinstance(node, ast.ClassDef) else class_name
        stack.extend((child, inner) for child in ast.iter_child_nodes(node))
    return found


def _closeness(code: CodeType, node: Any) -> tuple[int, int, int]:
    """Tells lambdas on one line apart: the right one is the innermost that holds the most instructions."""
    body = node.body if isinstance(node, ast.Lambda) else node
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    spans = [span for span in code.co_positions() if None not in span and span[2:] != (0, 0)]
    return sum(start <= (a, c) and (b, d) <= end for a, b, c, d in spans), *start


def _outline(code: CodeType) -> tuple[Any, ...]:
    """What an edit of the source would almost always change, and the code around the function cannot."""
    constants = [_outline(item) if isinstance(item, CodeType) else repr(item) for item in code.co_consts]
    operators = [pair for pair in zip(code.co_code[::2], code.co_code[1::2]) if pair[0] in _OPERATOR_CODES]
    named = [item for item in constants if "<locals>" not in item]
    return code.co_names, code.co_varnames, named, operators


def _rewritten_by_pytest(code: CodeType) -> bool:
    return "@pytest_ar" in code.co_names or any(
        isinstance(item, CodeType) and _rewritten_by_pytest(item) for item in code.co_consts
    )


def find(code: CodeType, namespace: dict[str, Any]) -> Source | None:
    """A private copy of a function's tree. None if its source is unavailable, or has changed since it was run."""
    try:
        with warnings.catch_warnings(action="ignore"):
            text = "".join(linecache.getlines(code.co_filename, namespace))
            candidates = _functions_in(text).get((code.co_name, code.co_firstlineno))
            if not candidates:
                return None
            source = max(candidates, key=lambda candidate: _closeness(code, candidate.node))
            same = _rewritten_by_pytest(code) or _outline(compiled(deepcopy(source), code)) == _outline(code)
    except (SyntaxError, ValueError):
        return None
    return deepcopy(source) if same else None


def _inner_code(code: CodeType) -> CodeType:
    """The code of the last function or class that this code defines."""
    return [item for item in code.co_consts if isinstance(item, CodeType)][-1]


def compiled(source: Source, original: CodeType) -> CodeType:
    """The code of a tree, in which the original's free variables and `RUNTIME` are free."""
    node, class_name = source
    if isinstance(node, ast.FunctionDef):
        # Under its own name, the function would shadow the global that it calls to recurse.
        node.name, node.decorator_list, node.type_params = f"{RUNTIME}function", [], []  # type: ignore[attr-defined]
    body = [node if isinstance(node, ast.stmt) else ast.Expr(node)]
    free = ", ".join([RUNTIME, *original.co_freevars])
    body = statements(f"def {RUNTIME}closure({free}):\n BODY", node, BODY=body)
    if class_name:
        # Private names are mangled with the name of the class.
        body = statements(f"class {class_name}:\n BODY", node, BODY=body)
    module = ast.fix_missing_locations(ast.Module(body, []))
    flags = original.co_flags & __future__.annotations.compiler_flag
    code = compile(module, original.co_filename, "exec", flags, dont_inherit=True)
    for _ in range(3 if class_name else 2):
        code = _inner_code(code)
    return code.replace(co_name=original.co_name, co_qualname=original.co_qualname)
