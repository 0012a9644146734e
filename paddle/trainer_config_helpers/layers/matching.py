"""The layers of Fluid's `contrib`: three that match pairs of sentences, and a fused pair."""

from collections.abc import Sequence

from paddle.trainer.config_parser.diagnostics import ConfigError
from paddle.trainer.config_parser.state import as_list
from paddle.trainer_config_helpers.activations import BaseActivation
from paddle.trainer_config_helpers.attrs import ExtraAttr, ParamAttr, starting_by_layers_rule
from paddle.trainer_config_helpers.layer_output import LayerOutput, Link, add_layer, name_or_default
from paddle.trainer_config_helpers.layers.steps import get_output_layer

__all__ = [
    "fused_elemwise_activation",
    "match_matrix_tensor",
    "sequence_topk_avg_pooling",
    "var_conv_2d",
]


def match_matrix_tensor(
    x: LayerOutput,
    y: LayerOutput,
    channel_num: int,
    act: BaseActivation | str | None = None,
    param_attr: ParamAttr | None = None,
    dtype: str = "float32",
    name: str | None = None,
    layer_attr: ExtraAttr | None = None,
) -> tuple[LayerOutput, LayerOutput]:
    """For each pair of sequences, `channel_num` images of how well each two steps match.

    Also returns x times the weight, as one column that passes no gradient back.
    """
    _expect_float32(dtype)
    name = name_or_default(name, "match_matrix_tensor")
    images = add_layer(
        "match_matrix_tensor",
        name,
        [Link(x, param_attr=starting_by_layers_rule(param_attr)), y],
        act=_activation(act),
        layer_attr=layer_attr,
        channel_num=channel_num,
    )
    return images, get_output_layer(images, "u", f"{name}_u")


def var_conv_2d(
    input: LayerOutput,
    row: LayerOutput,
    col: LayerOutput,
    input_channel: int,
    output_channel: int,
    filter_size: int | Sequence[int],
    stride: int | Sequence[int] = 1,
    param_attr: ParamAttr | None = None,
    act: BaseActivation | str | None = None,
    dtype: str = "float32",
    name: str | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """Convolves images that are as high as the sequences of `row` and as wide as those of `col`.

    A pair is [height, width]. After a stride above 1, the next layer's `row` and `col` are
    `get_output_layer(result, "row")` and `get_output_layer(result, "col")`.
    """
    _expect_float32(dtype)
    conv = {"channels": input_channel}
    conv["filter_size_y"], conv["filter_size"] = _height_and_width(filter_size, "filter_size")
    conv["stride_y"], conv["stride"] = _height_and_width(stride, "stride")
    return add_layer(
        "var_conv_2d",
        name_or_default(name, "var_conv_2d"),
        [Link(input, conv_conf=conv, param_attr=starting_by_layers_rule(param_attr)), row, col],
        act=_activation(act),
        layer_attr=layer_attr,
        num_filters=output_channel,
    )


def sequence_topk_avg_pooling(
    input: LayerOutput,
    row: LayerOutput,
    col: LayerOutput,
    topks: Sequence[int],
    channel_num: int,
    name: str | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """For each step of `row`, each channel and each k, the mean of that row's k largest values."""
    return add_layer(
        "sequence_topk_avg_pooling",
        name_or_default(name, "sequence_topk_avg_pooling"),
        [input, row, col],
        layer_attr=layer_attr,
        topks=as_list(topks),
        channel_num=channel_num,
    )


def fused_elemwise_activation(
    x: LayerOutput,
    y: LayerOutput,
    functor_list: str | Sequence[str],
    axis: int = -1,
    scale: float = 0.0,
    save_intermediate_out: bool = True,
    name: str | None = None,
    layer_attr: ExtraAttr | None = None,
    *,
    x_dims: Sequence[int] | None = None,
    y_dims: Sequence[int] | None = None,
) -> LayerOutput:
    """B(x, U(y)) for the list [B, U], and U(B(x, y)) for [U, B].

    B is "elementwise_add" or "elementwise_mul", and U is "scale", "relu", "tanh" or "sigmoid".
    The dims are the shapes that a batch is read in, for broadcasting; by default [-1, size].
    """
    if isinstance(functor_list, str):
        functor_list = [part.strip() for part in functor_list.split(",")]
    return add_layer(
        "fused_elemwise_activation",
        name_or_default(name, "fused_elemwise_activation"),
        [Link(x, dims=x_dims), Link(y, dims=y_dims)],
        layer_attr=layer_attr,
        functor_list=functor_list,
        axis=axis,
        scale=scale,
        save_intermediate_out=save_intermediate_out,
    )


def _activation(act: BaseActivation | str | None) -> BaseActivation | None:
    """Fluid names an activation with a string."""
    return BaseActivation(act) if isinstance(act, str) else act


def _expect_float32(dtype: str) -> None:
    if dtype != "float32":
        raise ConfigError(f"dtype is {dtype!r}; expected 'float32'")


def _height_and_width(value: int | Sequence[int], argument: str) -> tuple[int, int]:
    lengths = as_list(value)
    if len(lengths) not in (1, 2):
        raise ConfigError(f"{argument} is {value!r}; expected one number, or [height, width]")
    return lengths[0], lengths[-1]
