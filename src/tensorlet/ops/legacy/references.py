"""Reference variables. They have no kernels: `graph.passes.references` turns them into resource ops."""

from __future__ import annotations

from typing import Any

from tensorlet.core import shapes
from tensorlet.core.definition import OpDef
from tensorlet.core.facts import Fact

_SHARING = "shape: shape, dtype: type, container: str = '', shared_name: str = ''"
_NUMBERS = "T: numbers|quantized, "
_SCATTER = "(ref: ref T, indices: Tindices, updates: T; {}Tindices: indices, use_locking: bool = {}"
_MASKS = ", ".join(
    f"{name}_mask: int = 0" for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
)


def _define(signature: str, shape: Any, state: Any = "writes") -> None:
    OpDef(signature, shape=shape, state=state, differentiable=False)


def _define_update(parameters: str, shape: Any = lambda ref, *rest: ref.shape) -> None:
    _define(parameters + ") -> output_ref: ref T", shape)


def _assigned_shape(ref: Fact, value: Fact, *, validate_shape: bool = True) -> shapes.Shape:
    return shapes.merge(ref.shape, value.shape) if validate_shape else value.shape


# The first version could not tell a scalar from an unknown shape.
_define(f"Variable(; {_SHARING}) -> ref: ref dtype", lambda *, shape: shape or None, "reads")
_define(f"VariableV2(; {_SHARING}) -> ref: ref dtype", lambda *, shape: shape, "reads")
_define(
    "TemporaryVariable(; shape: shape, dtype: type, var_name: str = '') -> ref: ref dtype",
    lambda *, shape: shape,
    "reads",
)
_define("DestroyTemporaryVariable(ref: ref T; var_name: str) -> value: T", lambda ref: ref.shape)
_define("IsVariableInitialized(ref: ref dtype) -> is_initialized: bool", lambda ref: (), "reads")
_define("CountUpTo(ref: ref T; limit: int, T: indices) -> output: T", lambda ref: ())

_define_update(
    "Assign(ref: ref T, value: T; validate_shape: bool = True, use_locking: bool = True", _assigned_shape
)
_define_update(
    f"StridedSliceAssign(ref: ref T, begin: Index, end: Index, strides: Index, value: T; Index: indices, {_MASKS}"
)
_define_update("ScatterUpdate" + _SCATTER.format("", True))
_define_update("ScatterNdUpdate" + _SCATTER.format("", True) + ", bad_indices_policy: str = ''")
for _name in ("Add", "Sub"):
    _define_update(
        f"Assign{_name}(ref: ref T, value: T; {_NUMBERS}use_locking: bool = False", _assigned_shape
    )
for _name in ("Add", "Sub", "Mul", "Div"):
    _define_update(f"Scatter{_name}" + _SCATTER.format(_NUMBERS, False))
for _name in ("Min", "Max"):
    _define_update(f"Scatter{_name}" + _SCATTER.format("T: floats|indices, ", False))
for _name in ("Add", "Sub", "Min", "Max"):
    _define_update(f"ScatterNd{_name}" + _SCATTER.format(_NUMBERS, False) + ", bad_indices_policy: str = ''")
