"""`tensorlet convert`."""

from __future__ import annotations

from typing import Annotated

from tensorlet.cli import options
from tensorlet.cli.arguments import Argument


def convert(
    model: options.Model,
    target: Annotated[
        str,
        Argument(
            help="A .pb or .pbtxt file for a frozen graph, a folder for a SavedModel, "
            "or a .safetensors or .npz file for the weights."
        ),
    ],
    signature: options.Signature = None,
    tags: options.Tags = None,
    feeds: options.Feeds = None,
    fetches: options.Fetches = None,
    checkpoint: options.Checkpoint = None,
) -> None:
    """Freeze a model, make a TensorFlow 2 SavedModel of it, or export its weights."""
    from tensorlet.cli import converting
    from tensorlet.cli.terminal import plain

    summary = converting.convert(options.choose(model, signature, tags, feeds, fetches, checkpoint), target)
    print(plain(f"Wrote {target}. {summary}"))
