"""`tensorlet run`."""

from __future__ import annotations

import os
from typing import Annotated

from tensorlet.cli import options
from tensorlet.cli.arguments import Option


def run(
    model: options.Model,
    inputs: options.Inputs = None,
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="FILE", help="A .npz, .jsonl or .csv file for the outputs."),
    ] = None,
    batch: Annotated[int | None, Option(min=1, metavar="ROWS", help="How many rows go in one call.")] = None,
    keep: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="A column to copy to the output, such as an id."),
    ] = None,
    random: Annotated[bool, Option("--random", help="Make up the inputs that are not given.")] = False,
    signature: options.Signature = None,
    tags: options.Tags = None,
    feeds: options.Feeds = None,
    fetches: options.Fetches = None,
    checkpoint: options.Checkpoint = None,
    columns: options.Columns = None,
    decimal: options.DecimalMark = None,
    encoding: options.Encoding = None,
    may_round: options.MayRound = False,
    fit_images: options.FitImages = False,
    pixels: options.Pixels = None,
) -> None:
    """Run a model on arrays, tables, text, images or sound."""
    from tensorlet.cli import locating, writing
    from tensorlet.cli.models import open_model
    from tensorlet.cli.reading.batches import read_batches, refuse_missing
    from tensorlet.cli.reading.made_up import filled
    from tensorlet.cli.terminal import progress_bar

    reading = options.reading_from(columns, decimal, encoding, may_round, fit_images, pixels)
    reading.batch, reading.keep = batch, options.names_in(keep)
    given = [text for argument in inputs or () for text in (argument, argument.partition("=")[2]) if text]
    if output and any(
        os.path.exists(text) and os.path.realpath(text) == os.path.realpath(output) for text in given
    ):
        raise ValueError(f"The output would replace the input {output}. Give it another name.")
    write = writing.choose_writer(output)
    ports, call = open_model(options.choose(model, signature, tags, feeds, fetches, checkpoint))

    def results() -> writing.Results:
        with progress_bar(is_wanted=output is not None) as advance:
            for item in read_batches(inputs or [], ports, reading):
                if not random:
                    refuse_missing(ports, item)
                with (
                    filled(ports, item, batch) as tensors,
                    locating.explaining(model, checkpoint),
                    item.blamed(),
                ):
                    outputs = call(tensors)
                yield writing.result_of(item, outputs)
                advance(len(item.rows), reading.progress())

    write(results())
