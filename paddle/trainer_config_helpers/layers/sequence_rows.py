"""Layers that repeat, join, cut or filter the rows of sequences."""

from paddle.trainer.config_parser.diagnostics import ConfigError, warn
from paddle.trainer_config_helpers.activations import BaseActivation
from paddle.trainer_config_helpers.attrs import ExtraAttr, ParamAttr, weight_fields
from paddle.trainer_config_helpers.layer_output import (
    LayerOutput,
    Link,
    add_layer,
    name_or_default,
)

__all__ = [
    "ExpandLevel",
    "expand_layer",
    "kmax_seq_score_layer",
    "row_conv_layer",
    "seq_concat_layer",
    "seq_reshape_layer",
    "seq_slice_layer",
    "sub_nested_seq_layer",
    "sub_seq_layer",
]


class ExpandLevel:
    """Whether the input has a row for each sample, or for each sub-sequence of a nested one."""

    FROM_NO_SEQUENCE = FROM_TIMESTEP = "non-seq"
    FROM_SEQUENCE = "seq"


def _only_described(bias_attr: ParamAttr | bool | None, name: str) -> ParamAttr | bool | None:
    """v1 made no bias of True in these layers, so its saved models have none."""
    if bias_attr is not True:
        return bias_attr
    warn(f"layer {name!r}: bias_attr=True gives it no bias, as in v1; a ParamAttr does")
    return None


def _with_positions_last(layer: LayerOutput) -> LayerOutput:
    layer.parents, layer.late_parents = layer.parents[:1], layer.parents[1:]
    return layer


def expand_layer(
    input: LayerOutput,
    expand_as: LayerOutput,
    name: str | None = None,
    bias_attr: ParamAttr | bool | None = False,
    expand_level: str = ExpandLevel.FROM_NO_SEQUENCE,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """Repeats each row of `input` over a sample, or a sub-sequence, of `expand_as`."""
    name = name_or_default(name, "expand_layer")
    return add_layer(
        "expand",
        name,
        [input, expand_as],
        bias_attr=_only_described(bias_attr, name),
        layer_attr=layer_attr,
        trans_type=expand_level,
    )


def seq_concat_layer(
    a: LayerOutput,
    b: LayerOutput,
    act: BaseActivation | None = None,
    name: str | None = None,
    layer_attr: ExtraAttr | None = None,
    bias_attr: ParamAttr | bool | None = None,
) -> LayerOutput:
    """Each sequence of `a`, continued by that of `b`."""
    name = name_or_default(name, "seqconcat")
    return add_layer("seqconcat", name, [a, b], act=act, bias_attr=bias_attr, layer_attr=layer_attr)


def seq_reshape_layer(
    input: LayerOutput,
    reshape_size: int,
    act: BaseActivation | None = None,
    name: str | None = None,
    layer_attr: ExtraAttr | None = None,
    bias_attr: ParamAttr | bool | None = None,
) -> LayerOutput:
    """The values of each sequence, in rows of `reshape_size`. As in v1, `act` has no effect."""
    name = name_or_default(name, "seqreshape")
    if getattr(act, "name", act):
        warn(f"layer {name!r}: act has no effect, as in v1; apply it in the next layer")
    return add_layer(
        "seqreshape", name, [input], size=reshape_size, bias_attr=bias_attr, layer_attr=layer_attr
    )


def sub_seq_layer(
    input: LayerOutput,
    offsets: LayerOutput,
    sizes: LayerOutput,
    act: BaseActivation | None = None,
    bias_attr: ParamAttr | bool | None = None,
    name: str | None = None,
) -> LayerOutput:
    """Of each sequence, `sizes` rows from `offsets` on. Both hold one id for each sample."""
    name = name_or_default(name, "sub_seq")
    return add_layer(
        "subseq", name, [input, offsets, sizes], act=act, bias_attr=_only_described(bias_attr, name)
    )


def seq_slice_layer(
    input: LayerOutput,
    starts: LayerOutput | None,
    ends: LayerOutput | None,
    name: str | None = None,
) -> LayerOutput:
    """Slices of each innermost sequence, both ends included. None is its first or last row."""
    bounds = [bound for bound in (starts, ends) if bound is not None]
    if not bounds:
        raise ConfigError("starts and ends are both None; expected at least one layer")
    name = name_or_default(name, "seq_slice_layer")
    select_first = None if len(bounds) == 2 else ends is None
    return _with_positions_last(
        add_layer("seq_slice", name, [input, *bounds], select_first=select_first)
    )


def sub_nested_seq_layer(
    input: LayerOutput, selected_indices: LayerOutput, name: str | None = None
) -> LayerOutput:
    """The sub-sequences of each sample that its row of `selected_indices` numbers."""
    name = name_or_default(name, "sub_nested_seq_layer")
    return _with_positions_last(add_layer("sub_nested_seq", name, [input, selected_indices]))


def kmax_seq_score_layer(
    input: LayerOutput, name: str | None = None, beam_size: int = 1
) -> LayerOutput:
    """The positions of the `beam_size` best scores in each innermost sequence, and then -1s."""
    name = name_or_default(name, "kmax_seq_score_layer")
    layer = add_layer("kmax_seq_score", name, [input], beam_size=beam_size)
    layer.size = 1  # what v1 said, whatever the width
    return layer


def row_conv_layer(
    input: LayerOutput,
    context_len: int,
    act: BaseActivation | None = None,
    name: str | None = None,
    param_attr: ParamAttr | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """For each column, a weighted sum over this row and the `context_len` - 1 that follow it."""
    conf = {"context_length": context_len}
    link = Link(input, row_conv_conf=conf, param_attr=weight_fields(param_attr))
    name = name_or_default(name, "row_conv_layer")
    return add_layer("row_conv", name, [link], act=act, layer_attr=layer_attr)
