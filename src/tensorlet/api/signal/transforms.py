"""Fourier and cosine transforms."""

from __future__ import annotations

import math
from typing import Any

from tensorlet.api.math.casts import cast, complex, real
from tensorlet.api.math.sizes import as_size, counting, larger, pad_end, rank_of
from tensorlet.api.math.wrappers import described
from tensorlet.core import dtypes
from tensorlet.core.conversion import convert_to_tensor
from tensorlet.core.registry import raw
from tensorlet.ops.linalg.matrices import size_of

_COMPLEX = {dtypes.float32: dtypes.complex64, dtypes.float64: dtypes.complex128}


def _complex_transform(op_name: str, summary: str) -> Any:
    def function(input: Any, name: str | None = None) -> Any:
        return getattr(raw, op_name)(input, name=name)

    return described(function, op_name.lower(), summary)


fft = _complex_transform("FFT", "The Fourier transform along the last axis.")
fft2d = _complex_transform("FFT2D", "The Fourier transform along the last two axes.")
fft3d = _complex_transform("FFT3D", "The Fourier transform along the last three axes.")
ifft = _complex_transform("IFFT", "The inverse of `fft`.")
ifft2d = _complex_transform("IFFT2D", "The inverse of `fft2d`.")
ifft3d = _complex_transform("IFFT3D", "The inverse of `fft3d`.")


def _prepared(op_name: str, value: Any, fft_length: Any, axes: Any) -> tuple[Any, list[Any], dict[str, Any]]:
    """The input, the transform's length along each axis, and the op's type attributes."""
    x = convert_to_tensor(value, dtype_hint=dtypes.float32 if op_name[0] == "R" else dtypes.complex64)
    part = x.dtype.base_dtype.real_dtype
    if part not in _COMPLEX or x.dtype.is_complex == (op_name[0] == "R"):
        raise ValueError(f"{op_name} cannot transform a tensor of dtype {x.dtype.name}.")
    if x.ndim is not None and x.ndim < len(axes):
        raise ValueError(f"{op_name} needs an input of rank {len(axes)} or more, not {x.shape}.")
    if fft_length is None:
        lengths = [size_of(x, axis) for axis in axes]
        lengths[-1] = larger(2 * (lengths[-1] - 1), 0) if op_name[:2] == "IR" else lengths[-1]
    else:
        given = convert_to_tensor(fft_length, dtype_hint=dtypes.int32)
        given.shape.assert_is_compatible_with([len(axes)])
        lengths = [as_size(given[index], "fft_length") for index in range(len(axes))]
    return x, lengths, {"Tcomplex": _COMPLEX[part]} | ({"Treal": part} if "RFFT" in op_name else {})


def _real_transform(op_name: str, rank: int, summary: str) -> Any:
    def function(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Any:
        x, lengths, types = _prepared(op_name, input_tensor, fft_length, range(-rank, 0))
        for axis, length in enumerate(lengths, -rank):
            needed = length // 2 + 1 if axis == -1 and op_name[0] == "I" else length
            x = pad_end(x, axis, larger(needed - size_of(x, axis), 0))
        return getattr(raw, op_name)(x, lengths, name=name, **types)

    return described(
        function, op_name.lower(), summary + " The input is cropped or padded to fit `fft_length`."
    )


rfft = _real_transform("RFFT", 1, "The first half of the `fft` of a real signal.")
rfft2d = _real_transform("RFFT2D", 2, "The first half of the `fft2d` of a real signal.")
rfft3d = _real_transform("RFFT3D", 3, "The first half of the `fft3d` of a real signal.")
irfft = _real_transform("IRFFT", 1, "The inverse of `rfft`.")
irfft2d = _real_transform("IRFFT2D", 2, "The inverse of `rfft2d`.")
irfft3d = _real_transform("IRFFT3D", 3, "The inverse of `rfft3d`.")


def _any_axes_transform(op_name: str, summary: str) -> Any:
    def function(
        input_tensor: Any,
        fft_length: Any = None,
        axes: Any = None,
        norm: str | None = None,
        name: str | None = None,
    ) -> Any:
        powers = {None: 0, "backward": 0, "ortho": 0.5, "forward": 1}
        if norm not in powers:
            raise ValueError(f"norm must be 'backward', 'ortho' or 'forward', not {norm!r}.")
        if axes is None:
            axes = range(
                -(len(convert_to_tensor(input_tensor).shape) if fft_length is None else len(fft_length)), 0
            )
        axes = [as_size(axis, "axes") for axis in axes]
        x, lengths, types = _prepared(op_name, input_tensor, fft_length, axes)
        result = getattr(raw, op_name)(x, lengths, axes, name=name, **types)
        if not powers[norm]:
            return result
        scale = cast(math.prod(lengths), result.dtype) ** powers[norm]
        return result * scale if op_name[0] == "I" else result / scale

    return described(function, op_name.lower(), summary)


fftnd = _any_axes_transform("FFTND", "The Fourier transform along any axes, by default all.")
ifftnd = _any_axes_transform("IFFTND", "The inverse of `fftnd`.")
rfftnd = _any_axes_transform("RFFTND", "The `fftnd` of a real signal, with half of the last axis.")
irfftnd = _any_axes_transform("IRFFTND", "The inverse of `rfftnd`.")


def fftnd_op(input: Any, fft_length: Any, axes: Any, name: str | None = None) -> Any:
    """`tf.signal.fftnd`, with every argument spelled out."""
    return raw.FFTND(input, fft_length, axes, name=name)


def ifftnd_op(input: Any, fft_length: Any, axes: Any, name: str | None = None) -> Any:
    """`tf.signal.ifftnd`, with every argument spelled out."""
    return raw.IFFTND(input, fft_length, axes, name=name)


def rfftnd_op(
    input: Any, fft_length: Any, axes: Any, Tcomplex: Any = dtypes.complex64, name: str | None = None
) -> Any:
    """`tf.signal.rfftnd`, with every argument spelled out."""
    return raw.RFFTND(input, fft_length, axes, Tcomplex=Tcomplex, name=name)


def irfftnd_op(
    input: Any, fft_length: Any, axes: Any, Treal: Any = dtypes.float32, name: str | None = None
) -> Any:
    """`tf.signal.irfftnd`, with every argument spelled out."""
    return raw.IRFFTND(input, fft_length, axes, Treal=Treal, name=name)


def _shifted(x: Any, axes: Any, direction: int, name: str | None) -> Any:
    x = convert_to_tensor(x)
    axes = raw.Range(0, rank_of(x), 1) if axes is None else raw.FloorMod(axes, rank_of(x))
    return raw.Roll(x, direction * (raw.GatherV2(raw.Shape(x), axes, 0) // 2), axes, name=name)


def fftshift(x: Any, axes: Any = None, name: str | None = None) -> Any:
    """Moves the zero frequency to the middle."""
    return _shifted(x, axes, 1, name)


def ifftshift(x: Any, axes: Any = None, name: str | None = None) -> Any:
    """Undoes `fftshift`."""
    return _shifted(x, axes, -1, name)


def _half_sample_delay(size: Any, dtype: dtypes.DType, sign: int) -> Any:
    angle = counting(size, dtype) * (sign * math.pi / 2) / cast(size, dtype)
    return complex(raw.Cos(angle), raw.Sin(angle))


def _first_scaled(x: Any, size: Any, factor: float) -> Any:
    return raw.SelectV2(raw.Equal(raw.Range(0, size, 1), 0), x * factor, x)


def _cosine_transform(x: Any, kind: int, size: Any) -> Any:
    """Each kind is the Fourier transform of the signal continued by its mirror image."""
    if kind == 1:
        return real(rfft(raw.ConcatV2([x, x[..., -2:0:-1]], -1)))
    if kind == 2:
        return 2 * real(rfft(x, [2 * size])[..., :size] * _half_sample_delay(size, x.dtype, -1))
    if kind == 3:
        spectrum = cast(x, _COMPLEX[x.dtype]) * _half_sample_delay(size, x.dtype, 1)
        return irfft(spectrum, [2 * size])[..., :size] * cast(2 * size, x.dtype)
    return _cosine_transform(x, 2, 2 * size)[..., 1::2]


def dct(
    input: Any, type: int = 2, n: Any = None, axis: int = -1, norm: str | None = None, name: str | None = None
) -> Any:
    """The discrete cosine transform of type 1 to 4 along the last axis, cropped or padded to `n` first."""
    if axis != -1:
        raise NotImplementedError(f"axis must be -1, not {axis}.")
    if type not in (1, 2, 3, 4) or norm not in (None, "ortho") or (type == 1 and norm):
        raise ValueError(
            f"There is no DCT of type {type!r} with norm={norm!r}. 'ortho' needs type 2, 3 or 4."
        )
    x = convert_to_tensor(input)
    size = size_of(x, -1) if n is None else as_size(n, "n")
    if isinstance(size, int) and size < (2 if type == 1 else 1):
        raise ValueError(f"A DCT of type {type} cannot have length {size}.")
    if n is not None:
        x = pad_end(x[..., :size], -1, larger(size - size_of(x, -1), 0))
    if not norm:
        return raw.Identity(_cosine_transform(x, type, size), name=name)
    result = _cosine_transform(_first_scaled(x, size, math.sqrt(2)) if type == 3 else x, type, size)
    result = _first_scaled(result, size, math.sqrt(0.5)) if type == 2 else result
    return raw.Mul(result, raw.Rsqrt(cast(2 * size, x.dtype)), name=name)


def idct(
    input: Any, type: int = 2, n: Any = None, axis: int = -1, norm: str | None = None, name: str | None = None
) -> Any:
    """The inverse of `dct`, but for a constant factor unless `norm` is "ortho"."""
    return dct(input, {2: 3, 3: 2}.get(type, type), n, axis, norm, name)
