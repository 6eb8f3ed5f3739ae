"""Starting a new model's variables from another model's checkpoint."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from tensorlet.api.checkpoint_files import latest_checkpoint, load_checkpoint
from tensorlet.api.v1.variables import global_variables
from tensorlet.core.registry import raw
from tensorlet.files import access, paths
from tensorlet.runtime.variables import Variable


def _pairs(stored: str, target: Any) -> Iterator[tuple[str, Variable]]:
    """The variables that one item of an assignment map means, each after its name in the checkpoint."""
    if isinstance(target, Variable):
        yield stored, target
        return
    if not isinstance(target, str):
        raise TypeError(f"'{stored}' must map to a variable, a variable's name or a scope, not {target!r}.")
    by_name = {variable.name.partition(":")[0]: variable for variable in global_variables()}
    if target in by_name:
        yield stored, by_name[target]
        return
    if not stored.endswith("/"):
        raise ValueError(f"There is no variable '{target}'. A scope is mapped as in {{'old/': 'new/'}}.")
    scope = f"{target.rpartition('/')[0]}/".removeprefix("/")
    for name, variable in by_name.items():
        if name.startswith(scope):
            yield stored.removeprefix("/") + name.removeprefix(scope), variable


def init_from_checkpoint(ckpt_dir_or_file: Any, assignment_map: Any) -> None:
    """Makes variables' initializers read a checkpoint. The map leads from its names or scopes to the graph's."""
    reader, prefix = load_checkpoint(ckpt_dir_or_file), paths.as_text(ckpt_dir_or_file)
    if access.is_directory(prefix):
        prefix = latest_checkpoint(prefix) or prefix
    stored_shapes = reader.get_variable_to_shape_map()
    items = assignment_map.items() if isinstance(assignment_map, Mapping) else assignment_map
    for name, variable in [pair for item in items for pair in _pairs(*item)]:
        if name not in stored_shapes:
            raise ValueError(f"The checkpoint {prefix} has no tensor '{name}' for '{variable.name}'.")
        if not variable.shape.is_compatible_with(stored_shapes[name]):
            raise ValueError(
                f"'{variable.name}' has the shape {variable.shape}, but '{name}' has {stored_shapes[name]}."
            )
        [value] = raw.RestoreV2(prefix, [name], [""], dtypes=[variable.dtype.base_dtype])
        update = variable.assign(value, read_value=False)
        if variable.initializer is not None:
            variable.initializer, variable._initial_value = update, value
