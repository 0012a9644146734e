"""The layers that a transformer is made of."""

from collections.abc import Sequence

from paddle.trainer_config_helpers.activations import BaseActivation
from paddle.trainer_config_helpers.attrs import ExtraAttr, ParamAttr, starting_by_layers_rule
from paddle.trainer_config_helpers.layer_output import (
    LayerOutput,
    Link,
    add_layer,
    biased_unless_false,
    name_or_default,
)
from paddle.trainer_config_helpers.layers.core import weighted_links

__all__ = ["layer_norm_layer", "position_embedding_layer", "self_attention_layer"]


def layer_norm_layer(
    input: LayerOutput,
    epsilon: float = 1e-5,
    act: BaseActivation | None = None,
    name: str | None = None,
    param_attr: ParamAttr | None = None,
    bias_attr: ParamAttr | bool | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """Gives each row mean 0 and variance 1, then a learnt scale and bias for each column."""
    return add_layer(
        "layer_norm",
        name_or_default(name, "layer_norm"),
        [Link(input, param_attr=starting_by_layers_rule(param_attr))],
        act=act,
        bias_attr=biased_unless_false(bias_attr),
        layer_attr=layer_attr,
        epsilon=epsilon,
    )


def position_embedding_layer(
    input: LayerOutput,
    max_positions: int | None = None,
    name: str | None = None,
    param_attr: ParamAttr | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """Adds to each row a vector for its position in its innermost sequence.

    With `max_positions` the vectors are learnt, and a longer sequence is an error. Without, they
    are fixed sinusoids, for any length.
    """
    return add_layer(
        "position_embedding",
        name_or_default(name, "position_embedding"),
        [Link(input, param_attr=starting_by_layers_rule(param_attr))],
        layer_attr=layer_attr,
        max_positions=max_positions,
    )


def self_attention_layer(
    input: LayerOutput,
    num_heads: int = 1,
    causal: bool = False,
    size: int | None = None,
    act: BaseActivation | None = None,
    name: str | None = None,
    param_attr: ParamAttr | Sequence[ParamAttr] | None = None,
    bias_attr: ParamAttr | bool | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """Multi-head attention within each innermost sequence, with its projections in and out.

    With `causal`, a row sees only itself and those before it. `size` is the input's by default.
    `param_attr` may be a pair: for the weight of queries, keys and values, and for the output's.
    """
    return add_layer(
        "self_attention",
        name_or_default(name, "self_attention"),
        weighted_links([input, input], param_attr),
        size=size,
        act=act,
        bias_attr=biased_unless_false(bias_attr),
        layer_attr=layer_attr,
        num_heads=num_heads,
        causal=causal,
    )
