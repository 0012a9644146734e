"""Costs. Training lowers the sum of all the costs in the network.

`weight` is a layer of size 1 that scales each row's cost; `coeff` scales only the gradient.
"""

from collections.abc import Callable, Sequence

from paddle.trainer.config_parser.diagnostics import ConfigError, expect, warn
from paddle.trainer.config_parser.state import as_list
from paddle.trainer_config_helpers.activations import SigmoidActivation
from paddle.trainer_config_helpers.attrs import ExtraAttr, ParamAttr
from paddle.trainer_config_helpers.evaluators import classification_error_evaluator
from paddle.trainer_config_helpers.layer_output import (
    LayerOutput,
    Link,
    add_layer,
    biased_unless_false,
    expect_layer,
    name_or_default,
)
from paddle.trainer_config_helpers.layers.core import weighted_links

__all__ = [
    "BeamInput",
    "classification_cost",
    "cross_entropy",
    "cross_entropy_over_beam",
    "cross_entropy_with_selfnorm",
    "hsigmoid",
    "huber_classification_cost",
    "huber_regression_cost",
    "lambda_cost",
    "multi_binary_label_cross_entropy",
    "nce_layer",
    "rank_cost",
    "regression_cost",
    "smooth_l1_cost",
    "square_error_cost",
    "sum_cost",
]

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


def cross_entropy_with_selfnorm(
    input: LayerOutput,
    label: LayerOutput,
    name: str | None = None,
    coeff: float = 1.0,
    softmax_selfnorm_alpha: float = 0.1,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """The cross-entropy of positive scores, plus a penalty unless they sum to 1."""
    return add_layer(
        "multi_class_cross_entropy_with_selfnorm",
        name_or_default(name, "cross_entropy_with_selfnorm"),
        [input, label],
        coeff=coeff,
        softmax_selfnorm_alpha=softmax_selfnorm_alpha,
        layer_attr=layer_attr,
    )


def multi_binary_label_cross_entropy(
    input: LayerOutput,
    label: LayerOutput,
    name: str | None = None,
    coeff: float = 1.0,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """Each column of `input` is the probability that the label, a set, has that member."""
    if not isinstance(expect_layer(input, "input").activation, SigmoidActivation):
        warn(f"layer {input.name!r} has no sigmoid; this cost needs values between 0 and 1")
    type = "multi_binary_label_cross_entropy"
    name = name_or_default(name, type)
    return add_layer(type, name, [input, label], coeff=coeff, layer_attr=layer_attr)


def huber_regression_cost(
    input: LayerOutput,
    label: LayerOutput,
    name: str | None = None,
    delta: float = 1.0,
    coeff: float = 1.0,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """Half the square of each difference up to `delta`, and a straight line beyond."""
    name = name_or_default(name, "huber_regression_cost")
    return add_layer(
        "huber_regression", name, [input, label], delta=delta, coeff=coeff, layer_attr=layer_attr
    )


def smooth_l1_cost(
    input: LayerOutput,
    label: LayerOutput,
    name: str | None = None,
    coeff: float = 1.0,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """`huber_regression_cost` with a delta of 1."""
    name = name_or_default(name, "smooth_l1_cost")
    return add_layer("smooth_l1", name, [input, label], coeff=coeff, layer_attr=layer_attr)


def huber_classification_cost(
    input: LayerOutput,
    label: LayerOutput,
    name: str | None = None,
    coeff: float = 1.0,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """Wants one raw score above 1 for the label 1, and below -1 for the label 0."""
    name = name_or_default(name, "huber_classification_cost")
    inputs = [input, label]
    return add_layer("huber_classification", name, inputs, coeff=coeff, layer_attr=layer_attr)


def sum_cost(
    input: LayerOutput, name: str | None = None, layer_attr: ExtraAttr | None = None
) -> LayerOutput:
    """The sum of each row, which makes any layer an objective."""
    name = name_or_default(name, "sum_cost")
    return add_layer("sum_cost", name, [input], coeff=1.0, layer_attr=layer_attr)


def rank_cost(
    left: LayerOutput,
    right: LayerOutput,
    label: LayerOutput,
    weight: LayerOutput | None = None,
    name: str | None = None,
    coeff: float = 1.0,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """RankNet's cost of two scores. `label` is the probability that `left` belongs first."""
    name = name_or_default(name, "rank_cost")
    inputs = _with_weight([left, right, label], weight)
    return add_layer("rank-cost", name, inputs, coeff=coeff, layer_attr=layer_attr)


def lambda_cost(
    input: LayerOutput,
    score: LayerOutput,
    name: str | None = None,
    NDCG_num: int = 5,
    max_sort_size: int = -1,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """LambdaRank on each sequence, with `score` the true relevance. It reports NDCG."""
    return add_layer(
        "lambda_cost",
        name_or_default(name, "lambda_cost"),
        [input, score],
        NDCG_num=NDCG_num,
        max_sort_size=max_sort_size,
        layer_attr=layer_attr,
    )


def _feature_links(
    input: LayerOutput | Sequence[LayerOutput], param_attr: ParamAttr | Sequence[ParamAttr] | None
) -> list[Link]:
    """Unlike in `fc_layer`, several inputs may share the weight that one attribute names."""
    layers = as_list(input)
    if isinstance(param_attr, ParamAttr):
        param_attr = [param_attr] * len(layers)
    return weighted_links(layers, param_attr)


def hsigmoid(
    input: LayerOutput | Sequence[LayerOutput],
    label: LayerOutput,
    num_classes: int | None = None,
    name: str | None = None,
    bias_attr: ParamAttr | bool | None = None,
    param_attr: ParamAttr | Sequence[ParamAttr] | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """A classifier and its cost in one, which finds the label by a tree of binary decisions."""
    return add_layer(
        "hsigmoid",
        name_or_default(name, "hsigmoid"),
        [*_feature_links(input, param_attr), label],
        num_classes=num_classes,
        bias_attr=biased_unless_false(bias_attr),
        layer_attr=layer_attr,
    )


def nce_layer(
    input: LayerOutput | Sequence[LayerOutput],
    label: LayerOutput,
    num_classes: int | None = None,
    param_attr: ParamAttr | Sequence[ParamAttr] | None = None,
    weight: LayerOutput | None = None,
    num_neg_samples: int = 10,
    neg_distribution: Sequence[float] | None = None,
    name: str | None = None,
    bias_attr: ParamAttr | bool | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """A classifier and its cost in one, which tells the label from classes drawn as noise."""
    if weight is not None and expect_layer(weight, "weight").size != 1:
        raise ConfigError(f"weight is {weight} of size {weight.size}, expected size 1")
    return add_layer(
        "nce",
        name_or_default(name, "nce_layer"),
        [*_feature_links(input, param_attr), *_with_weight([label], weight)],
        act=SigmoidActivation(),
        num_classes=num_classes,
        num_neg_samples=num_neg_samples,
        neg_sampling_dist=None if neg_distribution is None else list(neg_distribution),
        bias_attr=biased_unless_false(bias_attr),
        layer_attr=layer_attr,
    )


class BeamInput:
    """One stage of a search: the candidates' scores, the best of them, and the right one."""

    def __init__(
        self, candidate_scores: LayerOutput, selected_candidates: LayerOutput, gold: LayerOutput
    ) -> None:
        self.candidate_scores = expect_layer(candidate_scores, "candidate_scores")
        self.selected_candidates = expect_layer(selected_candidates, "selected_candidates")
        self.gold = expect_layer(gold, "gold")


def cross_entropy_over_beam(
    input: BeamInput | Sequence[BeamInput], name: str | None = None
) -> LayerOutput:
    """The cross-entropy of the right path among those that a search in stages selected."""
    inputs = []
    for stage in as_list(input):
        expect(stage, BeamInput, "input", "a BeamInput")
        inputs += [stage.candidate_scores, stage.selected_candidates, stage.gold]
    name = name_or_default(name, "cross_entropy_over_beam")
    return add_layer("cross_entropy_over_beam", name, inputs)
