"""The square root, logarithm and exponential of a matrix, each worked out in complex128."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.core.arrays import Array
from tensorlet.core.definition import OpDef
from tensorlet.core.registry import raw
from tensorlet.ops.linalg.matrices import (
    adjoint,
    identity_like,
    matrix_op,
    size_of,
    split_square,
    square_shape,
)


def _matrix_function(name: str, types: str, function: Callable[[Array], Array]) -> OpDef:
    """A matrix that is not finite, or whose result does not exist in its dtype, gives NaN."""

    def kernel(x: Array) -> Array:
        split_square(x.shape)
        results = np.full_like(x, np.nan)
        for index in np.ndindex(x.shape[:-2]) if x.size else ():
            try:
                result = function(x[index].astype(complex))
            except (np.linalg.LinAlgError, ValueError, OverflowError):
                continue
            if x.dtype.kind == "c":
                results[index] = result
            elif np.abs(result.imag).max() <= 10 * np.finfo(x.dtype).eps ** 0.5 * np.abs(result).max():
                results[index] = result.real
        return results

    return matrix_op(f"{name}(input: T; T: {types}) -> output: T", square_shape)(kernel)


def _square_root(matrix: Array) -> Array:
    values, vectors = np.linalg.eig(matrix)
    if np.linalg.cond(vectors) < 1e4:
        return np.linalg.solve(vectors.T, (vectors * np.sqrt(values)).T).T
    # The eigenvectors are nearly dependent, which Denman and Beavers' iteration does not mind.
    root, inverse_root = matrix, np.eye(len(matrix))
    for _ in range(100):
        root, inverse_root = (
            (root + np.linalg.inv(inverse_root)) / 2,
            (inverse_root + np.linalg.inv(root)) / 2,
        )
        if np.abs(root @ root - matrix).max() <= 1e-13 * len(matrix) * np.abs(root).max() ** 2:
            return root
    raise np.linalg.LinAlgError


def _logarithm(matrix: Array) -> Array:
    """Takes square roots until the series for log(1 + x) converges quickly."""
    identity = np.eye(len(matrix))
    for roots in range(64):
        if np.linalg.norm(matrix - identity, 1) < 0.25:
            total = np.zeros_like(matrix)
            for k in range(28, 0, -1):
                total = (matrix - identity) @ (identity / k - total)
            return total * 2.0**roots
        matrix = _square_root(matrix)
    raise np.linalg.LinAlgError


def _exponential(matrix: Array) -> Array:
    """Halves the matrix until Taylor's series converges quickly, and squares the sum as often."""
    halvings = int(np.log2(np.linalg.norm(matrix, 1) + 1)) + 1
    total = identity = np.eye(len(matrix))
    for k in range(20, 0, -1):
        total = identity + matrix @ total / (k * 2.0**halvings)
    return np.linalg.matrix_power(total, 2**halvings)


_matrix_function("MatrixLogarithm", "complexes", _logarithm)
_matrix_function("MatrixExponential", "floats|complexes", _exponential)


@_matrix_function("MatrixSquareRoot", "floats|complexes", _square_root).gradient("input")
def _(grad: Any, output: Any) -> Any:
    """Solves `R X + X R = grad`, for the root's adjoint R, as one system in the elements of X."""
    root, identity, count = adjoint(output), identity_like(output), size_of(output, -1) ** 2
    system = raw.Einsum([root, identity], equation="...ik,jl->...ijkl")
    system += raw.Einsum([root, identity], equation="...lj,ik->...ijkl")
    flat = raw.MatrixSolve(raw.Reshape(system, [-1, count, count]), raw.Reshape(grad, [-1, count, 1]))
    return raw.Reshape(flat, raw.Shape(grad))
