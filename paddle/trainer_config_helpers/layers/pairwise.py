"""Dot products between vectors, such as the embeddings of a sample's fields."""

from paddle.trainer_config_helpers.attrs import ExtraAttr
from paddle.trainer_config_helpers.layer_output import LayerOutput, add_layer, name_or_default

__all__ = ["pairwise_dot_layer", "pairwise_dot_sum_layer"]


def pairwise_dot_layer(
    input: LayerOutput,
    factor_size: int,
    name: str | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """The dot product of each pair of the vectors of `factor_size` that make up a row.

    The pairs come in the order (1, 0), (2, 0), (2, 1), (3, 0), ...
    """
    name = name_or_default(name, "pairwise_dot")
    return add_layer("pairwise_dot", name, [input], layer_attr=layer_attr, factor_size=factor_size)


def pairwise_dot_sum_layer(
    input: LayerOutput,
    factor_size: int,
    name: str | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """The sum of what `pairwise_dot_layer` gives, in time linear in the number of vectors."""
    name = name_or_default(name, "pairwise_dot_sum")
    return add_layer(
        "pairwise_dot_sum", name, [input], layer_attr=layer_attr, factor_size=factor_size
    )
