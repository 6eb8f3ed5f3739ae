"""Options for saving and loading. One that would not be honoured is refused."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Mapping
from typing import Any


class VariablePolicy(enum.Enum):
    """What a SavedModel says of its variables' devices. Only NONE is supported."""

    NONE = None
    SAVE_VARIABLE_DEVICES = "save_variable_devices"
    EXPAND_DISTRIBUTED_VARIABLES = "expand_distributed_variables"


def _refuse(owner: object, **options: Any) -> None:
    for name, value in options.items():
        if value:
            raise NotImplementedError(f"{type(owner).__name__} does not support {name}={value!r}.")


def _other_host(device: str | None) -> str | None:
    """Files are always read and written by this process."""
    return device if device and "/job:" in device and "/job:localhost" not in device else None


def _distributed(policy: Any) -> Any:
    return None if getattr(policy, "value", policy) is None else policy


class CheckpointOptions:
    """Options for `tf.train.Checkpoint`. An asynchronous save is simply finished when it returns."""

    def __init__(
        self,
        experimental_io_device: str | None = None,
        experimental_enable_async_checkpoint: bool = False,
        experimental_write_callbacks: Iterable[Callable[..., Any]] | None = None,
        enable_async: bool = False,
        experimental_skip_slot_variables: bool = False,
        experimental_sharding_callback: Any = None,
    ) -> None:
        _refuse(
            self,
            experimental_io_device=_other_host(experimental_io_device),
            experimental_sharding_callback=experimental_sharding_callback,
        )
        self.experimental_io_device = experimental_io_device
        self.enable_async = experimental_enable_async_checkpoint or enable_async
        self.experimental_enable_async_checkpoint = self.enable_async
        self.experimental_write_callbacks = experimental_write_callbacks
        self.experimental_skip_slot_variables = experimental_skip_slot_variables


class LoadOptions:
    """Options for `tf.saved_model.load`."""

    def __init__(
        self,
        allow_partial_checkpoint: bool = False,
        experimental_io_device: str | None = None,
        experimental_skip_checkpoint: bool = False,
        experimental_variable_policy: Any = None,
        experimental_load_function_aliases: bool = False,
    ) -> None:
        _refuse(
            self,
            experimental_io_device=_other_host(experimental_io_device),
            experimental_variable_policy=_distributed(experimental_variable_policy),
        )
        self.allow_partial_checkpoint = allow_partial_checkpoint
        self.experimental_io_device = experimental_io_device
        self.experimental_skip_checkpoint = experimental_skip_checkpoint
        self.experimental_load_function_aliases = experimental_load_function_aliases


class SaveOptions:
    """Options for `tf.saved_model.save`."""

    def __init__(
        self,
        namespace_whitelist: list[str] | None = None,
        save_debug_info: bool = False,
        function_aliases: Mapping[str, Any] | None = None,
        experimental_debug_stripper: bool = False,
        experimental_io_device: str | None = None,
        experimental_variable_policy: Any = None,
        experimental_custom_gradients: bool = True,
        experimental_image_format: bool = False,
        experimental_skip_saver: bool = False,
        experimental_sharding_callback: Any = None,
        extra_tags: Iterable[str] | None = None,
    ) -> None:
        _refuse(
            self,
            save_debug_info=save_debug_info,
            experimental_debug_stripper=experimental_debug_stripper,
            experimental_io_device=_other_host(experimental_io_device),
            experimental_variable_policy=_distributed(experimental_variable_policy),
            experimental_image_format=experimental_image_format,
            experimental_sharding_callback=experimental_sharding_callback,
        )
        self.namespace_whitelist = namespace_whitelist
        self.function_aliases = dict(function_aliases or {})
        self.experimental_io_device = experimental_io_device
        self.experimental_custom_gradients = experimental_custom_gradients
        self.experimental_skip_saver = experimental_skip_saver
        self.extra_tags = list(extra_tags or ())
