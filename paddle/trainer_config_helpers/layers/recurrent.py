"""Recurrent layers that run along whole sequences. Their input is already projected."""

from typing import Any

from paddle.trainer_config_helpers.activations import (
    BaseActivation,
    SigmoidActivation,
    TanhActivation,
)
from paddle.trainer_config_helpers.attrs import ExtraAttr, ParamAttr, weight_fields
from paddle.trainer_config_helpers.layer_output import (
    LayerOutput,
    Link,
    add_layer,
    biased_unless_false,
    name_or_default,
)
from paddle.trainer_config_helpers.layers.steps import activation_name

__all__ = ["grumemory", "lstmemory", "recurrent_layer"]


def recurrent_layer(
    input: LayerOutput,
    act: BaseActivation | None = None,
    bias_attr: ParamAttr | bool | None = None,
    param_attr: ParamAttr | None = None,
    name: str | None = None,
    reverse: bool = False,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """Each output is `act`, by default tanh, of the input plus the output before times a weight."""
    name = name_or_default(name, "recurrent_layer")
    return _add_recurrent("recurrent", name, input, reverse, act, bias_attr, param_attr, layer_attr)


def lstmemory(
    input: LayerOutput,
    name: str | None = None,
    size: int | None = None,
    reverse: bool = False,
    act: BaseActivation | None = None,
    gate_act: BaseActivation | None = None,
    state_act: BaseActivation | None = None,
    bias_attr: ParamAttr | bool | None = None,
    param_attr: ParamAttr | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """An LSTM with peepholes, a quarter as wide as its input; `size` is only checked.

    `act` is the candidate's activation and `state_act` the cell's, both tanh by default.
    """
    return _add_recurrent(
        "lstmemory",
        name_or_default(name, "lstmemory"),
        input,
        reverse,
        act,
        bias_attr,
        param_attr,
        layer_attr,
        size=size,
        active_gate_type=activation_name(gate_act or SigmoidActivation(), "gate_act"),
        active_state_type=activation_name(state_act or TanhActivation(), "state_act"),
    )


def grumemory(
    input: LayerOutput,
    size: int | None = None,
    name: str | None = None,
    reverse: bool = False,
    act: BaseActivation | None = None,
    gate_act: BaseActivation | None = None,
    bias_attr: ParamAttr | bool | None = None,
    param_attr: ParamAttr | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """A GRU, a third as wide as its input; `size` is only checked. `act` is the candidate's."""
    return _add_recurrent(
        "gated_recurrent",
        name_or_default(name, "gru"),
        input,
        reverse,
        act,
        bias_attr,
        param_attr,
        layer_attr,
        size=size,
        active_gate_type=activation_name(gate_act or SigmoidActivation(), "gate_act"),
    )


def _add_recurrent(
    type: str,
    name: str,
    input: LayerOutput,
    reverse: bool,
    act: BaseActivation | None,
    bias_attr: ParamAttr | bool | None,
    param_attr: ParamAttr | None,
    layer_attr: ExtraAttr | None,
    **fields: Any,
) -> LayerOutput:
    layer = add_layer(
        type,
        name,
        [Link(input, param_attr=weight_fields(param_attr))],
        act=act or TanhActivation(),
        bias_attr=biased_unless_false(bias_attr),
        layer_attr=layer_attr,
        reversed=bool(reverse),
        **fields,
    )
    layer.reverse = bool(reverse)
    return layer
