"""`tensorlet run`."""

from __future__ import annotations

from typing import Annotated

import typer


def run(
    model: Annotated[str, typer.Argument(help="A SavedModel's folder.")],
    inputs: Annotated[
        list[str] | None,
        typer.Option(
            "--input",
            "-i",
            metavar="NAME=VALUE",
            help="A .npy file or a JSON literal for one input. A .npz file alone gives inputs by name.",
        ),
    ] = None,
    signature: Annotated[str | None, typer.Option(help="The signature, if not serving_default.")] = None,
    tags: Annotated[str | None, typer.Option(help="The graph's tags, separated by commas.")] = None,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", help="A .npz file for the outputs, instead of printing them."),
    ] = None,
) -> None:
    """Run one signature of a model."""
    from tensorlet.cli.inputs import read_inputs
    from tensorlet.cli.models import open_signature
    from tensorlet.cli.outputs import choose_writer

    write = choose_writer(output)
    chosen = open_signature(model, signature, None if tags is None else [t for t in tags.split(",") if t])
    write(chosen.call(read_inputs(inputs or [], chosen.inputs, chosen.optional)))
