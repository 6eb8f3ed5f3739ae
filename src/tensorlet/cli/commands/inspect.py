"""`tensorlet inspect`."""

from __future__ import annotations

import json
import shlex
from typing import Annotated, Any

import typer

from tensorlet.cli.terminal import Page, shape_text, size_text

_VARIABLES_SHOWN = 20


def inspect(
    path: Annotated[str, typer.Argument(help="A SavedModel's folder, or a checkpoint.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every variable.")] = False,
) -> None:
    """Show a model's signatures, variables and assets, and whether it can run."""
    from tensorlet.cli.describing import describe

    description = describe(path)
    if as_json:
        print(json.dumps(description, indent=2))
    else:
        _show(description)


def _tensor_row(role: str, name: str, tensor: dict[str, Any]) -> tuple[str, ...]:
    return role, name, tensor["dtype"], shape_text(tensor["shape"])


def _run_command(description: dict[str, Any], graph: dict[str, Any], name: str) -> str:
    words = ["tensorlet", "run", description["path"]]
    if len(description["graphs"]) > 1:
        words += ["--tags", ",".join(graph["tags"])]
    if len(graph["signatures"]) > 1 and name != "serving_default":
        words += ["--signature", name]
    for argument in graph["signatures"][name]["inputs"]:
        words += ["--input", f"{argument}={argument.replace('/', '_')}.npy"]
    return shlex.join(words)


def _show(description: dict[str, Any]) -> None:
    page = Page()
    page.line(f"{description['path']}: {description['kind']}", "bold")
    for graph in description["graphs"]:
        page.line(f"Tags: {', '.join(graph['tags'])}. Written by TensorFlow {graph['tensorflow_version']}.")
        for name, signature in graph["signatures"].items():
            page.heading(f"Signature {name}")
            page.rows(
                _tensor_row(role, *item)
                for role in ("input", "output")
                for item in signature[role + "s"].items()
            )
            if signature["unsupported_ops"]:
                page.line(f"  Cannot run. Unsupported ops: {', '.join(signature['unsupported_ops'])}", "red")
            else:
                page.line(f"  {_run_command(description, graph, name)}", "dim")
        if graph["assets"]:
            page.heading("Assets")
            page.rows([name] for name in graph["assets"])
    variables = list(description["variables"].items())
    page.heading(
        f"Variables: {len(variables)}, with {description['parameters']:,} parameters "
        f"in {size_text(description['bytes'])}"
    )
    page.rows(_tensor_row("", *item)[1:] for item in variables[:_VARIABLES_SHOWN])
    if len(variables) > _VARIABLES_SHOWN:
        page.line(f"  and {len(variables) - _VARIABLES_SHOWN} more, which --json lists", "dim")
