"""Layers that normalise an image across its channels, or reshape it without a window."""

from collections.abc import Sequence

from paddle.trainer.config_parser.diagnostics import ConfigError
from paddle.trainer.config_parser.image_confs import (
    BilinearInterp,
    MaxOut,
    Norm,
    Pad,
    with_scale_of_sum,
)
from paddle.trainer.config_parser.state import as_list
from paddle.trainer_config_helpers.activations import BaseActivation
from paddle.trainer_config_helpers.attrs import ExtraAttr, ParamAttr, weight_fields
from paddle.trainer_config_helpers.layer_output import (
    LayerOutput,
    Link,
    add_layer,
    expect_layer,
    name_or_default,
)

__all__ = [
    "bilinear_interp_layer",
    "crop_layer",
    "cross_channel_norm_layer",
    "img_cmrnorm_layer",
    "maxout_layer",
    "pad_layer",
    "rotate_layer",
    "scale_sub_region_layer",
    "switch_order_layer",
]


def _channels(input: LayerOutput, num_channels: int | None = None) -> int | None:
    return expect_layer(input, "input").num_filters if num_channels is None else num_channels


def img_cmrnorm_layer(
    input: LayerOutput,
    size: int,
    scale: float = 0.0128,
    power: float = 0.75,
    name: str | None = None,
    num_channels: int | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """x / (1 + scale / size * the sum of squares of the `size` channels around x) ** power."""
    conf = Norm("cmrnorm-projection", _channels(input, num_channels), size, scale, power)
    link = Link(input, norm_conf=with_scale_of_sum(conf))
    # The misspelling is v1's, and saved models depend on it.
    return add_layer("norm", name_or_default(name, "crmnorm"), [link], layer_attr=layer_attr)


def cross_channel_norm_layer(
    input: LayerOutput, name: str | None = None, param_attr: ParamAttr | None = None
) -> LayerOutput:
    """Gives each pixel's channels the length 1, and then a learnt scale for each channel."""
    conf = {"norm_type": "cross-channel-norm", "channels": _channels(input)}
    link = Link(input, norm_conf=conf, param_attr=weight_fields(param_attr))
    return add_layer("norm", name_or_default(name, "cross_channel_norm"), [link])


def maxout_layer(
    input: LayerOutput,
    groups: int,
    num_channels: int | None = None,
    name: str | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """The maximum of each run of `groups` channels, pixel by pixel."""
    link = Link(input, maxout_conf=MaxOut(_channels(input, num_channels), groups))
    return add_layer("maxout", name_or_default(name, "maxout_layer"), [link], layer_attr=layer_attr)


def bilinear_interp_layer(
    input: LayerOutput,
    out_size_x: int | None = None,
    out_size_y: int | None = None,
    name: str | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """Resizes an image, keeping its corner pixels at the corners."""
    conf = BilinearInterp(out_size_x, out_size_y, _channels(input))
    name = name_or_default(name, "bilinear_interp_layer")
    link = Link(input, bilinear_interp_conf=conf)
    return add_layer("bilinear_interp", name, [link], layer_attr=layer_attr)


def pad_layer(
    input: LayerOutput,
    pad_c: Sequence[int] | None = None,
    pad_h: Sequence[int] | None = None,
    pad_w: Sequence[int] | None = None,
    name: str | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """Adds zeros: [before, after] along the channels, the height and the width."""
    link = Link(input, pad_conf=Pad(_channels(input), pad_c, pad_h, pad_w))
    return add_layer("pad", name_or_default(name, "pad"), [link], layer_attr=layer_attr)


def crop_layer(
    input: LayerOutput | Sequence[LayerOutput],
    offset: Sequence[int],
    axis: int = 2,
    shape: Sequence[int] | None = None,
    name: str | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """Cuts the axes of [N, C, H, W] from `axis` on, to those of a second input or of `shape`."""
    inputs = as_list(input)
    links = [Link(first, image_conf={"channels": _channels(first)}) for first in inputs[:1]]
    return add_layer(
        "crop",
        name_or_default(name, "crop_layer"),
        links + inputs[1:],
        axis=axis,
        offset=offset,
        shape=shape,
        layer_attr=layer_attr,
    )


def rotate_layer(
    input: LayerOutput,
    height: int,
    width: int,
    name: str | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """Turns each plane of `height` by `width` a quarter clockwise."""
    name = name_or_default(name, "rotate_layer")
    return add_layer("rotate", name, [input], height=height, width=width, layer_attr=layer_attr)


def scale_sub_region_layer(
    input: LayerOutput, indices: LayerOutput, value: float, name: str | None = None
) -> LayerOutput:
    """Multiplies a box by `value`. `indices` has its first and last channel, row and column."""
    conf = {"image_conf": {"channels": _channels(input)}, "value": value}
    name = name_or_default(name, "scale_sub_region")
    return add_layer("scale_sub_region", name, [Link(input, scale_sub_region_conf=conf), indices])


def switch_order_layer(
    input: LayerOutput,
    name: str | None = None,
    reshape_axis: int | None = None,
    act: BaseActivation | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """Reorders images to [N, H, W, C], of which the first `reshape_axis` axes make the rows."""
    if not isinstance(reshape_axis, int) or not 1 <= reshape_axis <= 3:
        raise ConfigError(f"reshape_axis is {reshape_axis!r}, expected 1, 2 or 3")
    return add_layer(
        "switch_order",
        name_or_default(name, "switch_order"),
        [input],
        reshape_conf={"height_axis": list(range(reshape_axis))},
        act=act,
        layer_attr=layer_attr,
    )
