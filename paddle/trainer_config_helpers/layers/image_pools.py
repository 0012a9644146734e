"""Pooling of volumes, and pooling to a size that does not depend on the input's."""

from collections.abc import Sequence

from paddle.trainer.config_parser.convolutions import warn_of_zero_padding
from paddle.trainer.config_parser.diagnostics import ConfigError
from paddle.trainer.config_parser.state import as_list
from paddle.trainer_config_helpers.attrs import ExtraAttr
from paddle.trainer_config_helpers.layer_output import (
    LayerOutput,
    Link,
    add_layer,
    name_or_default,
)
from paddle.trainer_config_helpers.layers.images import along_axes, channels_of, pool_type_name
from paddle.trainer_config_helpers.poolings import BasePoolingType

__all__ = ["adaptive_pool_layer", "img_pool3d_layer", "spp_layer"]


def img_pool3d_layer(
    input: LayerOutput,
    pool_size: int | Sequence[int],
    name: str | None = None,
    num_channels: int | None = None,
    pool_type: BasePoolingType | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    layer_attr: ExtraAttr | None = None,
    pool_size_y: int | None = None,
    stride_y: int | None = None,
    padding_y: int | None = None,
    pool_size_z: int | None = None,
    stride_z: int | None = None,
    padding_z: int | None = None,
    ceil_mode: bool = True,
) -> LayerOutput:
    """As `img_pool_layer`, over a volume. Its sizes may also be (x, y, z) triples."""
    sizes = along_axes("pool_size", pool_size, y=pool_size_y, z=pool_size_z).values()
    conf = {
        "pool_type": pool_type_name(pool_type),
        "channels": channels_of(input, num_channels),
        **dict(zip(("size_x", "size_y", "size_z"), sizes, strict=True)),
        **along_axes("stride", stride, y=stride_y, z=stride_z),
        **along_axes("padding", padding, y=padding_y, z=padding_z),
        "ceil_mode": ceil_mode,
    }
    warn_of_zero_padding(conf)
    name = name_or_default(name, "pool3d")
    return add_layer("pool3d", name, [Link(input, pool_conf=conf)], layer_attr=layer_attr)


def adaptive_pool_layer(
    input: LayerOutput,
    output_size: int | Sequence[int],
    pool_type: BasePoolingType | None = None,
    name: str | None = None,
    num_channels: int | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """The maximum (by default) or the mean of the windows that give `output_size` pixels.

    That is a number for every axis of the input, an (x, y) pair or, for a volume, (x, y, z).
    """
    conf = {
        "pool_type": pool_type_name(pool_type),
        "channels": channels_of(input, num_channels),
        "adaptive": True,
    }
    lengths = as_list(output_size)
    if not 1 <= len(lengths) <= 3:
        raise ConfigError(f"output_size is {output_size!r}, expected a number, a pair or a triple")
    conf |= zip(("output_x", "output_y", "output_z"), lengths, strict=False)
    is_volume = len(lengths) == 3 or (len(lengths) == 1 and input.depth > 1)
    return add_layer(
        "pool3d" if is_volume else "pool",
        name_or_default(name, "adaptive_pool"),
        [Link(input, pool_conf=conf)],
        layer_attr=layer_attr,
    )


def spp_layer(
    input: LayerOutput,
    name: str | None = None,
    num_channels: int | None = None,
    pool_type: BasePoolingType | None = None,
    pyramid_height: int | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """The image pooled to 1 x 1, 2 x 2, 4 x 4 and so on: `pyramid_height` levels side by side."""
    conf = {
        "image_conf": {"channels": channels_of(input, num_channels)},
        "pool_type": pool_type_name(pool_type),
        "pyramid_height": pyramid_height,
    }
    name = name_or_default(name, "spp")
    return add_layer("spp", name, [Link(input, spp_conf=conf)], layer_attr=layer_attr)
