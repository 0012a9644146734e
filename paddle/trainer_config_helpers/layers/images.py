"""Layers over images, each stored in a row as [channel][y][x].

A bare argument such as `stride` is for both axes, unless its `_y` twin is given. `num_channels` is
needed only where the input does not know its own.
"""

from collections.abc import Sequence

from paddle.trainer.config_parser.diagnostics import ConfigError, expect, warn
from paddle.trainer.config_parser.state import Fields, as_list, current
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


def _channels(input: LayerOutput, num_channels: int | None) -> int | None:
    return expect_layer(input, "input").num_filters if num_channels is None else num_channels


def _both_axes(field: str, x: int | Sequence[int], y: int | None) -> Fields:
    if isinstance(x, list | tuple):
        if len(x) != 2:
            raise ConfigError(f"{field} is {x!r}, expected a number or an (x, y) pair")
        if y is not None:
            warn(f"{field}_y has no effect, since {field} is a pair")
        x, y = x
    return {field: x, f"{field}_y": y}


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
    """A convolution and a bias; by default ReLU follows. Its sizes may also be (x, y) pairs."""
    if trans:
        raise ConfigError("transposed convolution (trans=True) is not supported")
    conf = {
        "channels": _channels(input, num_channels),
        "groups": groups,
        **_both_axes("filter_size", filter_size, filter_size_y),
        **_both_axes("stride", stride, stride_y),
        **_both_axes("padding", padding, padding_y),
        **_both_axes("dilation", dilation, dilation_y),
    }
    attr = expect(param_attr or ParamAttr(), ParamAttr, "param_attr", "a ParamAttr")
    weight = weight_fields(attr) if attr.distribution else attr.fields
    layer = add_layer(
        layer_type or "exconv",
        name_or_default(name, "conv"),
        [Link(input, conv_conf=conf, param_attr=weight)],
        num_filters=num_filters,
        shared_biases=shared_biases,
        act=act or ReluActivation(),
        bias_attr=biased_unless_false(bias_attr),
        layer_attr=layer_attr,
    )
    if not attr.distribution:
        _keep_distribution(attr, attr.fields.get("name", f"_{layer.full_name}.w0"))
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
        "pool_type": _pool_type(pool_type or MaxPooling(), exclude_mode),
        "channels": _channels(input, num_channels),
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


def _pool_type(pooling: BasePoolingType, exclude_mode: bool | None) -> str:
    expected = "MaxPooling() or AvgPooling()"
    expect(pooling, BasePoolingType, "pool_type", expected)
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
    links = [Link(input, image_conf={"channels": _channels(input, num_channels)}, param_attr=scale)]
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
        "channels": _channels(input, num_channels),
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
