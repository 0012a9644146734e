"""Layers without parameters that compute something from each row."""

from collections.abc import Sequence

from paddle.trainer.config_parser.diagnostics import ConfigError
from paddle.trainer.config_parser.state import as_list
from paddle.trainer_config_helpers.attrs import ExtraAttr
from paddle.trainer_config_helpers.layer_output import LayerOutput, Link, add_layer, name_or_default

__all__ = [
    "clip_layer",
    "conv_shift_layer",
    "convex_comb_layer",
    "cos_sim",
    "dot_prod_layer",
    "interpolation_layer",
    "l2_distance_layer",
    "linear_comb_layer",
    "out_prod_layer",
    "power_layer",
    "row_l2_norm_layer",
    "scaling_layer",
    "slope_intercept_layer",
    "sum_to_one_norm_layer",
]


def cos_sim(
    a: LayerOutput,
    b: LayerOutput,
    scale: float = 1,
    size: int = 1,
    name: str | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """`scale` times the cosine between `a` and each of the `size` vectors in `b`."""
    name = name_or_default(name, "cos_sim")
    type = "cos" if size == 1 else "cos_vm"
    return add_layer(type, name, [a, b], size=size, cos_scale=scale, layer_attr=layer_attr)


def dot_prod_layer(
    input1: LayerOutput,
    input2: LayerOutput,
    name: str | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """The dot product of two rows of one size."""
    name = name_or_default(name, "dot_prod_layer")
    return add_layer("dot_prod", name, [input1, input2], layer_attr=layer_attr)


def out_prod_layer(
    input1: LayerOutput,
    input2: LayerOutput,
    name: str | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """Each value of `input1` times the whole of `input2`, side by side."""
    name = name_or_default(name, "out_prod_layer")
    return add_layer("out_prod", name, [input1, input2], layer_attr=layer_attr)


def l2_distance_layer(
    x: LayerOutput, y: LayerOutput, name: str | None = None, layer_attr: ExtraAttr | None = None
) -> LayerOutput:
    """The Euclidean distance between two rows of one size."""
    name = name_or_default(name, "l2_distance_layer")
    return add_layer("l2_distance", name, [x, y], layer_attr=layer_attr)


def interpolation_layer(
    input: Sequence[LayerOutput],
    weight: LayerOutput,
    name: str | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """weight * input[0] + (1 - weight) * input[1], for a weight of size 1."""
    ends = as_list(input)
    if len(ends) != 2:
        raise ConfigError(f"input is {input!r:.80}, expected a list of two layers")
    name = name_or_default(name, "interpolation_layer")
    return add_layer("interpolation", name, [weight, *ends], layer_attr=layer_attr)


def power_layer(
    input: LayerOutput,
    weight: LayerOutput,
    name: str | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """Each row to the power of its weight, which has size 1."""
    name = name_or_default(name, "power_layer")
    layer = add_layer("power", name, [weight, input], layer_attr=layer_attr)
    layer.parents = [input, weight]  # this order decides that of the provider's slots
    return layer


def scaling_layer(
    input: LayerOutput,
    weight: LayerOutput,
    name: str | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """Each row times its weight, which has size 1."""
    name = name_or_default(name, "scaling_layer")
    return add_layer("scaling", name, [weight, input], layer_attr=layer_attr)


def slope_intercept_layer(
    input: LayerOutput,
    name: str | None = None,
    slope: float = 1.0,
    intercept: float = 0.0,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """slope * input + intercept."""
    name = name_or_default(name, "slope_intercept_layer")
    return add_layer(
        "slope_intercept", name, [input], slope=slope, intercept=intercept, layer_attr=layer_attr
    )


def clip_layer(input: LayerOutput, min: float, max: float, name: str | None = None) -> LayerOutput:
    """The input, clamped to the range from `min` to `max`."""
    link = Link(input, clip_conf={"min": min, "max": max})
    return add_layer("clip", name_or_default(name, "clip"), [link])


def linear_comb_layer(
    weights: LayerOutput,
    vectors: LayerOutput,
    size: int | None = None,
    name: str | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """The weighted sum of the vectors that lie side by side in `vectors`."""
    name = name_or_default(name, "linear_comb_layer")
    return add_layer("convex_comb", name, [weights, vectors], size=size, layer_attr=layer_attr)


convex_comb_layer = linear_comb_layer


def conv_shift_layer(
    a: LayerOutput, b: LayerOutput, name: str | None = None, layer_attr: ExtraAttr | None = None
) -> LayerOutput:
    """The circular correlation of `a` with the filter `b`, whose size is odd."""
    name = name_or_default(name, "conv_shift_layer")
    return add_layer("conv_shift", name, [a, b], layer_attr=layer_attr)


def sum_to_one_norm_layer(
    input: LayerOutput, name: str | None = None, layer_attr: ExtraAttr | None = None
) -> LayerOutput:
    """Each row over its sum."""
    name = name_or_default(name, "sum_to_one_norm_layer")
    return add_layer("sum_to_one_norm", name, [input], layer_attr=layer_attr)


def row_l2_norm_layer(
    input: LayerOutput, name: str | None = None, layer_attr: ExtraAttr | None = None
) -> LayerOutput:
    """Each row over its Euclidean length."""
    name = name_or_default(name, "row_l2_norm_layer")
    return add_layer("row_l2_norm", name, [input], layer_attr=layer_attr)
