"""Discrete Fourier transforms, over the last axes or over chosen ones."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorlet.core import dtypes, errors
from tensorlet.core.arrays import Array
from tensorlet.core.definition import OpDef
from tensorlet.core.dtypes import DType
from tensorlet.core.facts import Fact
from tensorlet.core.gradients import Like
from tensorlet.core.registry import raw
from tensorlet.core.shapes import Dim, Shape
from tensorlet.ops.math.casts import real_part

_COMPLEX = "Tcomplex: complexes = complex64"
_BOTH = "Treal: float32|float64 = float32, " + _COMPLEX
#: For each kind of transform: NumPy's function, the types of the input and the output, and the attributes.
_KINDS = {
    "FFT": ("fftn", "Tcomplex", "Tcomplex", _COMPLEX),
    "IFFT": ("ifftn", "Tcomplex", "Tcomplex", _COMPLEX),
    "RFFT": ("rfftn", "Treal", "Tcomplex", _BOTH),
    "IRFFT": ("irfftn", "Tcomplex", "Treal", _BOTH),
}


def _halved(lengths: Any) -> list[Dim]:
    """The sizes of the spectrum of a real signal, whose other half is a mirror image."""
    *outer, last = lengths
    return [*outer, last and last // 2 + 1]


def _result_shape(kind: str, shape: Shape, lengths: Any, axes: Any) -> Shape:
    if shape is None:
        return None
    if len(lengths) != len(axes) or not axes or any(length is not None and length < 0 for length in lengths):
        raise ValueError(
            f"fft_length must hold {len(axes)} lengths that are not negative, but is {list(lengths)}"
        )
    if len({axis % len(shape) for axis in axes if -len(shape) <= axis < len(shape)}) != len(axes):
        raise ValueError(f"An input of rank {len(shape)} cannot be transformed along the axes {list(axes)}")
    sizes = list(shape)
    for axis, size in zip(axes, _halved(lengths) if kind == "RFFT" else lengths):
        sizes[axis] = size
    return tuple(sizes)


def _transform(kind: str, x: Array, lengths: list[int], axes: Any) -> Array:
    shape: Any = _result_shape(kind, x.shape, lengths, axes)
    if not x.size or 0 in lengths:
        return np.zeros(shape)
    function = getattr(np.fft, _KINDS[kind][0])
    if kind.startswith("I") or x.real.dtype != np.float32:
        return function(x, lengths, axes)
    # With no factor to apply, NumPy leaves single precision and takes ten times as long.
    result = function(x, lengths, axes, norm="forward")
    result.real *= math.prod(lengths)
    result.imag *= math.prod(lengths)
    return result


def _signature(kind: str, suffix: str, inputs: str = "") -> str:
    _, source, result, attributes = _KINDS[kind]
    return f"{kind}{suffix}(input: {source}{inputs}; {attributes}) -> output: {result}"


def _count(lengths: Any, dtype: DType) -> Any:
    return raw.Cast(raw.Prod(lengths, 0), DstT=dtype)


def _padded_to(x: Any, sizes: Any) -> Any:
    missing = sizes - raw.Shape(x)
    return raw.Pad(x, raw.Pack([raw.ZerosLike(missing), missing], axis=1))


def _complex_op(kind: str, suffix: str, rank: int) -> None:
    axes = range(-rank, 0)

    def shape(x: Any) -> Shape:
        return x.shape and _result_shape(kind, x.shape, x.shape[-rank:], axes)

    def kernel(x: Array) -> Array:
        return _transform(kind, x, x.shape[-rank:], axes)

    def gradient(grad: Any, input_like: Like) -> Any:
        count = _count(input_like.sizes()[-rank:], input_like.dtype)
        if kind == "FFT":
            return getattr(raw, "IFFT" + suffix)(grad) * count
        return getattr(raw, "FFT" + suffix)(grad) / count

    OpDef(_signature(kind, suffix), kernel, shape=shape).gradient("input")(gradient)
    OpDef(f"Batch{kind}{suffix}(input: complex64) -> output: complex64", kernel, shape=shape)


def _real_op(kind: str, suffix: str, rank: int) -> OpDef:
    axes = range(-rank, 0)

    def kernel(x: Array, fft_length: Array, *, Treal: DType, Tcomplex: DType) -> Array:
        if Tcomplex.real_dtype is not Treal or fft_length.shape != (rank,):
            raise errors.InvalidArgumentError(
                f"fft_length must have shape [{rank}], and {Treal.name} the precision of {Tcomplex.name}"
            )
        lengths = fft_length.tolist()
        needed: Any = _halved(lengths) if kind == "IRFFT" else lengths
        if any(0 < size < least for size, least in zip(x.shape[-rank:], needed)):
            raise errors.InvalidArgumentError(f"The last dimensions of the input must be at least {needed}")
        return _transform(kind, x, lengths, axes)

    return OpDef(
        _signature(kind, suffix, ", fft_length: int32"),
        kernel,
        shape=lambda x, fft_length: _result_shape(kind, x.shape, fft_length.items() or [None] * rank, axes),
        static=("fft_length",),
    )


def _real_ops(suffix: str, rank: int) -> None:
    @_real_op("RFFT", suffix, rank).gradient("input")
    def _(grad: Any, input_like: Like, fft_length: Any) -> Any:
        whole = _padded_to(grad, raw.ConcatV2([raw.Shape(grad)[:-rank], fft_length], 0))
        signal = real_part(getattr(raw, "IFFT" + suffix)(whole)) * _count(fft_length, input_like.dtype)
        return _padded_to(signal, input_like.sizes())

    @_real_op("IRFFT", suffix, rank).gradient("input")
    def _(grad: Any, input_like: Like, fft_length: Any, Tcomplex: DType) -> Any:
        # Most bins also stand for their mirror images, and so count twice.
        bins = raw.Range(0, fft_length[-1] // 2 + 1, 1)
        is_mirrored = (bins > 0) & (2 * bins < fft_length[-1])
        weights = raw.Cast(1 + raw.Cast(is_mirrored, DstT=dtypes.int32), DstT=Tcomplex) / _count(
            fft_length, Tcomplex
        )
        spectrum = getattr(raw, "RFFT" + suffix)(grad, fft_length, Tcomplex=Tcomplex)
        return _padded_to(spectrum * weights, input_like.sizes())


def _any_axes_op(kind: str) -> None:
    def shape(x: Fact, fft_length: Fact, axes: Fact) -> Shape:
        chosen = axes.ints()
        if chosen is None:
            return x.shape and (None,) * len(x.shape)
        return _result_shape(kind, x.shape, fft_length.items() or [None] * len(chosen), chosen)

    OpDef(
        _signature(kind, "ND", ", fft_length: int32, axes: int32"),
        lambda x, fft_length, axes: _transform(
            kind, x, fft_length.reshape(-1).tolist(), axes.reshape(-1).tolist()
        ),
        shape=shape,
        static=("fft_length", "axes"),
    )


for _rank, _suffix in enumerate(("", "2D", "3D"), 1):
    _complex_op("FFT", _suffix, _rank)
    _complex_op("IFFT", _suffix, _rank)
    _real_ops(_suffix, _rank)
for _kind in _KINDS:
    _any_axes_op(_kind)
