"""What the shape rules and gradients of matrix ops share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensorlet.core import shapes
from tensorlet.core.definition import OpDef
from tensorlet.core.facts import Fact
from tensorlet.core.registry import raw
from tensorlet.core.shapes import Dim, Shape


def split(shape: Shape) -> tuple[Shape, Dim, Dim]:
    """The batch shape, the rows and the columns."""
    if shape is None:
        return None, None, None
    if len(shape) < 2:
        raise ValueError(f"Shape must be at least rank 2 but is rank {len(shape)}")
    return shape[:-2], shape[-2], shape[-1]


def split_square(shape: Shape) -> tuple[Shape, Dim]:
    batch, rows, columns = split(shape)
    if None not in (rows, columns) and rows != columns:
        raise ValueError(f"The matrix must be square, but is {rows} by {columns}")
    return batch, shapes.merge_dims(rows, columns)


def batched(batch: Shape, *sizes: Dim) -> Shape:
    return None if batch is None else (*batch, *sizes)


def size_of(x: Any, axis: int) -> Any:
    """One of a tensor's sizes: an int if it is known, and otherwise a tensor."""
    size = None if x._shape is None else x._shape[axis]
    return raw.Shape(x)[axis] if size is None else size


def transpose(x: Any, conjugate: bool = False, name: str | None = None) -> Any:
    """Swaps the last two axes."""
    batch = split(x._shape)[0]
    if batch is None:
        rank = raw.Rank(x)
        order = raw.ConcatV2([raw.Range(0, rank - 2, 1), raw.Pack([rank - 1, rank - 2])], 0)
    else:
        order = (*range(len(batch)), len(batch) + 1, len(batch))
    return (raw.ConjugateTranspose if conjugate and x.dtype.is_complex else raw.Transpose)(
        x, order, name=name
    )


def adjoint(x: Any) -> Any:
    return transpose(x, conjugate=True)


def product(x: Any, y: Any, adjoint_x: bool = False, adjoint_y: bool = False) -> Any:
    return raw.BatchMatMulV2(x, y, adj_x=adjoint_x, adj_y=adjoint_y)


def identity_like(matrices: Any) -> Any:
    """One identity matrix of the size of some square ones."""
    ones = raw.Fill([size_of(matrices, -1)], raw.Cast(1, DstT=matrices.dtype.base_dtype))
    return raw.MatrixDiag(ones)


def lower_half(x: Any) -> Any:
    """The lower triangle with its diagonal halved: the Hermitian `x` is this plus its adjoint."""
    return raw.MatrixSetDiag(raw.MatrixBandPart(x, -1, 0), 0.5 * raw.MatrixDiagPart(x))


def square_shape(matrix: Fact) -> Shape:
    batch, size = split_square(matrix.shape)
    return batched(batch, size, size)


def matrix_op(
    signature: str, shape: Callable[..., Any], legacy: bool = False, **options: Any
) -> Callable[[Callable[..., Any]], OpDef]:
    """Defines an op, and with `legacy` also the `Batch` form that the oldest graphs use."""

    def define(kernel: Callable[..., Any]) -> OpDef:
        defined = OpDef(signature, kernel, shape=shape, widen=True, **options)
        if legacy:
            OpDef("Batch" + signature, kernel, shape=shape, widen=True, **options)
        return defined

    return define
