"""LSTMs and GRUs written as recurrent groups, and the units that are their steps."""

import functools

from paddle.trainer_config_helpers.activations import BaseActivation
from paddle.trainer_config_helpers.attrs import ExtraAttr, ParamAttr
from paddle.trainer_config_helpers.layer_output import LayerOutput, name_or_default
from paddle.trainer_config_helpers.layers.groups import memory, recurrent_group
from paddle.trainer_config_helpers.layers.mixed import (
    full_matrix_projection,
    identity_projection,
    mixed_layer,
)
from paddle.trainer_config_helpers.layers.steps import (
    cell_size,
    get_output_layer,
    gru_step_layer,
    gru_step_naive_layer,
    lstm_step_layer,
)

__all__ = ["gru_group", "gru_unit", "lstmemory_group", "lstmemory_unit", "simple_gru"]


def lstmemory_unit(
    input: LayerOutput,
    out_memory: LayerOutput | None = None,
    name: str | None = None,
    size: int | None = None,
    param_attr: ParamAttr | None = None,
    act: BaseActivation | None = None,
    gate_act: BaseActivation | None = None,
    state_act: BaseActivation | None = None,
    input_proj_bias_attr: ParamAttr | bool | None = None,
    input_proj_layer_attr: ExtraAttr | None = None,
    lstm_bias_attr: ParamAttr | bool | None = None,
    lstm_layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """An LSTM inside a step, on an input of 4 x `size`. `out_memory` replaces its output before."""
    name = name_or_default(name, "lstm_unit")
    size = cell_size(input, size, 4)
    before = out_memory or memory(name, size)
    cell = memory(f"{name}_state", size)
    gates = mixed_layer(
        4 * size,
        [identity_projection(input), full_matrix_projection(before, param_attr=param_attr)],
        f"{name}_input_recurrent",
        bias_attr=input_proj_bias_attr,
        layer_attr=input_proj_layer_attr,
    )
    output = lstm_step_layer(
        gates, cell, size, act, name, gate_act, state_act, lstm_bias_attr, lstm_layer_attr
    )
    get_output_layer(output, "state", f"{name}_state")
    return output


def lstmemory_group(
    input: LayerOutput,
    size: int | None = None,
    name: str | None = None,
    out_memory: LayerOutput | None = None,
    reverse: bool = False,
    param_attr: ParamAttr | None = None,
    act: BaseActivation | None = None,
    gate_act: BaseActivation | None = None,
    state_act: BaseActivation | None = None,
    input_proj_bias_attr: ParamAttr | bool | None = None,
    input_proj_layer_attr: ExtraAttr | None = None,
    lstm_bias_attr: ParamAttr | bool | None = None,
    lstm_layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """A group whose step is `lstmemory_unit`."""
    name = name_or_default(name, "lstm_group")
    step = functools.partial(
        lstmemory_unit,
        out_memory=out_memory,
        name=name,
        size=size,
        param_attr=param_attr,
        act=act,
        gate_act=gate_act,
        state_act=state_act,
        input_proj_bias_attr=input_proj_bias_attr,
        input_proj_layer_attr=input_proj_layer_attr,
        lstm_bias_attr=lstm_bias_attr,
        lstm_layer_attr=lstm_layer_attr,
    )
    output: LayerOutput = recurrent_group(step, input, reverse, f"{name}_recurrent_group")
    return output


def gru_unit(
    input: LayerOutput,
    memory_boot: LayerOutput | None = None,
    size: int | None = None,
    name: str | None = None,
    gru_bias_attr: ParamAttr | bool | None = None,
    gru_param_attr: ParamAttr | None = None,
    act: BaseActivation | None = None,
    gate_act: BaseActivation | None = None,
    gru_layer_attr: ExtraAttr | None = None,
    naive: bool = False,
) -> LayerOutput:
    """A GRU inside a step, on an input of 3 x `size`. It starts from `memory_boot`, or zeros."""
    name = name_or_default(name, "gru_unit")
    size = cell_size(input, size, 3)
    return (gru_step_naive_layer if naive else gru_step_layer)(
        input,
        memory(name, size, boot_layer=memory_boot),
        size,
        name=name,
        act=act,
        gate_act=gate_act,
        bias_attr=gru_bias_attr,
        param_attr=gru_param_attr,
        layer_attr=gru_layer_attr,
    )


def gru_group(
    input: LayerOutput,
    memory_boot: LayerOutput | None = None,
    size: int | None = None,
    name: str | None = None,
    reverse: bool = False,
    gru_bias_attr: ParamAttr | bool | None = None,
    gru_param_attr: ParamAttr | None = None,
    act: BaseActivation | None = None,
    gate_act: BaseActivation | None = None,
    gru_layer_attr: ExtraAttr | None = None,
    naive: bool = False,
) -> LayerOutput:
    """A group whose step is `gru_unit`."""
    name = name_or_default(name, "gru_group")
    step = functools.partial(
        gru_unit,
        memory_boot=memory_boot,
        size=size,
        name=name,
        gru_bias_attr=gru_bias_attr,
        gru_param_attr=gru_param_attr,
        act=act,
        gate_act=gate_act,
        gru_layer_attr=gru_layer_attr,
        naive=naive,
    )
    output: LayerOutput = recurrent_group(step, input, reverse, f"{name}_recurrent_group")
    return output


def simple_gru(
    input: LayerOutput,
    size: int,
    name: str | None = None,
    reverse: bool = False,
    mixed_param_attr: ParamAttr | None = None,
    mixed_bias_param_attr: ParamAttr | bool | None = None,
    mixed_layer_attr: ExtraAttr | None = None,
    gru_bias_attr: ParamAttr | bool | None = None,
    gru_param_attr: ParamAttr | None = None,
    act: BaseActivation | None = None,
    gate_act: BaseActivation | None = None,
    gru_layer_attr: ExtraAttr | None = None,
    naive: bool = False,
) -> LayerOutput:
    """A projection of any input to 3 x `size`, and `gru_group` on that."""
    name = name_or_default(name, "simple_gru")
    projected = mixed_layer(
        3 * size,
        full_matrix_projection(input, param_attr=mixed_param_attr),
        f"{name}_transform",
        bias_attr=mixed_bias_param_attr,
        layer_attr=mixed_layer_attr,
    )
    return gru_group(
        projected,
        size=size,
        name=name,
        reverse=reverse,
        gru_bias_attr=gru_bias_attr,
        gru_param_attr=gru_param_attr,
        act=act,
        gate_act=gate_act,
        gru_layer_attr=gru_layer_attr,
        naive=naive,
    )
