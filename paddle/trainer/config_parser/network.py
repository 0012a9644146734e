"""Layers and evaluators, wired by name: the low-level calls."""

from collections.abc import Sequence
from typing import Any

from paddle.trainer.config_parser.diagnostics import expect
from paddle.trainer.config_parser.operators import Operator, spread_operators
from paddle.trainer.config_parser.parameters import parameter_fields, with_initial_defaults
from paddle.trainer.config_parser.state import Fields, as_list, current, given

__all__ = [
    "Bias",
    "Conv",
    "Evaluator",
    "ExpressionLayer",
    "Image",
    "Input",
    "Inputs",
    "Layer",
    "Outputs",
    "Pool",
    "default_device",
]

# Layer() starts parameters from `default_initial_*`, not from each type's own rule, and adds a bias
# unless told not to. So it has to know which types have a weight for each input, and which a bias.
_WEIGHTED_TYPES = {"fc", "mixed", "exconv", "conv", "cudnn_conv", "batch_norm", "cudnn_batch_norm"}
_BIASED_TYPES = _WEIGHTED_TYPES | {"addto"}


class Input:
    """One input of a layer. Keywords other than these are fields of its weight."""

    may_have_weight = True

    def __init__(
        self,
        input_layer_name: str,
        parameter_name: str | None = None,
        *,
        input_layer_argument: str | None = None,
        conv: Fields | None = None,
        pool: Fields | None = None,
        image: Fields | None = None,
        **weight: Any,
    ) -> None:
        self.weight = parameter_fields(parameter_name, **weight)
        self.fields = given(
            input_layer_name=input_layer_name,
            input_layer_argument=input_layer_argument,
            conv_conf=conv,
            pool_conf=pool,
            image_conf=image,
        )


_Item = str | Input | Operator[str]


class Bias:
    """A layer's bias. The keywords are fields of the parameter."""

    def __init__(self, parameter_name: str | None = None, **fields: Any) -> None:
        self.fields = parameter_fields(parameter_name, **fields)


def Conv(filter_size: int, channels: int, **fields: Any) -> Fields:
    return {"filter_size": filter_size, "channels": channels, **fields}


def Pool(pool_type: str, channels: int, size_x: int, **fields: Any) -> Fields:
    return {"pool_type": pool_type, "channels": channels, "size_x": size_x, **fields}


def Image(channels: int, **fields: Any) -> Fields:
    return {"channels": channels, **fields}


def Layer(
    name: str,
    type: str,
    *,
    inputs: _Item | Sequence[_Item] = (),
    bias: bool | Bias | None = None,
    **fields: Any,
) -> None:
    """Adds a layer. Keywords other than these are fields of LayerConfig."""
    if bias is None:
        bias = type in _BIASED_TYPES
    if not isinstance(bias, Bias) and expect(bias, bool, "bias", "True, False or a Bias"):
        bias = Bias()
    items, operator_confs = spread_operators(as_list(inputs))
    operands = {index for conf in operator_confs for index in conf["input_indices"]}
    layer = {
        "name": name,
        "type": type,
        "active_type": "",
        "inputs": [
            _input_fields(item, type in _WEIGHTED_TYPES and index not in operands)
            for index, item in enumerate(items)
        ],
        "operator_confs": operator_confs,
        "bias": isinstance(bias, Bias),
        "bias_attr": with_initial_defaults(bias.fields) if isinstance(bias, Bias) else None,
    }
    current().add_layer(layer | fields)


def _input_fields(item: str | Input, has_weight: bool) -> Fields:
    if isinstance(item, str):
        item = Input(item)
    expect(item, Input, "an input", "a layer's name, an Input, a projection or an operator")
    if (has_weight and item.may_have_weight) or item.weight:
        return {**item.fields, "param_attr": with_initial_defaults(item.weight)}
    return item.fields


def ExpressionLayer(name: str, inputs: _Item | Sequence[_Item], **fields: Any) -> None:
    """A "mixed" layer with no bias."""
    Layer(name, "mixed", inputs=inputs, bias=False, **fields)


def Evaluator(name: str, type: str, inputs: str | Sequence[str], **fields: Any) -> None:
    """Adds an evaluator. Keywords other than these are fields of EvaluatorConfig."""
    evaluator = {"name": name, "type": type, "input_layers": as_list(inputs), **fields}
    current().builder.add_evaluator(evaluator)


def Inputs(*names: str) -> None:
    """Names the data layers that the provider feeds, in the order of its slots."""
    state = current()
    for name in names:
        state.builder.add_input(expect(name, str, "an input", "a layer's name"))
        state.has_inputs = True


def Outputs(*names: str) -> None:
    """Names the layers whose values are reported."""
    for name in names:
        current().builder.add_output(expect(name, str, "an output", "a layer's name"))


def default_device(val: int) -> None:
    current().default_device = val
