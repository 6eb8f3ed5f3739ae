"""Objects that checkpoints and SavedModels follow from one to the next."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.tensor import EagerTensor, Tensor
from tensorlet.files import paths
from tensorlet.graph.scopes import init_scope
from tensorlet.saving.containers import Awaiting, watched


class Trackable(Awaiting):
    """A node of an object graph. A subclass overrides what it has: children, values or slots."""

    #: Put before each name of `_serialize_to_tensors` in a checkpoint: "table" for a mutable table.
    _saveable_name = ""

    def _trackable_children(self) -> dict[str, Any]:
        """Possible children by name. Values that cannot be saved are passed over later."""
        return {}

    def _serialize_to_tensors(self) -> dict[str, Tensor]:
        """This object's own state, made with ops so that it can be traced.

        A mutable table gives `{"-keys": keys, "-values": values}`.
        """
        return {}

    @property
    def _has_tensors(self) -> bool:
        return type(self)._serialize_to_tensors is not Trackable._serialize_to_tensors

    def _restore_from_tensors(self, restored_tensors: dict[str, Tensor]) -> Any:
        """Takes back, with ops, what `_serialize_to_tensors` gave."""
        raise NotImplementedError(f"{type(self).__name__} saves tensors but cannot restore them.")

    def _slot_variables(self) -> Iterator[tuple[Any, str, Any]]:
        """An optimizer's `(variable, slot name, slot)` triples. It reports new ones to `_slot_created`."""
        return iter(())

    def _slot_created(self, variable: Any, slot_name: str, slot: Any) -> None:
        self._arrived((id(variable), slot_name), slot)

    def __getstate__(self) -> Any:
        """A copy does not take part in a restore that is under way."""
        held: Any = super().__getstate__()
        return {name: held[name] for name in held if name != "_awaited"} if isinstance(held, dict) else held


class AutoTrackable(Trackable):
    """Its children are its attributes: variables, other trackables, and lists, tuples and dicts of them.

    An attribute that is set after a restore takes its value from that checkpoint at once.
    """

    #: Attributes that are not children.
    _untracked: frozenset[str] = frozenset()

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, list | dict | tuple) and name not in self._untracked:
            value = watched(value)
        object.__setattr__(self, name, self._arrived(name, value) if self._awaited else value)

    def _trackable_children(self) -> dict[str, Any]:
        hidden = self._untracked | {"_awaited"}
        return {name: value for name, value in vars(self).items() if name not in hidden}


class TrackableResource(AutoTrackable):
    """Owns a resource such as a table. A SavedModel stores the three methods below as functions.

    They are traced when it is saved, so they use only ops, and reach the resource by `resource_handle`.
    """

    _resource_handle: Any = None

    def __init__(self, device: str = "") -> None:
        self._resource_device = device

    def _create_resource(self) -> Any:
        """Gives the handle of a new resource."""
        raise NotImplementedError(f"{type(self).__name__} must define _create_resource.")

    def _initialize(self) -> Any:
        """Fills the resource. A loader calls it once."""

    def _destroy_resource(self) -> Any:
        """Frees the resource."""

    @property
    def resource_handle(self) -> Any:
        """The handle, made on first use."""
        if self._resource_handle is None:
            with init_scope():
                self._resource_handle = self._create_resource()
        return self._resource_handle


class AssetPath(EagerTensor):
    """The path of an asset. A traced function captures it, where it would copy a plain small tensor."""

    __slots__ = ()


class Asset(Trackable):
    """A file that is copied into a SavedModel. `asset_path` is wherever the file is now."""

    def __init__(self, path: Any) -> None:
        if isinstance(path, Tensor):
            if path.dtype is not dtypes.string or path._shape != () or not isinstance(path, EagerTensor):
                raise TypeError(f"The path of an asset must be one known string, not {path!r}.")
            path = path.numpy()
        text = paths.as_text(path).encode("utf-8", "surrogateescape")
        self._path = AssetPath(np.array(text, object), dtypes.string)

    @property
    def asset_path(self) -> Tensor:
        """The file's path, as a string tensor."""
        return self._path

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> Tensor:
        return self._path
