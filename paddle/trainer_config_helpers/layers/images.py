"""Layers over images, each stored in a row as [channel][y][x].

A bare argument such as `stride` is for both axes, unless its `_y` twin is given. `num_channels` is
needed only where the input does not know its own.
"""

from collections.abc import Sequence
from typing import Any

from paddle.trainer.config_parser.diagnostics import ConfigError, expect, warn
from paddle.trainer.config_parser.state import Fields, as_list, current, given
from paddle.trainer_config_helpers.activations import BaseActivation, ReluActivation
from paddle.trainer_config_helpers.attrs import ExtraAttr, ParamAttr, weight_fields
from paddle.trainer_config_helpers.layer_output import (
    LayerOutput,
    Link,
    add_layer,
    biased_unless_false,
    expect_layer,
    name_or_default,
)
from paddle.trainer_config_helpers.poolings import (
    AvgPooling,
    BasePoolingType,
    CudnnAvgPooling,
    MaxPooling,
)

__all__ = ["batch_norm_layer", "block_expand_layer", "img_conv_layer", "img_pool_layer"]

# The other ways to pool an image go by their own names.
_POOL_TYPES = {"max": "max-projection", "average": "avg-projection"}


def channels_of(input: LayerOutput, num_channels: int | None) -> int | None:
    return expect_layer(input, "input").num_filters if num_channels is None else num_channels


def along_axes(field: str, x: int | Sequence[int], **others: int | None) -> Fields:
    """`field`, and a twin for each other axis. `x` may instead list the values of all the axes."""
    values = [x, *others.values()]
    if isinstance(x, list | tuple):
        form = "an (x, y) pair" if len(values) == 2 else "an (x, y, z) triple"
        if len(x) != len(values):
            raise ConfigError(f"{field} is {x!r}, expected a number or {form}")
        for axis in given(**others):
            warn(f"{field}_{axis} has no effect, since {field} is a {form.split()[-1]}")
        values = list(x)
    return dict(zip([field, *(f"{field}_{axis}" for axis in others)], values, strict=True))


def img_conv_layer(
    input: LayerOutput,
    filter_size: int | Sequence[int],
    num_filters: int,
    name: str | None = None,
    num_channels: int | None = None,
    act: BaseActivation | None = None,
    groups: int = 1,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    bias_attr: ParamAttr | bool | None = None,
    param_attr: ParamAttr | None = None,
    shared_biases: bool = True,
    layer_attr: ExtraAttr | None = None,
    filter_size_y: int | None = None,
    stride_y: int | None = None,
    padding_y: int | None = None,
    dilation_y: int | None = None,
    trans: bool = False,
    layer_type: str | None = None,
) -> LayerOutput:
    """A convolution and a bias; by default ReLU follows. Its sizes may also be (x, y) pairs.

    With `trans` it is the transposed convolution, which a stride enlarges.
    """
    conf = {
        "channels": channels_of(input, num_channels),
        "groups": groups,
        **along_axes("filter_size", filter_size, y=filter_size_y),
        **along_axes("stride", stride, y=stride_y),
        **along_axes("padding", padding, y=padding_y),
        **along_axes("dilation", dilation, y=dilation_y),
    }
    return add_convolution(
        convolution_type(layer_type, trans, "exconv", ["exconvt", "convt", "cudnn_convt"]),
        name_or_default(name, "conv"),
        input,
        conf,
        param_attr,
        act,
        bias_attr,
        num_filters=num_filters,
        shared_biases=shared_biases,
        layer_attr=layer_attr,
    )


def convolution_type(asked: str | None, trans: bool, plain: str, transposed: list[str]) -> str:
    if trans and asked and asked not in transposed:
        raise ConfigError(f"layer_type is {asked!r}; with trans=True, expected {transposed[0]!r}")
    return asked or (transposed[0] if trans else plain)


def filter_fields(param_attr: ParamAttr | None) -> Fields:
    """The ParameterConfig of filters, which have their own rule for how they start."""
    attr = expect(param_attr or ParamAttr(), ParamAttr, "param_attr", "a ParamAttr")
    return weight_fields(attr) if attr.distribution else attr.fields


def add_convolution(
    type: str,
    name: str,
    input: LayerOutput,
    conf: Fields,
    param_attr: ParamAttr | None,
    act: BaseActivation | None,
    bias_attr: ParamAttr | bool | None,
    **fields: Any,
) -> LayerOutput:
    layer = add_layer(
        type,
        name,
        [Link(input, conv_conf=conf, param_attr=filter_fields(param_attr))],
        act=act or ReluActivation(),
        bias_attr=biased_unless_false(bias_attr),
        **fields,
    )
    if param_attr and not param_attr.distribution:
        _keep_distribution(param_attr, param_attr.fields.get("name", f"_{layer.full_name}.w0"))
    return layer


def _keep_distribution(attr: ParamAttr, parameter: str) -> None:
    """As in v1, every later layer given `attr` starts as the first convolution does."""
    made = current().builder.parameter(parameter)
    fields = ("initial_mean", "initial_std", "initial_strategy")
    attr.distribution = {field: getattr(made, field) for field in fields}


def img_pool_layer(
    input: LayerOutput,
    pool_size: int,
    name: str | None = None,
    num_channels: int | None = None,
    pool_type: BasePoolingType | None = None,
    stride: int = 1,
    padding: int = 0,
    layer_attr: ExtraAttr | None = None,
    pool_size_y: int | None = None,
    stride_y: int | None = None,
    padding_y: int | None = None,
    ceil_mode: bool = True,
    exclude_mode: bool | None = None,
) -> LayerOutput:
    """The maximum or the mean of each window. `exclude_mode=False` counts padding in a mean."""
    conf = {
        "pool_type": pool_type_name(pool_type, exclude_mode),
        "channels": channels_of(input, num_channels),
        "size_x": pool_size,
        "size_y": pool_size_y,
        "stride": stride,
        "stride_y": stride_y,
        "padding": padding,
        "padding_y": padding_y,
        "ceil_mode": ceil_mode,
        "exclude_mode": exclude_mode,
    }
    name = name_or_default(name, "pool")
    return add_layer("pool", name, [Link(input, pool_conf=conf)], layer_attr=layer_attr)


def pool_type_name(pool_type: BasePoolingType | None, exclude_mode: bool | None = None) -> str:
    expected = "MaxPooling() or AvgPooling()"
    pooling = expect(pool_type or MaxPooling(), BasePoolingType, "pool_type", expected)
    if isinstance(pooling, AvgPooling) and pooling.strategy != AvgPooling.STRATEGY_AVG:
        raise ConfigError(f"pool_type {pooling} cannot pool an image; expected {expected}")
    if isinstance(pooling, MaxPooling) and pooling.output_max_index:
        warn("output_max_index has no effect on an image")
    if exclude_mode is not None and not isinstance(pooling, AvgPooling | CudnnAvgPooling):
        warn(f"exclude_mode has no effect on {pooling}")
    return _POOL_TYPES.get(pooling.name, pooling.name)


def batch_norm_layer(
    input: LayerOutput,
    act: BaseActivation | None = None,
    name: str | None = None,
    img3D: bool = False,
    num_channels: int | None = None,
    bias_attr: ParamAttr | bool | None = None,
    param_attr: ParamAttr | None = None,
    layer_attr: ExtraAttr | None = None,
    batch_norm_type: str | None = None,
    epsilon: float = 1e-5,
    moving_average_fraction: float = 0.9,
    use_global_stats: bool | None = None,
    mean_var_names: Sequence[str] | None = None,
) -> LayerOutput:
    """Normalises each channel, or each value of a vector, over the batch. Then ReLU by default.

    A channel is treated alike whatever its shape, so volumes work with or without `img3D`.
    """
    scale = None if param_attr is None else weight_fields(param_attr)
    links = [
        Link(input, image_conf={"channels": channels_of(input, num_channels)}, param_attr=scale)
    ]
    if mean_var_names is not None:
        if len(as_list(mean_var_names)) != 2:
            raise ConfigError(f"mean_var_names is {mean_var_names!r}, expected two names")
        links += [Link(input, param_attr={"name": statistic}) for statistic in mean_var_names]
    return add_layer(
        batch_norm_type or "batch_norm",
        name_or_default(name, "batch_norm"),
        links,
        epsilon=epsilon,
        moving_average_fraction=moving_average_fraction,
        use_global_stats=use_global_stats,
        act=act or ReluActivation(),
        bias_attr=biased_unless_false(bias_attr),
        layer_attr=layer_attr,
    )


def block_expand_layer(
    input: LayerOutput,
    block_x: int = 0,
    block_y: int = 0,
    stride_x: int = 0,
    stride_y: int = 0,
    padding_x: int = 0,
    padding_y: int = 0,
    num_channels: int | None = None,
    name: str | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """Each image as a sequence of its windows. The blocks and strides must be given."""
    conf = {
        "channels": channels_of(input, num_channels),
        "block_x": block_x,
        "block_y": block_y,
        "stride_x": stride_x,
        "stride_y": stride_y,
        "padding_x": padding_x,
        "padding_y": padding_y,
    }
    name = name_or_default(name, "block_expand_layer")
    link = Link(input, block_expand_conf=conf)
    return add_layer("blockexpand", name, [link], layer_attr=layer_attr)
