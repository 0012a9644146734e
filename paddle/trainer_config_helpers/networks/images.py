"""Groups of image layers. An argument left as None has the default of the layer that gets it."""

from collections.abc import Sequence
from typing import Any

from paddle.trainer.config_parser.diagnostics import ConfigError, warn
from paddle.trainer.config_parser.state import as_list
from paddle.trainer_config_helpers.activations import (
    BaseActivation,
    LinearActivation,
    ReluActivation,
    SoftmaxActivation,
)
from paddle.trainer_config_helpers.attrs import ExtraAttr, ParamAttr
from paddle.trainer_config_helpers.layer_output import LayerOutput, name_or_default
from paddle.trainer_config_helpers.layers.core import dropout_layer, fc_layer
from paddle.trainer_config_helpers.layers.images import (
    batch_norm_layer,
    img_conv_layer,
    img_pool_layer,
)
from paddle.trainer_config_helpers.poolings import BasePoolingType

__all__ = [
    "img_conv_bn_pool",
    "img_conv_group",
    "simple_img_conv_pool",
    "small_vgg",
    "vgg_16_network",
]

_LEAST_DROP_RATE = 1e-5


def simple_img_conv_pool(
    input: LayerOutput,
    filter_size: int,
    num_filters: int,
    pool_size: int,
    name: str | None = None,
    pool_type: BasePoolingType | None = None,
    act: BaseActivation | None = None,
    groups: int = 1,
    conv_stride: int = 1,
    conv_padding: int = 0,
    bias_attr: ParamAttr | bool | None = None,
    num_channel: int | None = None,
    param_attr: ParamAttr | None = None,
    shared_bias: bool = True,
    conv_layer_attr: ExtraAttr | None = None,
    pool_stride: int = 1,
    pool_padding: int = 0,
    pool_layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """A convolution `<name>_conv`, then a pool `<name>_pool`."""
    name = name_or_default(name, "conv_pool")
    net = img_conv_layer(
        input,
        filter_size,
        num_filters,
        f"{name}_conv",
        num_channel,
        act,
        groups,
        conv_stride,
        conv_padding,
        bias_attr=bias_attr,
        param_attr=param_attr,
        shared_biases=shared_bias,
        layer_attr=conv_layer_attr,
    )
    return img_pool_layer(
        net, pool_size, f"{name}_pool", None, pool_type, pool_stride, pool_padding, pool_layer_attr
    )


def img_conv_bn_pool(
    input: LayerOutput,
    filter_size: int,
    num_filters: int,
    pool_size: int,
    name: str | None = None,
    pool_type: BasePoolingType | None = None,
    act: BaseActivation | None = None,
    groups: int = 1,
    conv_stride: int = 1,
    conv_padding: int = 0,
    conv_bias_attr: ParamAttr | bool | None = None,
    num_channel: int | None = None,
    conv_param_attr: ParamAttr | None = None,
    shared_bias: bool = True,
    conv_layer_attr: ExtraAttr | None = None,
    bn_param_attr: ParamAttr | None = None,
    bn_bias_attr: ParamAttr | bool | None = None,
    bn_layer_attr: ExtraAttr | None = None,
    pool_stride: int = 1,
    pool_padding: int = 0,
    pool_layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """A linear convolution `<name>_conv`, batch norm `<name>_bn` with `act`, and `<name>_pool`."""
    name = name_or_default(name, "conv_bn_pool")
    net = img_conv_layer(
        input,
        filter_size,
        num_filters,
        f"{name}_conv",
        num_channel,
        LinearActivation(),
        groups,
        conv_stride,
        conv_padding,
        bias_attr=conv_bias_attr,
        param_attr=conv_param_attr,
        shared_biases=shared_bias,
        layer_attr=conv_layer_attr,
    )
    net = batch_norm_layer(
        net,
        act,
        f"{name}_bn",
        bias_attr=bn_bias_attr,
        param_attr=bn_param_attr,
        layer_attr=bn_layer_attr,
    )
    return img_pool_layer(
        net, pool_size, f"{name}_pool", None, pool_type, pool_stride, pool_padding, pool_layer_attr
    )


def img_conv_group(
    input: LayerOutput,
    conv_num_filter: Sequence[int],
    pool_size: int,
    num_channels: int | None = None,
    conv_padding: int | Sequence[int] = 1,
    conv_filter_size: int | Sequence[int] = 3,
    conv_act: BaseActivation | Sequence[BaseActivation] | None = None,
    conv_with_batchnorm: bool | Sequence[bool] = False,
    conv_batchnorm_drop_rate: float | Sequence[float] = 0,
    pool_stride: int = 1,
    pool_type: BasePoolingType | None = None,
    param_attr: ParamAttr | None = None,
) -> LayerOutput:
    """A convolution for each of `conv_num_filter`, then a pool.

    The other `conv_` arguments are one value for all the convolutions, or a list.
    """
    steps = _for_each_convolution(
        as_list(conv_num_filter),
        conv_filter_size=conv_filter_size,
        conv_padding=conv_padding,
        conv_act=conv_act,
        conv_with_batchnorm=conv_with_batchnorm,
        conv_batchnorm_drop_rate=conv_batchnorm_drop_rate,
    )
    net = input
    for filters, side, padding, act, with_batch_norm, drop_rate in steps:
        net = img_conv_layer(
            net,
            side,
            filters,
            num_channels=num_channels if net is input else None,
            act=LinearActivation() if with_batch_norm else act,
            padding=padding,
            param_attr=param_attr,
        )
        dropout = ExtraAttr(drop_rate=drop_rate) if abs(drop_rate) >= _LEAST_DROP_RATE else None
        if with_batch_norm:
            net = batch_norm_layer(net, act, layer_attr=dropout)
        elif dropout:
            warn("conv_batchnorm_drop_rate has no effect without conv_with_batchnorm")
    return img_pool_layer(net, pool_size, pool_type=pool_type, stride=pool_stride)


def _for_each_convolution(filters: list[int], **arguments: object) -> list[tuple[Any, ...]]:
    columns: list[list[Any]] = [filters]
    for argument, value in arguments.items():
        column = as_list(value) if isinstance(value, list | tuple) else [value] * len(filters)
        if len(column) != len(filters):
            raise ConfigError(
                f"{argument} has {len(column)} items, expected one for each of "
                f"{len(filters)} convolutions"
            )
        columns.append(column)
    return list(zip(*columns, strict=True))


def small_vgg(input_image: LayerOutput, num_channels: int, num_classes: int) -> LayerOutput:
    """Ten convolutions with batch norm and dropout, then a softmax classifier."""
    groups = {64: [0.3, 0], 128: [0.4, 0], 256: [0.4, 0.4, 0], 512: [0.4, 0.4, 0]}
    net = input_image
    for filters, drop_rates in groups.items():
        net = img_conv_group(
            net,
            [filters] * len(drop_rates),
            pool_size=2,
            pool_stride=2,
            num_channels=num_channels if net is input_image else None,
            conv_with_batchnorm=True,
            conv_batchnorm_drop_rate=drop_rates,
        )
    net = dropout_layer(img_pool_layer(net, pool_size=2, stride=2), 0.5)
    net = fc_layer(net, 512, LinearActivation(), layer_attr=ExtraAttr(drop_rate=0.5))
    return fc_layer(batch_norm_layer(net), num_classes, SoftmaxActivation())


def vgg_16_network(
    input_image: LayerOutput, num_channels: int, num_classes: int = 1000
) -> LayerOutput:
    """VGG-16, up to its softmax."""
    net = input_image
    for filters in ([64] * 2, [128] * 2, [256] * 3, [512] * 3, [512] * 3):
        channels = num_channels if net is input_image else None
        net = img_conv_group(net, filters, pool_size=2, pool_stride=2, num_channels=channels)
    for _ in range(2):
        net = fc_layer(net, 4096, ReluActivation(), layer_attr=ExtraAttr(drop_rate=0.5))
    return fc_layer(net, num_classes, SoftmaxActivation())
