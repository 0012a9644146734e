"""One time step of an LSTM or a GRU, for use in a recurrent group."""

from paddle.trainer.config_parser.diagnostics import ConfigError, expect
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
    expect_layer,
    name_or_default,
)
from paddle.trainer_config_helpers.layers.mixed import (
    dotmul_operator,
    full_matrix_projection,
    identity_projection,
    mixed_layer,
)

__all__ = ["get_output_layer", "gru_step_layer", "gru_step_naive_layer", "lstm_step_layer"]


def cell_size(input: LayerOutput, size: int | None, blocks: int) -> int:
    """The size of the cell whose input has so many blocks, one for each gate and the candidate."""
    width = expect_layer(input, "input").size or 0
    size = size or width // blocks
    if width != blocks * size:
        raise ConfigError(
            f"input {input.name!r} has size {width}, expected {blocks} times the cell's {size}"
        )
    return size


def activation_name(act: BaseActivation, argument: str) -> str:
    return expect(act, BaseActivation, argument, "an activation").name


def lstm_step_layer(
    input: LayerOutput,
    state: LayerOutput,
    size: int | None = None,
    act: BaseActivation | None = None,
    name: str | None = None,
    gate_act: BaseActivation | None = None,
    state_act: BaseActivation | None = None,
    bias_attr: ParamAttr | bool | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """The output of an LSTM from its four gate inputs and the cell before, `state`.

    It has no weight, and `bias_attr` describes its peepholes. The new cell is its output "state".
    """
    layer = add_layer(
        "lstm_step",
        name_or_default(name, "lstm_step"),
        [input, state],
        size=size,
        act=act or TanhActivation(),
        active_gate_type=activation_name(gate_act or SigmoidActivation(), "gate_act"),
        active_state_type=activation_name(state_act or TanhActivation(), "state_act"),
        bias_attr=biased_unless_false(bias_attr),
        layer_attr=layer_attr,
    )
    layer.outputs = ["default", "state"]
    return layer


def get_output_layer(
    input: LayerOutput, arg_name: str, name: str | None = None, layer_attr: ExtraAttr | None = None
) -> LayerOutput:
    """Another output of `input`, such as the "state" of an `lstm_step_layer`."""
    link = Link(input, input_layer_argument=arg_name)
    name = name_or_default(name, "get_output_layer")
    return add_layer("get_output", name, [link], layer_attr=layer_attr)


def gru_step_layer(
    input: LayerOutput,
    output_mem: LayerOutput,
    size: int | None = None,
    act: BaseActivation | None = None,
    name: str | None = None,
    gate_act: BaseActivation | None = None,
    bias_attr: ParamAttr | bool | None = None,
    param_attr: ParamAttr | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """The output of a GRU from its three projected inputs and the output before."""
    return add_layer(
        "gru_step",
        name_or_default(name, "gru_step"),
        [Link(input, param_attr=weight_fields(param_attr)), output_mem],
        size=size,
        act=act or TanhActivation(),
        active_gate_type=activation_name(gate_act or SigmoidActivation(), "gate_act"),
        bias_attr=biased_unless_false(bias_attr),
        layer_attr=layer_attr,
    )


def gru_step_naive_layer(
    input: LayerOutput,
    output_mem: LayerOutput,
    size: int | None = None,
    name: str | None = None,
    act: BaseActivation | None = None,
    gate_act: BaseActivation | None = None,
    bias_attr: ParamAttr | bool | None = None,
    param_attr: ParamAttr | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """`gru_step_layer` as five mixed layers, so that `layer_attr` reaches the gates."""
    name = name_or_default(name, "gru_step_naive")
    width = cell_size(input, size, 3)
    if isinstance(bias_attr, ParamAttr) and "name" in bias_attr.fields:
        raise ConfigError("bias_attr has a name, which would make three biases one; give it none")

    def block(index: int, part: str, before: LayerOutput, act: BaseActivation) -> LayerOutput:
        terms = [
            identity_projection(input, offset=index * width),
            full_matrix_projection(before, param_attr=param_attr),
        ]
        bias = biased_unless_false(bias_attr)
        return mixed_layer(width, terms, f"{name}_{part}", act, bias, layer_attr)

    update = block(0, "update", output_mem, gate_act or SigmoidActivation())
    reset = block(1, "reset", output_mem, gate_act or SigmoidActivation())
    kept = mixed_layer(width, dotmul_operator(output_mem, reset), f"{name}_reset_output")
    candidate = block(2, "output_candidate", kept, act or TanhActivation())
    with mixed_layer(width, name=name) as output:
        output += identity_projection(output_mem)
        output += dotmul_operator(output_mem, update, scale=-1)
        output += dotmul_operator(candidate, update)
    return output
