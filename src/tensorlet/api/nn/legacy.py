"""The window and moment functions of `tf.compat.v1.nn`, whose arguments have older names and orders."""

from __future__ import annotations

from typing import Any

from tensorlet.api.array.arguments import either
from tensorlet.api.nn import convolutions, losses, pools, statistics
from tensorlet.core.registry import raw


def conv1d(
    value: Any = None,
    filters: Any = None,
    stride: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: Any = None,
    data_format: Any = None,
    name: str | None = None,
    input: Any = None,
    dilations: Any = None,
) -> Any:
    """See `tf.nn.conv1d`."""
    return convolutions.conv1d(
        either("input", input, "value", value), filters, stride, padding, data_format, dilations, name
    )


def conv2d(
    input: Any,
    filter: Any = None,
    strides: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: Any = True,
    data_format: Any = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
    filters: Any = None,
) -> Any:
    """See `tf.nn.conv2d`."""
    return convolutions.conv2d(
        input, either("filters", filters, "filter", filter), strides, padding, data_format, dilations, name
    )


def conv3d(
    input: Any,
    filter: Any = None,
    strides: Any = None,
    padding: Any = None,
    data_format: Any = "NDHWC",
    dilations: Any = (1, 1, 1, 1, 1),
    name: str | None = None,
    filters: Any = None,
) -> Any:
    """See `tf.nn.conv3d`."""
    return convolutions.conv3d(
        input, either("filters", filters, "filter", filter), strides, padding, data_format, dilations, name
    )


def convolution(
    input: Any,
    filter: Any,
    padding: Any,
    strides: Any = None,
    dilation_rate: Any = None,
    name: str | None = None,
    data_format: Any = None,
    filters: Any = None,
    dilations: Any = None,
) -> Any:
    """See `tf.nn.convolution`."""
    return convolutions.convolution(
        input,
        either("filters", filters, "filter", filter),
        strides,
        padding,
        data_format,
        either("dilations", dilations, "dilation_rate", dilation_rate),
        name,
    )


def conv2d_transpose(
    value: Any = None,
    filter: Any = None,
    output_shape: Any = None,
    strides: Any = None,
    padding: Any = "SAME",
    data_format: Any = "NHWC",
    name: str | None = None,
    input: Any = None,
    filters: Any = None,
    dilations: Any = None,
) -> Any:
    """See `tf.nn.conv2d_transpose`."""
    return convolutions.conv2d_transpose(
        either("input", input, "value", value),
        either("filters", filters, "filter", filter),
        output_shape,
        strides,
        padding,
        data_format,
        dilations,
        name,
    )


def conv3d_transpose(
    value: Any,
    filter: Any = None,
    output_shape: Any = None,
    strides: Any = None,
    padding: Any = "SAME",
    data_format: Any = "NDHWC",
    name: str | None = None,
    input: Any = None,
    filters: Any = None,
    dilations: Any = None,
) -> Any:
    """See `tf.nn.conv3d_transpose`."""
    return convolutions.conv3d_transpose(
        either("input", input, "value", value),
        either("filters", filters, "filter", filter),
        output_shape,
        strides,
        padding,
        data_format,
        dilations,
        name,
    )


def conv2d_backprop_input(
    input_sizes: Any,
    filter: Any = None,
    out_backprop: Any = None,
    strides: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: Any = True,
    data_format: Any = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
    filters: Any = None,
) -> Any:
    """The gradient of `conv2d` with respect to its input."""
    return convolutions.conv2d_transpose(
        out_backprop,
        either("filters", filters, "filter", filter),
        input_sizes,
        strides,
        padding,
        data_format,
        dilations,
        name,
    )


def conv2d_backprop_filter(
    input: Any,
    filter_sizes: Any,
    out_backprop: Any,
    strides: Any,
    padding: Any,
    use_cudnn_on_gpu: Any = True,
    data_format: Any = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
) -> Any:
    """The gradient of `conv2d` with respect to its filter."""
    return raw.Conv2DBackpropFilter(
        input,
        filter_sizes,
        out_backprop,
        name=name,
        **convolutions.window_attrs(2, strides, padding, data_format, dilations),
    )


def conv3d_backprop_filter(
    input: Any,
    filter_sizes: Any,
    out_backprop: Any,
    strides: Any,
    padding: Any,
    data_format: Any = "NDHWC",
    dilations: Any = (1, 1, 1, 1, 1),
    name: str | None = None,
) -> Any:
    """The gradient of `conv3d` with respect to its filter."""
    return raw.Conv3DBackpropFilterV2(
        input,
        filter_sizes,
        out_backprop,
        name=name,
        **convolutions.window_attrs(3, strides, padding, data_format, dilations),
    )


def depthwise_conv2d(
    input: Any,
    filter: Any,
    strides: Any,
    padding: Any,
    rate: Any = None,
    name: str | None = None,
    data_format: Any = None,
    dilations: Any = None,
) -> Any:
    """See `tf.nn.depthwise_conv2d`."""
    return convolutions.depthwise_conv2d(
        input, filter, strides, padding, data_format, either("dilations", dilations, "rate", rate), name
    )


def separable_conv2d(
    input: Any,
    depthwise_filter: Any,
    pointwise_filter: Any,
    strides: Any,
    padding: Any,
    rate: Any = None,
    name: str | None = None,
    data_format: Any = None,
    dilations: Any = None,
) -> Any:
    """See `tf.nn.separable_conv2d`."""
    return convolutions.separable_conv2d(
        input,
        depthwise_filter,
        pointwise_filter,
        strides,
        padding,
        data_format,
        either("dilations", dilations, "rate", rate),
        name,
    )


def max_pool(
    value: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: Any = "NHWC",
    name: str | None = None,
    input: Any = None,
) -> Any:
    """See `tf.nn.max_pool`."""
    return pools.max_pool2d(
        either("input", input, "value", value), ksize, strides, padding, data_format, name
    )


def avg_pool(
    value: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: Any = "NHWC",
    name: str | None = None,
    input: Any = None,
) -> Any:
    """See `tf.nn.avg_pool`."""
    return pools.avg_pool2d(
        either("input", input, "value", value), ksize, strides, padding, data_format, name
    )


def max_pool_with_argmax(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: Any = "NHWC",
    Targmax: Any = None,
    name: str | None = None,
    output_dtype: Any = None,
    include_batch_in_index: Any = False,
) -> Any:
    """See `tf.nn.max_pool_with_argmax`."""
    return pools.max_pool_with_argmax(
        input,
        ksize,
        strides,
        padding,
        data_format,
        either("output_dtype", output_dtype, "Targmax", Targmax),
        include_batch_in_index,
        name,
    )


def pool(
    input: Any,
    window_shape: Any,
    pooling_type: Any,
    padding: Any,
    dilation_rate: Any = None,
    strides: Any = None,
    name: str | None = None,
    data_format: Any = None,
    dilations: Any = None,
) -> Any:
    """See `tf.nn.pool`."""
    return pools.pool(
        input,
        window_shape,
        pooling_type,
        strides,
        padding,
        data_format,
        either("dilations", dilations, "dilation_rate", dilation_rate),
        name,
    )


def fractional_max_pool(
    value: Any,
    pooling_ratio: Any,
    pseudo_random: Any = False,
    overlapping: Any = False,
    deterministic: Any = False,
    seed: Any = 0,
    seed2: Any = 0,
    name: str | None = None,
) -> Any:
    """See `tf.nn.fractional_max_pool`."""
    return raw.FractionalMaxPool(
        value,
        pooling_ratio=pooling_ratio,
        pseudo_random=pseudo_random,
        overlapping=overlapping,
        deterministic=deterministic,
        seed=seed,
        seed2=seed2,
        name=name,
    )


def fractional_avg_pool(
    value: Any,
    pooling_ratio: Any,
    pseudo_random: Any = False,
    overlapping: Any = False,
    deterministic: Any = False,
    seed: Any = 0,
    seed2: Any = 0,
    name: str | None = None,
) -> Any:
    """See `tf.nn.fractional_avg_pool`."""
    return raw.FractionalAvgPool(
        value,
        pooling_ratio=pooling_ratio,
        pseudo_random=pseudo_random,
        overlapping=overlapping,
        deterministic=deterministic,
        seed=seed,
        seed2=seed2,
        name=name,
    )


def dilation2d(
    input: Any,
    filter: Any = None,
    strides: Any = None,
    rates: Any = None,
    padding: Any = None,
    name: str | None = None,
    filters: Any = None,
    dilations: Any = None,
) -> Any:
    """See `tf.nn.dilation2d`."""
    return pools.dilation2d(
        input,
        either("filters", filters, "filter", filter),
        strides,
        padding,
        "NHWC",
        either("dilations", dilations, "rates", rates),
        name,
    )


def erosion2d(
    value: Any, kernel: Any, strides: Any, rates: Any, padding: Any, name: str | None = None
) -> Any:
    """See `tf.nn.erosion2d`."""
    return pools.erosion2d(value, kernel, strides, padding, "NHWC", rates, name)


def moments(
    x: Any, axes: Any, shift: Any = None, name: str | None = None, keep_dims: Any = None, keepdims: Any = None
) -> Any:
    """See `tf.nn.moments`."""
    return statistics.moments(x, axes, shift, either("keepdims", keepdims, "keep_dims", keep_dims), name)


def weighted_moments(
    x: Any,
    axes: Any,
    frequency_weights: Any,
    name: str | None = None,
    keep_dims: Any = None,
    keepdims: Any = None,
) -> Any:
    """See `tf.nn.weighted_moments`."""
    return statistics.weighted_moments(
        x, axes, frequency_weights, either("keepdims", keepdims, "keep_dims", keep_dims), name
    )


def sufficient_statistics(
    x: Any, axes: Any, shift: Any = None, keep_dims: Any = None, name: str | None = None, keepdims: Any = None
) -> Any:
    """See `tf.nn.sufficient_statistics`."""
    return statistics.sufficient_statistics(
        x, axes, shift, bool(either("keepdims", keepdims, "keep_dims", keep_dims)), name
    )


def batch_norm_with_global_normalization(
    t: Any = None,
    m: Any = None,
    v: Any = None,
    beta: Any = None,
    gamma: Any = None,
    variance_epsilon: Any = None,
    scale_after_normalization: Any = None,
    name: str | None = None,
    input: Any = None,
    mean: Any = None,
    variance: Any = None,
) -> Any:
    """See `tf.nn.batch_norm_with_global_normalization`."""
    return statistics.batch_norm_with_global_normalization(
        either("input", input, "t", t),
        either("mean", mean, "m", m),
        either("variance", variance, "v", v),
        beta,
        gamma,
        variance_epsilon,
        scale_after_normalization,
        name,
    )


def depthwise_conv2d_native(
    input: Any,
    filter: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
) -> Any:
    """As `tf.nn.depthwise_conv2d`, with a dilation for each of the four axes."""
    spatial = dilations[2:] if data_format == "NCHW" else dilations[1:3]
    return convolutions.depthwise_conv2d(input, filter, strides, padding, data_format, spatial, name)


def extract_image_patches(
    images: Any,
    ksizes: Any = None,
    strides: Any = None,
    rates: Any = None,
    padding: Any = None,
    name: str | None = None,
    sizes: Any = None,
) -> Any:
    """See `tf.image.extract_patches`."""
    sizes = either("sizes", sizes, "ksizes", ksizes)
    return raw.ExtractImagePatches(
        images, ksizes=sizes, strides=strides, rates=rates, padding=padding, name=name
    )


def sparse_softmax_cross_entropy_with_logits(
    labels: Any = None, logits: Any = None, name: str | None = None
) -> Any:
    """See `tf.nn.sparse_softmax_cross_entropy_with_logits`."""
    if labels is None or logits is None:
        raise ValueError("Both labels and logits must be given.")
    return losses.sparse_softmax_cross_entropy_with_logits(labels, logits, name)
