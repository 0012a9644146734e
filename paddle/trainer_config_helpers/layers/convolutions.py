"""Convolution of volumes, and convolution as a term of a mixed layer."""

import math
from collections.abc import Sequence

from paddle.trainer.config_parser.convolutions import warn_of_zero_padding
from paddle.trainer.config_parser.operators import Operator
from paddle.trainer_config_helpers.activations import BaseActivation
from paddle.trainer_config_helpers.attrs import ExtraAttr, ParamAttr
from paddle.trainer_config_helpers.layer_output import LayerOutput, expect_layer, name_or_default
from paddle.trainer_config_helpers.layers.images import (
    add_convolution,
    along_axes,
    channels_of,
    convolution_type,
    filter_fields,
)
from paddle.trainer_config_helpers.layers.mixed import Projection

__all__ = ["conv_operator", "conv_projection", "img_conv3d_layer"]


def img_conv3d_layer(
    input: LayerOutput,
    filter_size: int | Sequence[int],
    num_filters: int,
    name: str | None = None,
    num_channels: int | None = None,
    act: BaseActivation | None = None,
    groups: int = 1,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    bias_attr: ParamAttr | bool | None = None,
    param_attr: ParamAttr | None = None,
    shared_biases: bool = True,
    layer_attr: ExtraAttr | None = None,
    trans: bool = False,
    layer_type: str | None = None,
) -> LayerOutput:
    """As `img_conv_layer`, over a volume. Its sizes may also be (x, y, z) triples."""
    conf = {
        "channels": channels_of(input, num_channels),
        "groups": groups,
        **along_axes("filter_size", filter_size, y=None, z=None),
        **along_axes("stride", stride, y=None, z=None),
        **along_axes("padding", padding, y=None, z=None),
    }
    warn_of_zero_padding(conf)
    return add_convolution(
        convolution_type(layer_type, trans, "conv3d", ["deconv3d"]),
        name_or_default(name, "conv3d"),
        input,
        conf,
        param_attr,
        act,
        bias_attr,
        num_filters=num_filters,
        shared_biases=shared_biases,
        layer_attr=layer_attr,
    )


def conv_projection(
    input: LayerOutput,
    filter_size: int | Sequence[int],
    num_filters: int,
    num_channels: int | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    filter_size_y: int | None = None,
    stride_y: int | None = None,
    padding_y: int | None = None,
    groups: int = 1,
    param_attr: ParamAttr | None = None,
    trans: bool = False,
) -> Projection:
    """What `img_conv_layer` computes before its bias."""
    conf = {
        "channels": channels_of(input, num_channels),
        "groups": groups,
        **along_axes("filter_size", filter_size, y=filter_size_y),
        **along_axes("stride", stride, y=stride_y),
        **along_axes("padding", padding, y=padding_y),
    }
    weight = filter_fields(param_attr)
    if param_attr is not None and not param_attr.distribution:
        _leave_deviation(param_attr, conf["filter_size"], conf["channels"])
    type = "convt" if trans else "conv"
    return Projection(type, input, weight=weight, conv_conf=conf, num_filters=num_filters)


def _leave_deviation(attr: ParamAttr, side: object, channels: object) -> None:
    """As a convolution layer does, but at once: `attr` may be used again before there is one."""
    if isinstance(side, int) and isinstance(channels, int) and side > 0 and channels > 0:
        deviation = math.sqrt(2 / channels) / side
        attr.distribution = ParamAttr(initial_mean=0, initial_std=deviation).distribution


def conv_operator(
    img: LayerOutput,
    filter: LayerOutput,
    filter_size: int,
    num_filters: int,
    num_channels: int | None = None,
    stride: int = 1,
    padding: int = 0,
    filter_size_y: int | None = None,
    stride_y: int | None = None,
    padding_y: int | None = None,
    trans: bool = False,
) -> Operator[LayerOutput]:
    """Convolves each row of `img` with the filters in the same row of `filter`."""
    operands = [expect_layer(img, "img"), expect_layer(filter, "filter")]
    conf = {
        "channels": channels_of(img, num_channels),
        **along_axes("filter_size", filter_size, y=filter_size_y),
        **along_axes("stride", stride, y=stride_y),
        **along_axes("padding", padding, y=padding_y),
    }
    return Operator("convt" if trans else "conv", operands, conv_conf=conf, num_filters=num_filters)
