"""Projections, the terms of a "mixed" layer that read one layer: the low-level calls."""

from collections.abc import Sequence
from typing import Any

from paddle.trainer.config_parser.diagnostics import ConfigError
from paddle.trainer.config_parser.network import Input
from paddle.trainer.config_parser.state import Fields, current

__all__ = [
    "ContextProjection",
    "DotMulProjection",
    "FullMatrixProjection",
    "IdentityOffsetProjection",
    "IdentityProjection",
    "ScalingProjection",
    "SliceProjection",
    "TableProjection",
    "TransposedFullMatrixProjection",
]


class Projection(Input):
    """Keywords other than these are fields of its weight."""

    type: str

    def __init__(
        self, input_layer_name: str, size: int = 0, parameter_name: str | None = None, **weight: Any
    ) -> None:
        super().__init__(input_layer_name, parameter_name, **weight)
        self.fields["proj_conf"] = {"type": self.type, "output_size": size or None}


class FullMatrixProjection(Projection):
    type = "fc"


class TransposedFullMatrixProjection(Projection):
    type = "trans_fc"


class TableProjection(Projection):
    type = "table"


class DotMulProjection(Projection):
    type = "dot_mul"


class ScalingProjection(Projection):
    type = "scaling"


class IdentityProjection(Projection):
    type = "identity"


class IdentityOffsetProjection(Projection):
    type = "identity_offset"

    def __init__(self, input_layer_name: str, offset: int, **others: Any) -> None:
        super().__init__(input_layer_name, **others)
        self.fields["proj_conf"]["offset"] = offset


class SliceProjection(Projection):
    type = "slice"

    def __init__(self, input_layer_name: str, slices: Sequence[tuple[int, int]], **others: Any):
        super().__init__(input_layer_name, **others)
        self.fields["proj_conf"]["slices"] = columns_of_channels(input_layer_name, slices)


class ContextProjection(Projection):
    type = "context"

    def __init__(
        self,
        input_layer_name: str,
        context_start: int,
        context_length: int,
        trainable_padding: bool,
        **others: Any,
    ) -> None:
        super().__init__(input_layer_name, **others)
        self.fields["proj_conf"].update(
            context_start=context_start,
            context_length=context_length,
            trainable_padding=trainable_padding,
        )


def columns_of_channels(layer: str, slices: Sequence[tuple[int, int]]) -> list[Fields]:
    """A config names ranges of channels, where a SliceConfig counts columns."""
    shape = current().builder.shape_of(current().full_name(layer))
    if not shape.channels:
        raise ConfigError(f"layer {layer!r} has no channels to slice; expected an image")
    reached = 0
    for start, end in slices:
        if not reached <= start <= end <= shape.channels:
            raise ConfigError(
                f"slices has the range ({start}, {end}); expected ranges that ascend without "
                f"overlap, within the {shape.channels} channels of {layer!r}"
            )
        reached = end
    pixels = shape.size // shape.channels
    return [{"start": start * pixels, "end": end * pixels} for start, end in slices]
