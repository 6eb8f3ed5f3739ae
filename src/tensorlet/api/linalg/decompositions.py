"""Factorisations, what follows from them, and functions of a matrix."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorlet.api.linalg.structure import diag, diag_part, set_diag
from tensorlet.api.math.casts import cast, conj, real
from tensorlet.api.math.sizes import larger
from tensorlet.core import dtypes
from tensorlet.core.conversion import convert_matching, convert_to_tensor
from tensorlet.core.registry import raw
from tensorlet.ops.linalg.matrices import identity_like, product, size_of, split
from tensorlet.transforms.control_flow.loops import while_loop


def cholesky(input: Any, name: str | None = None) -> Any:
    """The lower triangular L with `L L^H = input`. It is NaN where the input is not positive definite."""
    return raw.Cholesky(input, name=name)


def lu(input: Any, output_idx_type: Any = dtypes.int32, name: str | None = None) -> Any:
    """Both triangular factors in one matrix, and the order of the rows."""
    return raw.Lu(input, output_idx_type=output_idx_type, name=name)


def qr(input: Any, full_matrices: bool = False, name: str | None = None) -> Any:
    """An orthonormal and an upper triangular factor."""
    return raw.Qr(input, full_matrices=full_matrices, name=name)


def svd(tensor: Any, full_matrices: bool = False, compute_uv: bool = True, name: str | None = None) -> Any:
    """`(s, u, v)` with `tensor = u diag(s) v^H` and `s` falling, or only `s`."""
    s, u, v = raw.Svd(tensor, full_matrices=full_matrices, compute_uv=compute_uv, name=name)
    return (real(s), u, v) if compute_uv else real(s)


def eigh(tensor: Any, name: str | None = None) -> Any:
    """The rising eigenvalues and the eigenvectors of Hermitian matrices, read from their lower triangles."""
    return tuple(raw.SelfAdjointEigV2(tensor, name=name))


def eigvalsh(tensor: Any, name: str | None = None) -> Any:
    """The rising eigenvalues of Hermitian matrices."""
    return raw.SelfAdjointEigV2(tensor, compute_v=False, name=name)[0]


def _eig(tensor: Any, compute_v: bool, name: str | None) -> Any:
    x = convert_to_tensor(tensor)
    result = dtypes.complex128 if x.dtype.real_dtype == dtypes.float64 else dtypes.complex64
    return tuple(raw.Eig(x, Tout=result, compute_v=compute_v, name=name))


def eig(tensor: Any, name: str | None = None) -> Any:
    """The complex eigenvalues and the eigenvectors of square matrices."""
    return _eig(tensor, True, name)


def eigvals(tensor: Any, name: str | None = None) -> Any:
    """The complex eigenvalues of square matrices."""
    return _eig(tensor, False, name)[0]


def eigh_tridiagonal(
    alpha: Any,
    beta: Any,
    eigvals_only: bool = True,
    select: str = "a",
    select_range: Any = None,
    tol: Any = None,
    name: str | None = None,
) -> Any:
    """`eigh` of the Hermitian matrix with the diagonal `alpha` and the superdiagonal `beta`.

    `select` keeps all values ("a"), those with indices ("i") or values ("v") in `select_range`.
    They are found to full precision, which meets any `tol`.
    """
    alpha, beta = convert_matching([alpha, beta])
    values, vectors = eigh(diag(alpha) + diag(conj(beta), k=-1), name)
    values = real(values)
    if select not in ("a", "i", "v"):
        raise ValueError(f"select must be 'a', 'i' or 'v', not {select!r}.")
    if select != "a":
        low, high = select_range[0], select_range[1]
        kept = (
            raw.Range(low, high + 1, 1)
            if select == "i"
            else raw.Where((values > low) & (values <= high))[:, 0]
        )
        values, vectors = raw.GatherV2(values, kept, 0), raw.GatherV2(vectors, kept, 1)
    return values if eigvals_only else (values, vectors)


def det(input: Any, name: str | None = None) -> Any:
    """The determinant of each square matrix."""
    return raw.MatrixDeterminant(input, name=name)


def slogdet(input: Any, name: str | None = None) -> Any:
    """The sign of each determinant, and the logarithm of its magnitude."""
    return raw.LogMatrixDeterminant(input, name=name)


def logdet(matrix: Any, name: str | None = None) -> Any:
    """The logarithm of the determinant of Hermitian positive definite matrices."""
    return raw.Mul(2, raw.Sum(raw.Log(real(diag_part(cholesky(matrix)))), -1), name=name)


def _real_matrices(a: Any) -> Any:
    a = convert_to_tensor(a)
    if not a.dtype.is_floating:
        raise TypeError(f"The matrix must be of a float dtype, not {a.dtype.name}.")
    split(a._shape)
    return a


def _rounding_error(a: Any) -> Any:
    """The relative size of a singular value that could be rounding alone."""
    return cast(larger(size_of(a, -2), size_of(a, -1)), a.dtype) * float(np.finfo(a.dtype.numpy).eps)


def matrix_rank(a: Any, tol: Any = None, validate_args: bool = False, name: str | None = None) -> Any:
    """The number of singular values above `tol`. Arguments are always validated."""
    a = _real_matrices(a)
    s = svd(a, compute_uv=False)
    tol = _rounding_error(a) * raw.Max(s, -1, keep_dims=True) if tol is None else tol
    return raw.Sum(cast(s > tol, dtypes.int32), -1, name=name)


def pinv(a: Any, rcond: Any = None, validate_args: bool = False, name: str | None = None) -> Any:
    """The pseudo-inverse, without the singular values below `rcond` times the largest."""
    a = _real_matrices(a)
    s, u, v = svd(a)
    cutoff = raw.Max(s, -1) * (10 * _rounding_error(a) if rcond is None else rcond)
    s = raw.SelectV2(s > cutoff[..., None], s, np.inf)
    return raw.BatchMatMulV2(v / s[..., None, :], u, adj_y=True, name=name)


def lu_reconstruct(lower_upper: Any, perm: Any, validate_args: bool = False, name: str | None = None) -> Any:
    """The matrices that `lu` factored. Arguments are always validated."""
    factors = convert_to_tensor(lower_upper)
    shuffled = product(unit_lower(factors), raw.MatrixBandPart(factors, 0, -1))
    return raw.BatchMatMulV2(permutation_matrix(perm, factors), shuffled, adj_x=True, name=name)


def unit_lower(factors: Any) -> Any:
    return set_diag(raw.MatrixBandPart(factors, -1, 0), raw.OnesLike(diag_part(factors)))


def permutation_matrix(perm: Any, factors: Any) -> Any:
    return raw.GatherV2(identity_like(factors), perm, 0)


def sqrtm(input: Any, name: str | None = None) -> Any:
    """The principal square root of each matrix."""
    return raw.MatrixSquareRoot(input, name=name)


def logm(input: Any, name: str | None = None) -> Any:
    """The principal logarithm of each complex matrix."""
    return raw.MatrixLogarithm(input, name=name)


def expm(input: Any, name: str | None = None) -> Any:
    """The exponential of each matrix."""
    x = convert_to_tensor(input)
    norm = raw.StopGradient(raw.Max(raw.Sum(abs(x), -2), -1))[..., None, None]
    # Taylor's series converges quickly once the matrix is halved enough, and squaring undoes each halving.
    halvings = raw.Maximum(raw.Ceil(raw.Log(norm) / float(np.log(2))), 0)
    halvings = raw.SelectV2(raw.IsFinite(halvings), halvings, 0)
    small, identity = x / cast(2**halvings, x.dtype), identity_like(x)
    total = identity
    for k in range(18 if norm.dtype.size == 8 else 10, 0, -1):
        total = identity + product(small, total) / k
    most = raw.Max(raw.Reshape(halvings, (-1,)), 0)
    _, total = while_loop(
        lambda done, _: done < most,
        lambda done, power: (done + 1, raw.SelectV2(done < halvings, product(power, power), power)),
        (raw.ZerosLike(most), total),
    )
    return raw.Identity(total, name=name)
