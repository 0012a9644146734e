"""Layers that move values about, choose ids, or only show their inputs."""

from collections.abc import Sequence

from paddle.trainer.config_parser.state import as_list
from paddle.trainer_config_helpers.activations import BaseActivation
from paddle.trainer_config_helpers.attrs import ExtraAttr
from paddle.trainer_config_helpers.layer_output import LayerOutput, add_layer, name_or_default

__all__ = [
    "eos_layer",
    "maxid_layer",
    "multiplex_layer",
    "print_layer",
    "printer_layer",
    "repeat_layer",
    "resize_layer",
    "sampling_id_layer",
    "trans_layer",
]


def repeat_layer(
    input: LayerOutput,
    num_repeats: int,
    as_row_vector: bool = True,
    act: BaseActivation | None = None,
    name: str | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """The row repeated as a whole (a b a b) or, unless `as_row_vector`, by value (a a b b)."""
    return add_layer(
        "featmap_expand",
        name_or_default(name, "repeat_layer"),
        [input],
        num_filters=num_repeats,
        user_arg=None if as_row_vector else "as_col_vec",
        act=act,
        layer_attr=layer_attr,
    )


def multiplex_layer(
    input: Sequence[LayerOutput], name: str | None = None, layer_attr: ExtraAttr | None = None
) -> LayerOutput:
    """input[0] holds ids; each row comes from input[1 + its id]."""
    name = name_or_default(name, "multiplex_layer")
    return add_layer("multiplex", name, as_list(input), layer_attr=layer_attr)


def trans_layer(
    input: LayerOutput, name: str | None = None, layer_attr: ExtraAttr | None = None
) -> LayerOutput:
    """The whole batch, transposed."""
    name = name_or_default(name, "trans_layer")
    return add_layer("trans", name, [input], layer_attr=layer_attr)


def resize_layer(input: LayerOutput, size: int, name: str | None = None) -> LayerOutput:
    """The values of the whole batch, in order, as rows of `size`."""
    return add_layer("resize", name_or_default(name, "resize"), [input], size=size)


def maxid_layer(
    input: LayerOutput, name: str | None = None, layer_attr: ExtraAttr | None = None
) -> LayerOutput:
    """The column of each row's largest value, as an id."""
    name = name_or_default(name, "maxid_layer")
    return add_layer("maxid", name, [input], layer_attr=layer_attr)


def sampling_id_layer(
    input: LayerOutput, name: str | None = None, layer_attr: ExtraAttr | None = None
) -> LayerOutput:
    """An id for each row, drawn with the row's values as the probabilities."""
    name = name_or_default(name, "sampling_id_layer")
    return add_layer("sampling_id", name, [input], layer_attr=layer_attr)


def eos_layer(
    input: LayerOutput, eos_id: int, name: str | None = None, layer_attr: ExtraAttr | None = None
) -> LayerOutput:
    """The id 1 where the input is `eos_id`, and else 0."""
    name = name_or_default(name, "eos_layer")
    return add_layer("eos_id", name, [input], eos_id=eos_id, layer_attr=layer_attr)


def printer_layer(
    input: LayerOutput | Sequence[LayerOutput], format: str | None = None, name: str | None = None
) -> None:
    """Logs the inputs at every batch. Each %s of `format` stands for the next of them."""
    add_layer("print", name_or_default(name, "print"), as_list(input), user_arg=format)


print_layer = printer_layer
