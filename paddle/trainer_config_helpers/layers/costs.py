"""Costs. Training lowers the sum of all the costs in the network.

`weight` is a layer of size 1 that scales each row's cost; `coeff` scales only the gradient.
"""

from collections.abc import Callable, Sequence

from paddle.trainer.config_parser.diagnostics import ConfigError
from paddle.trainer.config_parser.state import as_list
from paddle.trainer_config_helpers.attrs import ExtraAttr
from paddle.trainer_config_helpers.evaluators import classification_error_evaluator
from paddle.trainer_config_helpers.layer_output import (
    LayerOutput,
    add_layer,
    expect_layer,
    name_or_default,
)

__all__ = ["classification_cost", "cross_entropy", "regression_cost", "square_error_cost"]

_EvaluatorFunction = Callable[..., None]


def _with_weight(layers: list[LayerOutput], weight: LayerOutput | None) -> list[LayerOutput]:
    return layers if weight is None else [*layers, weight]


def square_error_cost(
    input: LayerOutput,
    label: LayerOutput,
    weight: LayerOutput | None = None,
    name: str | None = None,
    coeff: float = 1.0,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """The sum of the squared differences in each row."""
    name = name_or_default(name, "square_error_cost")
    inputs = _with_weight([input, label], weight)
    return add_layer("square_error", name, inputs, coeff=coeff, layer_attr=layer_attr)


regression_cost = square_error_cost


def cross_entropy(
    input: LayerOutput,
    label: LayerOutput,
    name: str | None = None,
    coeff: float = 1.0,
    weight: LayerOutput | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """Minus the logarithm of the probability that `input` gives to the label."""
    name = name_or_default(name, "cross_entropy")
    inputs = _with_weight([input, label], weight)
    return add_layer("multi-class-cross-entropy", name, inputs, coeff=coeff, layer_attr=layer_attr)


def classification_cost(
    input: LayerOutput,
    label: LayerOutput,
    weight: LayerOutput | None = None,
    name: str | None = None,
    evaluator: _EvaluatorFunction | Sequence[_EvaluatorFunction] | None = (
        classification_error_evaluator
    ),
    layer_attr: ExtraAttr | None = None,
    coeff: float = 1.0,
) -> LayerOutput:
    """The cross-entropy of a softmax layer, reported with each `evaluator`."""
    activation = expect_layer(input, "input").activation
    if activation is None or activation.name != "softmax":
        raise ConfigError(
            f"layer {input.name!r} has {activation or 'no activation'}, and "
            "classification_cost expects SoftmaxActivation()"
        )
    if expect_layer(label, "label").layer_type != "data":
        raise ConfigError(f"label is {label}, expected a data layer; cross_entropy takes any")
    cost = cross_entropy(input, label, name_or_default(name, "cost"), coeff, weight, layer_attr)
    for add_evaluator in as_list(evaluator or []):
        add_evaluator(input=input, label=label, weight=weight, name=add_evaluator.__name__)
    return cost
