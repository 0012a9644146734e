"""A stack of transformer blocks."""

from collections.abc import Callable
from functools import partial

from paddle.trainer.config_parser.diagnostics import ConfigError
from paddle.trainer_config_helpers.activations import (
    BaseActivation,
    GeluActivation,
    LinearActivation,
)
from paddle.trainer_config_helpers.attrs import ExtraAttr
from paddle.trainer_config_helpers.layer_output import LayerOutput, expect_layer, name_or_default
from paddle.trainer_config_helpers.layers.core import addto_layer, fc_layer
from paddle.trainer_config_helpers.layers.transformer import layer_norm_layer, self_attention_layer

__all__ = ["transformer_encoder"]


def transformer_encoder(
    input: LayerOutput,
    num_layers: int,
    num_heads: int,
    feed_forward_size: int | None = None,
    drop_rate: float = 0.0,
    pre_norm: bool = True,
    causal: bool = False,
    act: BaseActivation | None = None,
    epsilon: float = 1e-5,
    name: str | None = None,
) -> LayerOutput:
    """`num_layers` blocks of self-attention and a feed-forward net, each added to its input.

    The output has the input's size and sequences. Positions are not added here; see
    `position_embedding_layer`. By default the feed-forward net is four times as wide as the input
    and has GELU. With `pre_norm` each branch starts with a layer norm, and one more ends the
    stack; otherwise one follows each sum. Dropout follows each branch and the activation.
    """
    name = name_or_default(name, "transformer")
    if not isinstance(num_layers, int) or num_layers < 1:
        raise ConfigError(f"num_layers is {num_layers!r}, expected a whole number of at least 1")
    size = expect_layer(input).size or 0
    inner_size = 4 * size if feed_forward_size is None else feed_forward_size
    dropout = ExtraAttr(drop_rate=drop_rate or None)
    attention = partial(
        self_attention_layer, num_heads=num_heads, causal=causal, layer_attr=dropout
    )

    def feed_forward(x: LayerOutput, name: str) -> LayerOutput:
        x = fc_layer(x, inner_size, act or GeluActivation(), f"{name}_inner", layer_attr=dropout)
        return fc_layer(x, size, LinearActivation(), name, layer_attr=dropout)

    def residual(x: LayerOutput, branch: Callable[..., LayerOutput], name: str) -> LayerOutput:
        norm = partial(layer_norm_layer, epsilon=epsilon, name=f"{name}_norm")
        total = addto_layer([branch(norm(x) if pre_norm else x, name=name), x], name=f"{name}_sum")
        return total if pre_norm else norm(total)

    net = input
    for block in range(num_layers):
        net = residual(net, attention, f"{name}_{block}_attention")
        net = residual(net, feed_forward, f"{name}_{block}_feed_forward")
    return layer_norm_layer(net, epsilon, name=f"{name}_norm") if pre_norm else net
