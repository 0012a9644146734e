"""Layers that judge or choose the labels of a whole sequence at once: CRF and CTC."""

from typing import Any

from paddle.trainer.config_parser.diagnostics import ConfigError
from paddle.trainer_config_helpers.attrs import ExtraAttr, ParamAttr
from paddle.trainer_config_helpers.layer_output import (
    LayerOutput,
    add_layer,
    expect_layer,
    name_or_default,
)
from paddle.trainer_config_helpers.layers.core import weighted_links

__all__ = ["crf_decoding_layer", "crf_layer", "ctc_layer", "warp_ctc_layer"]


def crf_layer(
    input: LayerOutput,
    label: LayerOutput,
    size: int | None = None,
    weight: LayerOutput | None = None,
    param_attr: ParamAttr | None = None,
    name: str | None = None,
    coeff: float = 1.0,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """The cost of each sequence's tags under a linear-chain conditional random field."""
    _expect_classes(input, label, blanks=0)
    others = [label] if weight is None else [label, weight]
    name = name_or_default(name, "crf_layer")
    return _chain("crf", name, input, others, param_attr, layer_attr, size=size, coeff=coeff)


def crf_decoding_layer(
    input: LayerOutput,
    size: int,
    label: LayerOutput | None = None,
    param_attr: ParamAttr | None = None,
    name: str | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """The best tags, or with `label` a 1 for each wrong one. Name `crf_layer`'s parameter."""
    others = [] if label is None else [label]
    name = name_or_default(name, "crf_decoding_layer")
    layer = _chain("crf_decoding", name, input, others, param_attr, layer_attr, size=size)
    if label is not None:
        layer.outputs = ["default", "ids"]
    return layer


def _chain(
    type: str,
    name: str,
    scores: LayerOutput,
    others: list[LayerOutput],
    param_attr: ParamAttr | None,
    layer_attr: ExtraAttr | None,
    **fields: Any,
) -> LayerOutput:
    links = weighted_links([scores], param_attr)
    layer = add_layer(type, name, [*links, *others], layer_attr=layer_attr, **fields)
    layer.size = 1  # the config's size is the number of tags
    return layer


def ctc_layer(
    input: LayerOutput,
    label: LayerOutput,
    size: int | None = None,
    name: str | None = None,
    norm_by_times: bool = False,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """The cost of labels that are not aligned with `input`, a softmax with the blank last."""
    _expect_classes(input, label, blanks=1)
    return add_layer(
        "ctc",
        name_or_default(name, "ctc_layer"),
        [input, label],
        size=size,
        norm_by_times=norm_by_times,
        layer_attr=layer_attr,
    )


def warp_ctc_layer(
    input: LayerOutput,
    label: LayerOutput,
    size: int | None = None,
    name: str | None = None,
    blank: int = 0,
    norm_by_times: bool = False,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """`ctc_layer` with the softmax built in, and any class as the blank."""
    _expect_classes(input, label, blanks=1)
    if input.activation is not None and input.activation.name not in ("", "linear"):
        raise ConfigError(
            f"layer {input.name!r} has {input.activation}, and warp_ctc_layer expects "
            "LinearActivation(), since it applies the softmax itself"
        )
    return add_layer(
        "warp_ctc",
        name_or_default(name, "warp_ctc_layer"),
        [input, label],
        size=size,
        blank=blank,
        norm_by_times=norm_by_times,
        layer_attr=layer_attr,
    )


def _expect_classes(input: LayerOutput, label: LayerOutput, blanks: int) -> None:
    classes, labels = expect_layer(input, "input").size, expect_layer(label, "label").size
    if classes is not None and labels is not None and classes != labels + blanks:
        raise ConfigError(
            f"layer {input.name!r} has size {classes}, expected {labels + blanks}: one for each "
            f"id of {label.name!r}{' and one for the blank' if blanks else ''}"
        )
