"""Products of matrices and of tensors."""

from __future__ import annotations

from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.conversion import convert_matching
from tensorlet.core.operators import are_batched
from tensorlet.core.registry import raw
from tensorlet.core.tensor import Tensor


def matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    output_type: Any = None,
    grad_a: bool = False,
    grad_b: bool = False,
    name: str | None = None,
) -> Any:
    """Multiplies matrices, or batches of them that broadcast. The `is_sparse` and `grad` flags are hints."""
    if not (isinstance(a, Tensor) and isinstance(b, Tensor)):
        a, b = convert_matching([a, b])
    is_batched = are_batched(a, b)
    if not (is_batched or transpose_a or transpose_b or adjoint_a or adjoint_b or output_type):
        return raw.MatMul.of_two(a, b, name)
    if (transpose_a and adjoint_a) or (transpose_b and adjoint_b):
        raise ValueError("Only one of `transpose` and `adjoint` can be True for each matrix.")
    is_mixed = output_type is not None and not a.dtype == b.dtype == output_type
    # MatMul only transposes, and the batched ops only take adjoints.
    uses_adjoints = is_batched or is_mixed
    if a.dtype.is_complex and (transpose_a if uses_adjoints else adjoint_a):
        a = raw.Conj(a)
    if b.dtype.is_complex and (transpose_b if uses_adjoints else adjoint_b):
        b = raw.Conj(b)
    flip_a, flip_b = transpose_a or adjoint_a, transpose_b or adjoint_b
    if is_mixed:
        return raw.BatchMatMulV3(
            a, b, adj_x=flip_a, adj_y=flip_b, Tout=dtypes.as_dtype(output_type), name=name
        )
    if is_batched:
        return raw.BatchMatMulV2(a, b, adj_x=flip_a, adj_y=flip_b, name=name or "MatMul")
    return raw.MatMul(a, b, transpose_a=flip_a, transpose_b=flip_b, name=name)


def sparse_matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Any:
    """Multiplies float32 or bfloat16 matrices, in any mix, into float32."""
    hints = {"a_is_sparse": a_is_sparse, "b_is_sparse": b_is_sparse}
    return raw.SparseMatMul(a, b, transpose_a=transpose_a, transpose_b=transpose_b, name=name, **hints)


def matvec(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    adjoint_a: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Any:
    """Multiplies matrices by vectors, with batches that broadcast."""
    a, b = convert_matching([a, b])
    column = matmul(a, raw.ExpandDims(b, -1), transpose_a=transpose_a, adjoint_a=adjoint_a)
    return raw.Squeeze(column, squeeze_dims=(-1,), name=name)


def cross(a: Any, b: Any, name: str | None = None) -> Any:
    """The cross products of vectors of three elements, along the last axis."""
    return raw.Cross(a, b, name=name)
