"""Convolution over text."""

from paddle.trainer_config_helpers.activations import BaseActivation
from paddle.trainer_config_helpers.attrs import ExtraAttr, ParamAttr
from paddle.trainer_config_helpers.layer_output import LayerOutput, name_or_default
from paddle.trainer_config_helpers.layers.core import fc_layer
from paddle.trainer_config_helpers.layers.mixed import context_projection, mixed_layer
from paddle.trainer_config_helpers.layers.sequence_pooling import pooling_layer
from paddle.trainer_config_helpers.poolings import BasePoolingType

__all__ = ["sequence_conv_pool", "text_conv_pool"]


def sequence_conv_pool(
    input: LayerOutput,
    context_len: int,
    hidden_size: int,
    name: str | None = None,
    context_start: int | None = None,
    pool_type: BasePoolingType | None = None,
    context_proj_layer_name: str | None = None,
    context_proj_param_attr: ParamAttr | bool | None = False,
    fc_layer_name: str | None = None,
    fc_param_attr: ParamAttr | None = None,
    fc_bias_attr: ParamAttr | bool | None = None,
    fc_act: BaseActivation | None = None,
    pool_bias_attr: ParamAttr | bool | None = None,
    fc_attr: ExtraAttr | None = None,
    context_attr: ExtraAttr | None = None,
    pool_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """`hidden_size` filters over each window of `context_len` rows, pooled over the sequence."""
    name = name_or_default(name, "sequence_conv_pooling")
    windows = mixed_layer(
        input=context_projection(input, context_len, context_start, context_proj_param_attr),
        name=context_proj_layer_name or f"{name}_conv_proj",
        layer_attr=context_attr,
    )
    filtered = fc_layer(
        windows,
        hidden_size,
        act=fc_act,
        name=fc_layer_name or f"{name}_conv_fc",
        param_attr=fc_param_attr,
        bias_attr=fc_bias_attr,
        layer_attr=fc_attr,
    )
    return pooling_layer(filtered, pool_type, name, pool_bias_attr, layer_attr=pool_attr)


text_conv_pool = sequence_conv_pool
