"""Layers that turn a sequence, or each part of one, into a row."""

from paddle.trainer.config_parser.diagnostics import ConfigError, expect, warn
from paddle.trainer.config_parser.state import Fields
from paddle.trainer_config_helpers.attrs import ExtraAttr, ParamAttr
from paddle.trainer_config_helpers.layer_output import (
    LayerOutput,
    add_layer,
    expect_layer,
    name_or_default,
)
from paddle.trainer_config_helpers.poolings import AvgPooling, BasePoolingType, MaxPooling

__all__ = ["AggregateLevel", "first_seq", "last_seq", "pooling_layer"]


class AggregateLevel:
    """Whether a whole sample becomes a row, or each sub-sequence of a nested one does."""

    TO_NO_SEQUENCE = EACH_TIMESTEP = "non-seq"
    TO_SEQUENCE = EACH_SEQUENCE = "seq"


def pooling_layer(
    input: LayerOutput,
    pooling_type: BasePoolingType | None = None,
    name: str | None = None,
    bias_attr: ParamAttr | bool | None = None,
    agg_level: str = AggregateLevel.TO_NO_SEQUENCE,
    stride: int = -1,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """Pools each sequence, or each window of `stride` rows. By default it takes the maximum."""
    pooling = expect(pooling_type or MaxPooling(), BasePoolingType, "pooling_type", "a pooling")
    return add_layer(
        pooling.name,
        name_or_default(name, "seq_pooling"),
        [input],
        bias_attr=bias_attr,
        layer_attr=layer_attr,
        trans_type=agg_level,
        seq_pool_stride=stride,
        **_pooling_fields(pooling),
    )


def _pooling_fields(pooling: BasePoolingType) -> Fields:
    if isinstance(pooling, AvgPooling):
        return {"average_strategy": pooling.strategy}
    if isinstance(pooling, MaxPooling):
        return {"output_max_index": pooling.output_max_index}
    if pooling.name not in ("max", "average"):
        raise ConfigError(f"pooling_type is {pooling!r}, expected one that pools sequences")
    return {}


def last_seq(
    input: LayerOutput,
    name: str | None = None,
    agg_level: str = AggregateLevel.TO_NO_SEQUENCE,
    stride: int = -1,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """The last row of each sequence, or of each window of `stride` rows."""
    if expect_layer(input).reverse:
        warn(f"{input.name!r} runs backwards, so its last row has seen one step; use first_seq")
    return add_layer(
        "seqlastins",
        name_or_default(name, "last_seq"),
        [input],
        layer_attr=layer_attr,
        trans_type=agg_level,
        seq_pool_stride=stride,
    )


def first_seq(
    input: LayerOutput,
    name: str | None = None,
    agg_level: str = AggregateLevel.TO_NO_SEQUENCE,
    stride: int = -1,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """The first row of each sequence, or of each window of `stride` rows, counted from its end."""
    if expect_layer(input).reverse is False:
        warn(f"{input.name!r} runs forwards, so its first row has seen one step; use last_seq")
    return add_layer(
        "seqlastins",
        name_or_default(name, "first_seq"),
        [input],
        layer_attr=layer_attr,
        select_first=True,
        trans_type=agg_level,
        seq_pool_stride=stride,
    )
