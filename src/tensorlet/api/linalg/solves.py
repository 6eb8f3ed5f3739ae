"""Inverses and linear systems."""

from __future__ import annotations

from typing import Any

from tensorlet.api.linalg.decompositions import permutation_matrix, unit_lower
from tensorlet.api.linalg.structure import diag_part, matrix_transpose
from tensorlet.api.math.casts import cast, conj
from tensorlet.api.math.sizes import pad_end
from tensorlet.core import dtypes, shapes
from tensorlet.core.conversion import convert_matching, convert_to_tensor
from tensorlet.core.registry import raw
from tensorlet.ops.linalg.matrices import identity_like, product, size_of, split_square


def inv(input: Any, adjoint: bool = False, name: str | None = None) -> Any:
    """The inverse of each square matrix, or of its adjoint."""
    return raw.MatrixInverse(input, adjoint=adjoint, name=name)


def solve(matrix: Any, rhs: Any, adjoint: bool = False, name: str | None = None) -> Any:
    """The X with `matrix X = rhs`."""
    return raw.MatrixSolve(matrix, rhs, adjoint=adjoint, name=name)


def triangular_solve(
    matrix: Any, rhs: Any, lower: bool = True, adjoint: bool = False, name: str | None = None
) -> Any:
    """`solve`, reading only one triangle of the matrix. Batches broadcast."""
    return raw.MatrixTriangularSolve(matrix, rhs, lower=lower, adjoint=adjoint, name=name)


def banded_triangular_solve(
    bands: Any, rhs: Any, lower: bool = True, adjoint: bool = False, name: str | None = None
) -> Any:
    """`triangular_solve`, given only the diagonals that are not zero, aligned as "LEFT_RIGHT"."""
    return raw.BandedTriangularSolve(bands, rhs, lower=lower, adjoint=adjoint, name=name)


def cholesky_solve(chol: Any, rhs: Any, name: str | None = None) -> Any:
    """`solve`, given the matrix's Cholesky factor."""
    return triangular_solve(chol, triangular_solve(chol, rhs), adjoint=True, name=name)


def lstsq(
    matrix: Any, rhs: Any, l2_regularizer: Any = 0.0, fast: bool = True, name: str | None = None
) -> Any:
    """The least-squares solution of smallest norm. Only the fast way is regularised, and it needs full rank."""
    regularizer = cast(convert_to_tensor(l2_regularizer, dtype_hint=dtypes.float64), dtypes.float64)
    return raw.MatrixSolveLs(matrix, rhs, regularizer, fast=fast, name=name)


def lu_solve(
    lower_upper: Any, perm: Any, rhs: Any, validate_args: bool = False, name: str | None = None
) -> Any:
    """`solve`, given what `lu` returned. Arguments are always validated."""
    factors, rhs = convert_matching([lower_upper, rhs])
    shuffled = product(permutation_matrix(perm, factors), rhs)
    return triangular_solve(factors, triangular_solve(unit_lower(factors), shuffled), lower=False, name=name)


def lu_matrix_inverse(
    lower_upper: Any, perm: Any, validate_args: bool = False, name: str | None = None
) -> Any:
    """`inv`, given what `lu` returned. Arguments are always validated."""
    factors = convert_to_tensor(lower_upper)
    return lu_solve(factors, perm, identity_like(factors), name=name)


def _compact(diagonals: Any, diagonals_format: str) -> Any:
    """The superdiagonal, the diagonal and the subdiagonal as rows, each indexed by the matrix's rows."""
    if diagonals_format == "compact":
        return convert_to_tensor(diagonals)
    if diagonals_format == "matrix":
        matrix = convert_to_tensor(diagonals)
        split_square(matrix._shape)
        # A further row and column give even the smallest matrix three diagonals.
        return diag_part(pad_end(pad_end(matrix, -1, 1), -2, 1), k=(-1, 1), align="LEFT_RIGHT")[..., :-1]
    if diagonals_format != "sequence":
        raise ValueError(
            f"diagonals_format must be 'compact', 'sequence' or 'matrix', not {diagonals_format!r}."
        )
    if not isinstance(diagonals, list | tuple) or len(diagonals) != 3:
        raise ValueError("Expected diagonals to be a sequence of length 3.")
    upper, main, lower = convert_matching(diagonals)
    size = size_of(main, -1)
    if type(size) is int and any(side.shape[-1] not in (None, size, size - 1) for side in (upper, lower)):
        raise ValueError(f"The superdiagonal and the subdiagonal must have length {size} or {size - 1}.")
    upper = pad_end(upper, -1, size - size_of(upper, -1))
    lower = raw.ReverseV2(pad_end(raw.ReverseV2(lower, (-1,)), -1, size - size_of(lower, -1)), (-1,))
    return raw.Pack([upper, main, lower], axis=-2)


def tridiagonal_matmul(
    diagonals: Any, rhs: Any, diagonals_format: str = "compact", name: str | None = None
) -> Any:
    """Multiplies by a tridiagonal matrix, given in "compact", "sequence" or "matrix" form."""
    rows = _compact(diagonals, diagonals_format)
    return raw.TridiagonalMatMul(*(rows[..., index : index + 1, :] for index in range(3)), rhs, name=name)


def tridiagonal_solve(
    diagonals: Any,
    rhs: Any,
    diagonals_format: str = "compact",
    transpose_rhs: bool = False,
    conjugate_rhs: bool = False,
    name: str | None = None,
    partial_pivoting: bool = True,
    perturb_singular: bool = False,
) -> Any:
    """Solves tridiagonal systems for a vector or a matrix. A singular one gives NaN unless it is perturbed."""
    if perturb_singular and not partial_pivoting:
        raise ValueError("partial_pivoting must be True if perturb_singular is.")
    rows, rhs = convert_matching([_compact(diagonals, diagonals_format), rhs])
    is_vector = rows.ndim is not None and rhs.ndim == rows.ndim - 1
    rhs = conj(rhs) if conjugate_rhs else rhs
    rhs = rhs[..., None] if is_vector else matrix_transpose(rhs) if transpose_rhs else rhs
    if rhs.ndim is not None:
        shapes.merge(rows._shape, (*rhs._shape[:-2], 3, *rhs._shape[-2:-1]))
    solution = raw.TridiagonalSolve(
        rows, rhs, partial_pivoting=partial_pivoting, perturb_singular=perturb_singular, name=name
    )
    return solution[..., 0] if is_vector else solution
