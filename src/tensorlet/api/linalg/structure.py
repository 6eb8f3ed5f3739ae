"""Transposes, diagonals and bands."""

from __future__ import annotations

from typing import Any

from tensorlet.api.math.casts import cast
from tensorlet.api.math.sizes import as_size, smaller
from tensorlet.core import dtypes
from tensorlet.core.conversion import convert_to_tensor
from tensorlet.core.registry import raw
from tensorlet.ops.linalg.matrices import transpose


def matrix_transpose(a: Any, name: str | None = "matrix_transpose", conjugate: bool = False) -> Any:
    """Swaps the last two axes."""
    return transpose(convert_to_tensor(a), conjugate, name)


def adjoint(matrix: Any, name: str | None = None) -> Any:
    """The conjugate transpose of the last two axes."""
    return matrix_transpose(matrix, name, conjugate=True)


def _padding(value: Any, x: Any) -> Any:
    return bool(value) if x.dtype.is_bool and type(value) is int else value


def diag(
    diagonal: Any,
    name: str | None = "diag",
    k: Any = 0,
    num_rows: Any = -1,
    num_cols: Any = -1,
    padding_value: Any = 0,
    align: str = "RIGHT_LEFT",
) -> Any:
    """Matrices with the given `k`th diagonal, or diagonals `k[0]` to `k[1]`, and padding elsewhere."""
    x = convert_to_tensor(diagonal)
    return raw.MatrixDiagV3(x, k, num_rows, num_cols, _padding(padding_value, x), align=align, name=name)


def diag_part(
    input: Any, name: str | None = "diag_part", k: Any = 0, padding_value: Any = 0, align: str = "RIGHT_LEFT"
) -> Any:
    """The `k`th diagonal of each matrix, or diagonals `k[0]` to `k[1]` padded to one length."""
    x = convert_to_tensor(input)
    return raw.MatrixDiagPartV3(x, k, _padding(padding_value, x), align=align, name=name)


def set_diag(
    input: Any, diagonal: Any, name: str | None = "set_diag", k: Any = 0, align: str = "RIGHT_LEFT"
) -> Any:
    """Matrices with the diagonals that `diag_part` would give replaced."""
    return raw.MatrixSetDiagV3(input, diagonal, k, align=align, name=name)


def tensor_diag(diagonal: Any, name: str | None = None) -> Any:
    """A tensor of twice the rank, which holds the input where both halves of the index agree."""
    return raw.Diag(diagonal, name=name)


def tensor_diag_part(input: Any, name: str | None = None) -> Any:
    """Undoes `tensor_diag`."""
    return raw.DiagPart(input, name=name)


def band_part(input: Any, num_lower: Any, num_upper: Any, name: str | None = None) -> Any:
    """Zeroes all but some diagonals below and above the main one. A negative number keeps that whole side."""
    return raw.MatrixBandPart(input, num_lower, num_upper, name=name)


def trace(x: Any, name: str | None = None) -> Any:
    """The sum of each matrix's main diagonal."""
    return raw.Sum(diag_part(x), -1, name=name)


def eye(
    num_rows: Any,
    num_columns: Any = None,
    batch_shape: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Any:
    """An identity matrix, or a batch of them."""
    rows = as_size(num_rows, "num_rows")
    columns = rows if num_columns is None else as_size(num_columns, "num_columns")
    batch = cast(convert_to_tensor(() if batch_shape is None else batch_shape, dtype_hint="int32"), "int32")
    ones = raw.Fill(raw.ConcatV2([batch, [smaller(rows, columns)]], 0), cast(1, dtype))
    return diag(ones, name, num_rows=rows, num_cols=columns)
