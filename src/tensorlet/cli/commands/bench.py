"""`tensorlet bench`."""

from __future__ import annotations

import json
from typing import Annotated

from tensorlet.cli import options
from tensorlet.cli.arguments import Option


def bench(
    model: options.Model,
    inputs: options.Inputs = None,
    batch: Annotated[
        int | None, Option(min=1, metavar="ROWS", help="The size of the batch. 1 for random inputs.")
    ] = None,
    seconds: Annotated[float, Option(min=0, help="How long to keep calling.")] = 2.0,
    top: Annotated[int, Option(min=0, metavar="COUNT", help="How many of the slowest kernels to list.")] = 20,
    as_json: Annotated[bool, Option("--json", help="Print JSON, with every kernel.")] = False,
    trace: Annotated[
        str | None, Option(metavar="FILE", help="Also write a Chrome trace of one call.")
    ] = None,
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
    """Time a model, and show where the time goes. Inputs that are not given are random."""
    from tensorlet.cli import timing
    from tensorlet.files import access

    reading = options.reading_from(columns, decimal, encoding, may_round, fit_images, pixels)
    choice = options.choose(model, signature, tags, feeds, fetches, checkpoint)
    found = timing.measure(choice, inputs or [], reading, batch, seconds)
    if trace is not None:
        access.write_bytes(trace, json.dumps(timing.chrome_trace(found)).encode())
    if as_json:
        print(json.dumps(found, indent=2))
    else:
        timing.show(found, top)
