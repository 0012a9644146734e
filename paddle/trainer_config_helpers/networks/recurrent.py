"""Recurrent layers with the projection of their input, in one direction or in both."""

from paddle.trainer_config_helpers.activations import BaseActivation
from paddle.trainer_config_helpers.attrs import ExtraAttr, ParamAttr
from paddle.trainer_config_helpers.layer_output import LayerOutput, name_or_default
from paddle.trainer_config_helpers.layers.core import concat_layer
from paddle.trainer_config_helpers.layers.mixed import full_matrix_projection, mixed_layer
from paddle.trainer_config_helpers.layers.recurrent import grumemory, lstmemory
from paddle.trainer_config_helpers.layers.sequence_pooling import first_seq, last_seq

__all__ = ["bidirectional_gru", "bidirectional_lstm", "simple_gru2", "simple_lstm"]


def simple_lstm(
    input: LayerOutput,
    size: int,
    name: str | None = None,
    reverse: bool = False,
    mat_param_attr: ParamAttr | None = None,
    bias_param_attr: ParamAttr | bool | None = None,
    inner_param_attr: ParamAttr | None = None,
    act: BaseActivation | None = None,
    gate_act: BaseActivation | None = None,
    state_act: BaseActivation | None = None,
    mixed_layer_attr: ExtraAttr | None = None,
    lstm_cell_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """A projection `lstm_transform_<name>`, then an `lstmemory` of `size`."""
    name = name_or_default(name, "lstm")
    projection = full_matrix_projection(input, param_attr=mat_param_attr)
    gates = mixed_layer(4 * size, projection, f"lstm_transform_{name}", layer_attr=mixed_layer_attr)
    return lstmemory(
        gates,
        name,
        reverse=reverse,
        act=act,
        gate_act=gate_act,
        state_act=state_act,
        bias_attr=bias_param_attr,
        param_attr=inner_param_attr,
        layer_attr=lstm_cell_attr,
    )


def simple_gru2(
    input: LayerOutput,
    size: int,
    name: str | None = None,
    reverse: bool = False,
    mixed_param_attr: ParamAttr | None = None,
    mixed_bias_attr: ParamAttr | bool | None = None,
    gru_param_attr: ParamAttr | None = None,
    gru_bias_attr: ParamAttr | bool | None = None,
    act: BaseActivation | None = None,
    gate_act: BaseActivation | None = None,
    mixed_layer_attr: ExtraAttr | None = None,
    gru_cell_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """A projection `<name>_transform`, then a `grumemory` of `size`."""
    name = name_or_default(name, "simple_gru2")
    projection = full_matrix_projection(input, param_attr=mixed_param_attr)
    gates = mixed_layer(
        3 * size,
        projection,
        f"{name}_transform",
        bias_attr=mixed_bias_attr,
        layer_attr=mixed_layer_attr,
    )
    return grumemory(
        gates,
        name=name,
        reverse=reverse,
        act=act,
        gate_act=gate_act,
        bias_attr=gru_bias_attr,
        param_attr=gru_param_attr,
        layer_attr=gru_cell_attr,
    )


def bidirectional_lstm(
    input: LayerOutput,
    size: int,
    name: str | None = None,
    return_seq: bool = False,
    fwd_mat_param_attr: ParamAttr | None = None,
    fwd_bias_param_attr: ParamAttr | bool | None = None,
    fwd_inner_param_attr: ParamAttr | None = None,
    fwd_act: BaseActivation | None = None,
    fwd_gate_act: BaseActivation | None = None,
    fwd_state_act: BaseActivation | None = None,
    fwd_mixed_layer_attr: ExtraAttr | None = None,
    fwd_lstm_cell_attr: ExtraAttr | None = None,
    bwd_mat_param_attr: ParamAttr | None = None,
    bwd_bias_param_attr: ParamAttr | bool | None = None,
    bwd_inner_param_attr: ParamAttr | None = None,
    bwd_act: BaseActivation | None = None,
    bwd_gate_act: BaseActivation | None = None,
    bwd_state_act: BaseActivation | None = None,
    bwd_mixed_layer_attr: ExtraAttr | None = None,
    bwd_lstm_cell_attr: ExtraAttr | None = None,
    last_seq_attr: ExtraAttr | None = None,
    first_seq_attr: ExtraAttr | None = None,
    concat_attr: ExtraAttr | None = None,
    concat_act: BaseActivation | None = None,
) -> LayerOutput:
    """A `simple_lstm` each way, side by side: all their rows, or the last that each computes."""
    name = name_or_default(name, "bidirectional_lstm")
    forward = simple_lstm(
        input,
        size,
        f"{name}_fw",
        False,
        fwd_mat_param_attr,
        fwd_bias_param_attr,
        fwd_inner_param_attr,
        fwd_act,
        fwd_gate_act,
        fwd_state_act,
        fwd_mixed_layer_attr,
        fwd_lstm_cell_attr,
    )
    backward = simple_lstm(
        input,
        size,
        f"{name}_bw",
        True,
        bwd_mat_param_attr,
        bwd_bias_param_attr,
        bwd_inner_param_attr,
        bwd_act,
        bwd_gate_act,
        bwd_state_act,
        bwd_mixed_layer_attr,
        bwd_lstm_cell_attr,
    )
    if not return_seq:
        forward = last_seq(forward, f"{name}_fw_last", layer_attr=last_seq_attr)
        backward = first_seq(backward, f"{name}_bw_last", layer_attr=first_seq_attr)
    return concat_layer([forward, backward], concat_act, name, concat_attr)


def bidirectional_gru(
    input: LayerOutput,
    size: int,
    name: str | None = None,
    return_seq: bool = False,
    fwd_mixed_param_attr: ParamAttr | None = None,
    fwd_mixed_bias_attr: ParamAttr | bool | None = None,
    fwd_gru_param_attr: ParamAttr | None = None,
    fwd_gru_bias_attr: ParamAttr | bool | None = None,
    fwd_act: BaseActivation | None = None,
    fwd_gate_act: BaseActivation | None = None,
    fwd_mixed_layer_attr: ExtraAttr | None = None,
    fwd_gru_cell_attr: ExtraAttr | None = None,
    bwd_mixed_param_attr: ParamAttr | None = None,
    bwd_mixed_bias_attr: ParamAttr | bool | None = None,
    bwd_gru_param_attr: ParamAttr | None = None,
    bwd_gru_bias_attr: ParamAttr | bool | None = None,
    bwd_act: BaseActivation | None = None,
    bwd_gate_act: BaseActivation | None = None,
    bwd_mixed_layer_attr: ExtraAttr | None = None,
    bwd_gru_cell_attr: ExtraAttr | None = None,
    last_seq_attr: ExtraAttr | None = None,
    first_seq_attr: ExtraAttr | None = None,
    concat_attr: ExtraAttr | None = None,
    concat_act: BaseActivation | None = None,
) -> LayerOutput:
    """A `simple_gru2` each way, side by side: all their rows, or the last that each computes."""
    name = name_or_default(name, "bidirectional_gru")
    forward = simple_gru2(
        input,
        size,
        f"{name}_fw",
        False,
        fwd_mixed_param_attr,
        fwd_mixed_bias_attr,
        fwd_gru_param_attr,
        fwd_gru_bias_attr,
        fwd_act,
        fwd_gate_act,
        fwd_mixed_layer_attr,
        fwd_gru_cell_attr,
    )
    backward = simple_gru2(
        input,
        size,
        f"{name}_bw",
        True,
        bwd_mixed_param_attr,
        bwd_mixed_bias_attr,
        bwd_gru_param_attr,
        bwd_gru_bias_attr,
        bwd_act,
        bwd_gate_act,
        bwd_mixed_layer_attr,
        bwd_gru_cell_attr,
    )
    if not return_seq:
        forward = last_seq(forward, f"{name}_fw_last", layer_attr=last_seq_attr)
        backward = first_seq(backward, f"{name}_bw_last", layer_attr=first_seq_attr)
    return concat_layer([forward, backward], concat_act, name, concat_attr)
