"""Finds out what a path holds, and opens it for running."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from tensorlet.core import errors
from tensorlet.core.specs import TensorSpec
from tensorlet.files import access, paths
from tensorlet.formats import checkpoints
from tensorlet.saving import layout

SAVED_MODEL = "SavedModel"
CHECKPOINT = "checkpoint"


class Signature(NamedTuple):
    """Something to run on named tensors, whatever kind of file it came from."""

    inputs: dict[str, TensorSpec]
    #: The inputs that have a default.
    optional: Collection[str]
    call: Callable[[dict[str, Any]], dict[str, Any]]


def locate(path: str) -> tuple[str, str]:
    """The kind of thing at a path, and the path by which it is opened."""
    folder, name = paths.split(path)
    if name in (layout.SAVED_MODEL_FILENAME_PB, layout.SAVED_MODEL_FILENAME_PBTXT) and access.exists(path):
        return SAVED_MODEL, folder or "."
    if layout.contains_saved_model(path):
        return SAVED_MODEL, path
    if access.is_directory(path):
        if latest := checkpoints.latest_checkpoint(path):
            return CHECKPOINT, latest
        raise errors.NotFoundError(f"The folder {path} holds neither a saved_model.pb nor a checkpoint.")
    if checkpoints.checkpoint_exists(paths.bundle_prefix(path)):
        return CHECKPOINT, paths.bundle_prefix(path)
    raise errors.NotFoundError(f"There is no file or folder at {path}.")


def _choose(signatures: Collection[str], name: str | None) -> str:
    if name is None and len(signatures) == 1:
        return next(iter(signatures))
    name = name or layout.DEFAULT_SERVING_SIGNATURE_DEF_KEY
    if name not in signatures:
        offer = f"Choose one with --signature: {', '.join(signatures)}." if signatures else "It has none."
        raise ValueError(f"The model has no signature {name!r}. {offer}")
    return name


def open_signature(path: str, name: str | None, tags: list[str] | None) -> Signature:
    from tensorlet.saving.loading.loader import load

    kind, path = locate(path)
    if kind != SAVED_MODEL:
        raise ValueError(f"{path} is not a SavedModel, and so has no signature to run.")
    signatures = load(path, tags).signatures
    function = signatures[_choose(signatures, name)]
    defaults = function.parameters.defaults
    return Signature(function._flat_specs, defaults, lambda tensors: function(**tensors))
