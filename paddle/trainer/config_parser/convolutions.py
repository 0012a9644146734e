"""Convolutions as terms, volumes and pyramids: the low-level calls."""

from collections.abc import Sequence
from typing import Any

from paddle.trainer.config_parser.diagnostics import warn
from paddle.trainer.config_parser.network import Conv, Pool
from paddle.trainer.config_parser.operators import Operator, operand_names
from paddle.trainer.config_parser.projections import Projection
from paddle.trainer.config_parser.state import Fields

__all__ = [
    "Conv3D",
    "ConvOperator",
    "ConvProjection",
    "ConvTransOperator",
    "ConvTransProjection",
    "Pool3d",
    "SpatialPyramidPool",
]


def warn_of_zero_padding(conf: Fields) -> None:
    if conf.get("padding") and 0 in (conf.get("padding_y"), conf.get("padding_z")):
        warn(
            "a y or z padding of 0 is obeyed; PaddlePaddle v0.11 replaced it with the x padding, "
            f"so a model that it trained needs {conf['padding']} there"
        )


def Conv3D(filter_size: int, channels: int, **fields: Any) -> Fields:
    warn_of_zero_padding(fields)
    return Conv(filter_size, channels, **fields)


def Pool3d(pool_type: str, channels: int, size_x: int, **fields: Any) -> Fields:
    warn_of_zero_padding(fields)
    return Pool(pool_type, channels, size_x, **fields)


def SpatialPyramidPool(pool_type: str, pyramid_height: int, channels: int) -> Fields:
    image = {"channels": channels}
    return {"pool_type": pool_type, "pyramid_height": pyramid_height, "image_conf": image}


class ConvProjection(Projection):
    type = "conv"

    def __init__(self, input_layer_name: str, num_filters: int, conv_conf: Fields, **others: Any):
        super().__init__(input_layer_name, **others)
        self.fields["proj_conf"].update(num_filters=num_filters, conv_conf=conv_conf)


class ConvTransProjection(ConvProjection):
    type = "convt"


class ConvOperator(Operator[str]):
    """Its operands are the images and then their filters."""

    type = "conv"

    def __init__(self, input_layer_names: Sequence[str], num_filters: int, conv_conf: Fields):
        names = operand_names(input_layer_names)
        super().__init__(self.type, names, num_filters=num_filters, conv_conf=conv_conf)


class ConvTransOperator(ConvOperator):
    type = "convt"
