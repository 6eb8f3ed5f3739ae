"""Convolutions in one to three dimensions, and their transposes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensorlet.api.nn.arguments import (
    format_name,
    is_channels_first,
    padding_attrs,
    per_axis,
    with_one_batch_axis,
)
from tensorlet.core.conversion import convert_to_tensor
from tensorlet.core.registry import raw


def window_attrs(
    dimensions: int, strides: Any, padding: Any, data_format: str | None, dilations: Any
) -> dict[str, Any]:
    """An op's attributes. One spatial axis becomes the width of an image that is one row high."""
    first = is_channels_first(data_format)
    strides, dilations = (
        per_axis(strides, dimensions, first, "strides"),
        per_axis(dilations, dimensions, first, "dilations"),
    )
    if dimensions == 1:
        strides.insert(1 + first, 1)
        dilations.insert(1 + first, 1)
        if isinstance(padding, list | tuple) and len(padding) == 3:
            padding = [*padding[: 1 + first], (0, 0), *padding[1 + first :]]
    data_format = format_name(dimensions + (dimensions == 1), first)
    return {"strides": strides, "dilations": dilations, "data_format": data_format, **padding_attrs(padding)}


def _convolve(dimensions: int, x: Any, filters: Any, name: str | None, *window: Any) -> Any:
    x, attrs = convert_to_tensor(x), window_attrs(dimensions, *window)
    if dimensions > 1:
        op = raw.Conv2D if dimensions == 2 else raw.Conv3D
        return with_one_batch_axis(lambda batch: op(batch, filters, name=name, **attrs), x, dimensions + 1)
    row = -2 if attrs["data_format"] == "NCHW" else -3
    filters = raw.ExpandDims(convert_to_tensor(filters, dtype_hint=x.dtype), 0)
    result = with_one_batch_axis(
        lambda batch: raw.Conv2D(batch, filters, name=name, **attrs), raw.ExpandDims(x, row), 3
    )
    return raw.Squeeze(result, squeeze_dims=[row])


def conv1d(
    input: Any,
    filters: Any,
    stride: Any,
    padding: Any,
    data_format: str | None = "NWC",
    dilations: Any = None,
    name: str | None = None,
) -> Any:
    """Correlates sequences with filters of shape `[width, in_channels, out_channels]`."""
    return _convolve(1, input, filters, name, stride, padding, data_format, dilations)


def conv2d(
    input: Any,
    filters: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Any:
    """Correlates images with filters of shape `[height, width, in_channels, out_channels]`."""
    return _convolve(2, input, filters, name, strides, padding, data_format, dilations)


def conv3d(
    input: Any,
    filters: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NDHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Any:
    """Correlates volumes with filters of shape `[depth, height, width, in_channels, out_channels]`."""
    return _convolve(3, input, filters, name, strides, padding, data_format, dilations)


def convolution(
    input: Any,
    filters: Any,
    strides: Any = None,
    padding: Any = "VALID",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Any:
    """`conv1d`, `conv2d` or `conv3d`, by the rank of the filters."""
    input = convert_to_tensor(input)
    filters = convert_to_tensor(filters, dtype_hint=input.dtype)
    rank = filters.ndim or input.ndim
    if rank is None:
        raise ValueError("The rank of the input or of the filters must be known.")
    return _convolve(rank - 2, input, filters, name, strides, padding, data_format, dilations)


def atrous_conv2d(value: Any, filters: Any, rate: int, padding: str, name: str | None = None) -> Any:
    """`conv2d` with a dilation of `rate`."""
    return conv2d(value, filters, 1, padding, dilations=rate, name=name)


def conv1d_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str | None = "NWC",
    dilations: Any = None,
    name: str | None = None,
) -> Any:
    """The transpose of `conv1d`, with filters of shape `[width, out_channels, in_channels]`."""
    attrs, row = window_attrs(1, strides, padding, data_format, dilations), 1 + is_channels_first(data_format)
    sizes = convert_to_tensor(output_shape, dtype_hint="int32")
    sizes = raw.ConcatV2([sizes[:row], [1], sizes[row:]], 0)
    result = raw.Conv2DBackpropInput(
        sizes, raw.ExpandDims(filters, 0), raw.ExpandDims(input, row), name=name, **attrs
    )
    return raw.Squeeze(result, squeeze_dims=[row])


def conv2d_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str | None = "NHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Any:
    """The transpose of `conv2d`, with filters of shape `[height, width, out_channels, in_channels]`."""
    attrs = window_attrs(2, strides, padding, data_format, dilations)
    return raw.Conv2DBackpropInput(output_shape, filters, input, name=name or "conv2d_transpose", **attrs)


def conv3d_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str | None = "NDHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Any:
    """The transpose of `conv3d`, with filters of shape `[depth, height, width, out_channels, in_channels]`."""
    attrs = window_attrs(3, strides, padding, data_format, dilations)
    return raw.Conv3DBackpropInputV2(output_shape, filters, input, name=name or "conv3d_transpose", **attrs)


def conv_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Any:
    """The transpose of `convolution`, by the length of `output_shape`."""
    transposes: dict[int, Callable[..., Any]] = {
        3: conv1d_transpose,
        4: conv2d_transpose,
        5: conv3d_transpose,
    }
    if len(output_shape) not in transposes:
        raise ValueError(f"output_shape must have 3, 4 or 5 items, not {len(output_shape)}.")
    return transposes[len(output_shape)](
        input, filters, output_shape, strides, padding, data_format, dilations, name
    )


def atrous_conv2d_transpose(
    value: Any, filters: Any, output_shape: Any, rate: int, padding: str, name: str | None = None
) -> Any:
    """The transpose of `atrous_conv2d`."""
    return conv2d_transpose(value, filters, output_shape, 1, padding, dilations=rate, name=name)


def depthwise_conv2d(
    input: Any,
    filter: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Any:
    """Correlates each channel with its own filters, of shape `[height, width, channels, multiplier]`."""
    attrs = window_attrs(2, strides, padding, data_format, dilations)
    return raw.DepthwiseConv2dNative(input, filter, name=name or "depthwise", **attrs)


def depthwise_conv2d_backprop_input(
    input_sizes: Any,
    filter: Any,
    out_backprop: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
) -> Any:
    """The gradient of `depthwise_conv2d` with respect to its input."""
    attrs = window_attrs(2, strides, padding, data_format, dilations)
    return raw.DepthwiseConv2dNativeBackpropInput(input_sizes, filter, out_backprop, name=name, **attrs)


def depthwise_conv2d_backprop_filter(
    input: Any,
    filter_sizes: Any,
    out_backprop: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
) -> Any:
    """The gradient of `depthwise_conv2d` with respect to its filter."""
    attrs = window_attrs(2, strides, padding, data_format, dilations)
    return raw.DepthwiseConv2dNativeBackpropFilter(input, filter_sizes, out_backprop, name=name, **attrs)


def separable_conv2d(
    input: Any,
    depthwise_filter: Any,
    pointwise_filter: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Any:
    """`depthwise_conv2d`, then a 1 by 1 convolution that mixes the channels."""
    depthwise = depthwise_conv2d(input, depthwise_filter, strides, padding, data_format, dilations)
    return conv2d(depthwise, pointwise_filter, 1, "VALID", data_format, name=name or "separable_conv2d")


def conv(
    input: Any,
    filter: Any,
    strides: Any,
    padding: str,
    explicit_paddings: Any = (),
    data_format: str = "CHANNELS_LAST",
    dilations: Any = (),
    batch_dims: int = 1,
    groups: int = 1,
    name: str | None = None,
) -> Any:
    """A convolution over two or three axes, after any number of batch axes."""
    return raw.Conv(
        input,
        filter,
        strides=strides,
        padding=padding,
        explicit_paddings=explicit_paddings,
        data_format=data_format,
        dilations=dilations,
        batch_dims=batch_dims,
        groups=groups,
        name=name,
    )
