"""Checks gradients against finite differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorlet.core.conversion import convert_to_tensor
from tensorlet.core.dispatch import executing_eagerly
from tensorlet.core.gradients import dense
from tensorlet.core.tensor import EagerTensor
from tensorlet.transforms.gradients.tape import GradientTape


def _reals(tensor: Any) -> Any:
    """A new flat array, in which a complex number is two items."""
    return np.array(tensor).reshape(-1).view(tensor.dtype.real_dtype.numpy)


def _like(tensor: Any, reals: Any) -> EagerTensor:
    return EagerTensor(reals.view(tensor.dtype.numpy).reshape(tensor._shape), tensor.dtype)


def _theoretical(f: Callable[..., Any], xs: list[Any]) -> list[Any]:
    with GradientTape(persistent=True) as tape:
        tape.watch(xs)
        y = convert_to_tensor(f(*xs))
    count = _reals(y).size
    jacobians = [np.zeros((count, _reals(x).size), x.dtype.real_dtype.numpy) for x in xs]
    for row in range(count):
        seed = _like(y, (np.arange(count) == row).astype(y.dtype.real_dtype.numpy))
        for jacobian, x, grad in zip(jacobians, xs, map(dense, tape.gradient(y, xs, seed, "zero"))):
            if grad.shape != x.shape:
                raise ValueError(f"The gradient of an input of shape {x.shape} has the shape {grad.shape}.")
            jacobian[row] = _reals(grad)
    return jacobians


def _numerical(f: Callable[..., Any], xs: list[Any], index: int, delta: float, like: Any) -> Any:
    def at(column: int, step: float) -> Any:
        reals = _reals(xs[index])
        reals[column] += step
        moved = [*xs[:index], _like(xs[index], reals), *xs[index + 1 :]]
        return _reals(convert_to_tensor(f(*moved))).astype(np.float64)

    jacobian = np.zeros_like(like)
    for column in range(jacobian.shape[1]):
        jacobian[:, column] = (at(column, delta) - at(column, -delta)) / (2 * delta)
    return jacobian


def compute_gradient(
    f: Callable[..., Any], x: Sequence[Any], delta: float | None = None
) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """The Jacobians of `f(*x)` by each argument: from its gradient, and from central differences.

    Each has one row for each element of the result, and one column for each element of the argument.
    """
    if not isinstance(x, list | tuple):
        raise ValueError(f"`x` must be a list or a tuple of the arguments of `f`, not a {type(x).__name__}.")
    if not executing_eagerly():
        raise RuntimeError("tf.test.compute_gradient needs eager execution.")
    xs = [EagerTensor(np.array(tensor), tensor.dtype) for tensor in map(convert_to_tensor, x)]
    for tensor in xs:
        if tensor.dtype.kind not in ("float", "complex"):
            raise ValueError(f"Cannot compute a gradient for an argument of dtype {tensor.dtype.name}.")
    theoretical = _theoretical(f, xs)
    step = 2**-10 if delta is None else delta
    return tuple(theoretical), tuple(_numerical(f, xs, i, step, like) for i, like in enumerate(theoretical))
