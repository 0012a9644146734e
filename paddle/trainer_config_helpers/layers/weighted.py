"""Layers with weights, other than the fully connected and mixed ones."""

from collections.abc import Sequence

from paddle.trainer.config_parser.diagnostics import ConfigError, warn
from paddle.trainer.config_parser.parameters import with_initial_defaults
from paddle.trainer.config_parser.state import as_list
from paddle.trainer_config_helpers.activations import (
    BaseActivation,
    LinearActivation,
    SigmoidActivation,
    TanhActivation,
)
from paddle.trainer_config_helpers.attrs import ExtraAttr, ParamAttr, weight_fields
from paddle.trainer_config_helpers.layer_output import (
    LayerOutput,
    Link,
    add_layer,
    biased_unless_false,
    expect_layer,
    name_or_default,
)
from paddle.trainer_config_helpers.layers.core import fc_layer, weighted_links
from paddle.trainer_config_helpers.layers.mixed import dotmul_operator, mixed_layer

__all__ = [
    "factorization_machine",
    "gated_unit_layer",
    "prelu_layer",
    "scale_shift_layer",
    "selective_fc_layer",
    "tensor_layer",
]


def tensor_layer(
    a: LayerOutput,
    b: LayerOutput,
    size: int,
    act: BaseActivation | None = None,
    name: str | None = None,
    param_attr: ParamAttr | None = None,
    bias_attr: ParamAttr | bool | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """`a` times a matrix times `b`, for each of `size` learnt matrices, plus a bias."""
    return add_layer(
        "tensor",
        name_or_default(name, "tensor_layer"),
        [Link(a, param_attr=weight_fields(param_attr)), expect_layer(b, "b")],
        size=size,
        act=act,
        bias_attr=biased_unless_false(bias_attr),
        layer_attr=layer_attr,
    )


def selective_fc_layer(
    input: LayerOutput | Sequence[LayerOutput],
    size: int,
    select: LayerOutput | None = None,
    act: BaseActivation | None = None,
    name: str | None = None,
    pass_generation: bool = False,
    has_selected_colums: bool = True,
    mul_ratio: float = 0.02,
    param_attr: ParamAttr | Sequence[ParamAttr] | None = None,
    bias_attr: ParamAttr | bool | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """The columns of a fully connected layer that the sparse rows of `select` list."""
    links = weighted_links(as_list(input), param_attr)
    if has_selected_colums:
        links.append(Link(expect_layer(select, "select")))
    elif select is not None:
        # It becomes one more feature, and saved models have a weight for it.
        links.append(Link(select, param_attr=with_initial_defaults({})))
    return add_layer(
        "selective_fc",
        name_or_default(name, "selective_fc_layer"),
        links,
        size=size,
        act=act or TanhActivation(),
        bias_attr=biased_unless_false(bias_attr),
        layer_attr=layer_attr,
        selective_fc_pass_generation=pass_generation,
        has_selected_colums=has_selected_colums,
        selective_fc_full_mul_ratio=mul_ratio,
    )


def factorization_machine(
    input: LayerOutput,
    factor_size: int,
    act: BaseActivation | None = None,
    name: str | None = None,
    param_attr: ParamAttr | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """The sum of the products of all pairs of columns, weighed by their learnt factors."""
    return add_layer(
        "factorization_machine",
        name_or_default(name, "factorization_machine"),
        [Link(input, param_attr=weight_fields(param_attr))],
        factor_size=factor_size,
        act=act,
        layer_attr=layer_attr,
    )


def scale_shift_layer(
    input: LayerOutput,
    name: str | None = None,
    param_attr: ParamAttr | None = None,
    bias_attr: ParamAttr | bool | None = None,
) -> LayerOutput:
    """The input times one learnt number, plus another."""
    return add_layer(
        "scale_shift",
        name_or_default(name, "scale_shift"),
        [Link(input, param_attr=weight_fields(param_attr))],
        bias_attr=biased_unless_false(bias_attr),
    )


def prelu_layer(
    input: LayerOutput,
    name: str | None = None,
    partial_sum: int = 1,
    channel_shared: bool | None = None,
    num_channels: int | None = None,
    param_attr: ParamAttr | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """A ReLU with a learnt slope below zero, one for each run of `partial_sum` columns.

    For an image, `channel_shared=False` gives each channel a slope, and True gives one to all.
    """
    channels = num_channels or expect_layer(input).num_filters
    link = Link(input, param_attr=None if param_attr is None else weight_fields(param_attr))
    if channel_shared is not None:
        if partial_sum != 1:
            warn("partial_sum has no effect beside channel_shared")
        if not (input.height and channels):
            raise ConfigError(f"channel_shared needs an image, and {input.name!r} has no height")
        partial_sum = input.height * input.width * (channels if channel_shared else 1)
    name = name_or_default(name, "prelu_layer")
    layer = add_layer("prelu", name, [link], partial_sum=partial_sum, layer_attr=layer_attr)
    layer.num_filters = channels
    return layer


def gated_unit_layer(
    input: LayerOutput,
    size: int,
    act: BaseActivation | None = None,
    name: str | None = None,
    gate_attr: ExtraAttr | None = None,
    gate_param_attr: ParamAttr | None = None,
    gate_bias_attr: ParamAttr | bool | None = True,
    inproj_attr: ExtraAttr | None = None,
    inproj_param_attr: ParamAttr | None = None,
    inproj_bias_attr: ParamAttr | bool | None = True,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """A fully connected layer with `act`, times another, the gate, with a sigmoid."""
    name = name_or_default(name, "gated_unit_layer")
    projected = fc_layer(
        input,
        size,
        act=act or LinearActivation(),
        name=f"{name}_input_proj",
        param_attr=inproj_param_attr,
        bias_attr=inproj_bias_attr,
        layer_attr=inproj_attr,
    )
    gate = fc_layer(
        input,
        size,
        act=SigmoidActivation(),
        name=f"{name}_gate",
        param_attr=gate_param_attr,
        bias_attr=gate_bias_attr,
        layer_attr=gate_attr,
    )
    product = dotmul_operator(projected, gate)
    return mixed_layer(input=product, name=f"{name}_gated_act", layer_attr=layer_attr)
