"""Attention of one query over each sequence. These work in a step and outside any group."""

from paddle.trainer.config_parser.diagnostics import ConfigError
from paddle.trainer_config_helpers.activations import (
    BaseActivation,
    SequenceSoftmaxActivation,
    TanhActivation,
)
from paddle.trainer_config_helpers.attrs import ParamAttr
from paddle.trainer_config_helpers.layer_output import LayerOutput, expect_layer, name_or_default
from paddle.trainer_config_helpers.layers.arithmetic import (
    dot_prod_layer,
    scaling_layer,
    slope_intercept_layer,
)
from paddle.trainer_config_helpers.layers.core import concat_layer, fc_layer
from paddle.trainer_config_helpers.layers.mixed import (
    full_matrix_projection,
    identity_projection,
    mixed_layer,
)
from paddle.trainer_config_helpers.layers.sequence_pooling import pooling_layer
from paddle.trainer_config_helpers.layers.sequence_rows import expand_layer
from paddle.trainer_config_helpers.poolings import SumPooling

__all__ = ["dot_product_attention", "multi_head_attention", "simple_attention"]

_DOT_PRODUCT, _ADDITIVE = "dot-product attention", "additive attention"


def simple_attention(
    encoded_sequence: LayerOutput,
    encoded_proj: LayerOutput,
    decoder_state: LayerOutput,
    transform_param_attr: ParamAttr | None = None,
    softmax_param_attr: ParamAttr | None = None,
    weight_act: BaseActivation | None = None,
    name: str | None = None,
) -> LayerOutput:
    """A mean of `encoded_sequence`, weighted by softmax(v . tanh(W state + `encoded_proj`))."""
    name = name_or_default(name, "simple_attention")
    size = expect_layer(encoded_proj, "encoded_proj").size or 0
    query = _project(decoder_state, size, f"{name}_transform", transform_param_attr)
    queries = expand_layer(query, encoded_sequence, name=f"{name}_expand")
    match = _add(queries, encoded_proj, weight_act or TanhActivation(), f"{name}_combine")
    return _attend(match, encoded_sequence, softmax_param_attr, name)


def dot_product_attention(
    encoded_sequence: LayerOutput,
    attended_sequence: LayerOutput,
    transformed_state: LayerOutput,
    softmax_param_attr: ParamAttr | None = None,
    name: str | None = None,
) -> LayerOutput:
    """A mean of `attended_sequence`, weighted by softmax(v (state . `encoded_sequence`))."""
    name = name_or_default(name, "dot_product_attention")
    queries = expand_layer(transformed_state, encoded_sequence, name=f"{name}_expand")
    match = dot_prod_layer(queries, encoded_sequence, f"{name}_dot-product")
    return _attend(match, attended_sequence, softmax_param_attr, name)


def multi_head_attention(
    query: LayerOutput,
    key: LayerOutput,
    value: LayerOutput,
    key_proj_size: int,
    value_proj_size: int,
    head_num: int,
    attention_type: str,
    softmax_param_attr: ParamAttr | None = None,
    name: str | None = None,
) -> LayerOutput:
    """`head_num` attentions side by side, each on its own projections of the three inputs.

    `attention_type` is "dot-product attention" or "additive attention".
    """
    if attention_type not in (_DOT_PRODUCT, _ADDITIVE):
        raise ConfigError(
            f"attention_type is {attention_type!r}, expected {_DOT_PRODUCT!r} or {_ADDITIVE!r}"
        )
    name = name_or_default(name, "multi_head_attention")
    queries = expand_layer(_project(query, key_proj_size * head_num, f"{name}_query_proj"), key)
    keys = _project(key, key_proj_size * head_num, f"{name}_key_proj")
    values = _project(value, value_proj_size * head_num, f"{name}_value_proj")
    heads = []
    for head in range(head_num):
        q = _block(queries, head, key_proj_size)
        k = _block(keys, head, key_proj_size)
        v = _block(values, head, value_proj_size)
        if attention_type == _ADDITIVE:
            match = _add(q, k, TanhActivation(), f"{name}_combine_{head}")
        else:
            product = dot_prod_layer(q, k, f"{name}_dot-product_{head}")
            match = slope_intercept_layer(
                product, f"{name}_dot-product_scaling_{head}", slope=key_proj_size**-0.5
            )
        heads.append(_attend(match, v, softmax_param_attr, name, f"_{head}"))
    return concat_layer(heads)


def _project(
    layer: LayerOutput, size: int, name: str, param_attr: ParamAttr | None = None
) -> LayerOutput:
    return mixed_layer(size, full_matrix_projection(layer, param_attr=param_attr), name)


def _block(layer: LayerOutput, index: int, size: int) -> LayerOutput:
    return mixed_layer(size, identity_projection(layer, offset=index * size, size=size))


def _add(a: LayerOutput, b: LayerOutput, act: BaseActivation, name: str) -> LayerOutput:
    return mixed_layer(input=[identity_projection(a), identity_projection(b)], name=name, act=act)


def _attend(
    match: LayerOutput, values: LayerOutput, param_attr: ParamAttr | None, name: str, tag: str = ""
) -> LayerOutput:
    """The sum of each sequence of `values`, weighted by a softmax of scores from `match`."""
    weights = fc_layer(
        match, 1, SequenceSoftmaxActivation(), f"{name}_softmax{tag}", param_attr, bias_attr=False
    )
    scaled = scaling_layer(values, weights, f"{name}_scaling{tag}")
    return pooling_layer(scaled, SumPooling(), f"{name}_pooling{tag}")
