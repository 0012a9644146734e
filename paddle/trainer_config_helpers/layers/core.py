"""Data, fully connected layers, and layers that join others."""

from collections.abc import Sequence

from paddle.trainer.config_parser.diagnostics import ConfigError, expect, warn
from paddle.trainer.config_parser.state import as_list
from paddle.trainer_config_helpers.activations import BaseActivation, TanhActivation
from paddle.trainer_config_helpers.attrs import ExtraAttr, ParamAttr, weight_fields
from paddle.trainer_config_helpers.layer_output import (
    LayerOutput,
    Link,
    add_layer,
    biased_unless_false,
    expect_layer,
    name_or_default,
)
from paddle.trainer_config_helpers.layers.mixed import Projection

__all__ = ["addto_layer", "concat_layer", "data_layer", "dropout_layer", "fc_layer", "key_layer"]


def data_layer(
    name: str,
    size: int,
    depth: int | None = None,
    height: int | None = None,
    width: int | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """One slot of the data. `size` is the width of a row or, for ids, how many there are."""
    if (height is None) != (width is None):
        warn("height and width have no effect unless both are given")
        height = width = None
    return add_layer(
        "data", name, [], size=size, depth=depth, height=height, width=width, layer_attr=layer_attr
    )


def key_layer(name: str) -> LayerOutput:
    """One slot of 64-bit or string keys. Its `embedding_layer` grows a row for each."""
    return add_layer("data", name, [], holds_keys=True)


def fc_layer(
    input: LayerOutput | Sequence[LayerOutput],
    size: int,
    act: BaseActivation | None = None,
    name: str | None = None,
    param_attr: ParamAttr | Sequence[ParamAttr] | None = None,
    bias_attr: ParamAttr | bool | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """The sum of each input times a weight of its own, plus a bias. By default tanh follows."""
    return add_layer(
        "fc",
        name_or_default(name, "fc_layer"),
        weighted_links(as_list(input), param_attr),
        size=size,
        act=act or TanhActivation(),
        bias_attr=biased_unless_false(bias_attr),
        layer_attr=layer_attr,
    )


def weighted_links(
    layers: list[LayerOutput], param_attr: ParamAttr | Sequence[ParamAttr] | None
) -> list[Link]:
    weights = [weight_fields(attr) for attr in as_list(param_attr)]
    if not isinstance(param_attr, list | tuple):
        if len(layers) > 1 and "name" in weights[0]:
            raise ConfigError(
                f"param_attr names one weight for {len(layers)} inputs; "
                "give a list with one ParamAttr for each"
            )
        weights *= len(layers)
    if len(weights) != len(layers):
        raise ConfigError(
            f"param_attr has {len(weights)} items, expected one for each of {len(layers)} inputs"
        )
    return [Link(layer, param_attr=weight) for layer, weight in zip(layers, weights, strict=True)]


def addto_layer(
    input: LayerOutput | Sequence[LayerOutput],
    act: BaseActivation | None = None,
    name: str | None = None,
    bias_attr: ParamAttr | bool | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """The sum of inputs of one size."""
    layers = [expect_layer(layer) for layer in as_list(input)]
    name = name_or_default(name, "addto")
    total = add_layer("addto", name, layers, act=act, bias_attr=bias_attr, layer_attr=layer_attr)
    for layer in layers:
        total.num_filters = layer.num_filters or total.num_filters
    return total


def dropout_layer(input: LayerOutput, dropout_rate: float, name: str | None = None) -> LayerOutput:
    """Zeroes that share of the values in training, and scales by the rest in tests."""
    name = name_or_default(name, "dropout")
    return addto_layer(input, name=name, layer_attr=ExtraAttr(drop_rate=dropout_rate))


def concat_layer(
    input: LayerOutput | Projection | Sequence[LayerOutput] | Sequence[Projection],
    act: BaseActivation | None = None,
    name: str | None = None,
    layer_attr: ExtraAttr | None = None,
    bias_attr: ParamAttr | bool | None = None,
) -> LayerOutput:
    """Layers or projections side by side; for images, their channels one after another."""
    name = name_or_default(name, "concat")
    items = as_list(input)
    if not any(isinstance(item, Projection) for item in items):
        if bias_attr:
            raise ConfigError("a concatenation of layers cannot have a bias")
        layers = [expect_layer(item) for item in items]
        return add_layer("concat", name, layers, act=act, layer_attr=layer_attr)
    if bias_attr is True:
        warn("bias_attr=True has no effect here, as in PaddlePaddle; give a ParamAttr for a bias")
        bias_attr = False
    links = [expect(item, Projection, "an input", "a projection, as others are") for item in items]
    return add_layer("concat2", name, links, act=act, bias_attr=bias_attr, layer_attr=layer_attr)
