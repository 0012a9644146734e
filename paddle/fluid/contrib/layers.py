"""Three functions that match pairs of sentences, and a fused pair of element-wise functions.

Two have a weight. To train it, give them a Parameter as `param_attr`; or give them a name, under
which they keep the one that they make, for `parameters()` to list.
"""

import functools
from collections.abc import Sequence
from typing import Any

from paddle._core import Error, Operation, Parameter, Tensor, warn_once
from paddle.dygraph import unique_name
from paddle.dygraph.initializer import Xavier
from paddle.dygraph.operations import Pair, activation, window_fields
from paddle.dygraph.param_attr import AttrLike, as_param_attr, expect_float32, make_parameter
from paddle.dygraph.tensor import to_variable

__all__ = [
    "fused_elemwise_activation",
    "match_matrix_tensor",
    "sequence_topk_avg_pooling",
    "var_conv_2d",
]

_IMAGES = [{"name": "images"}, {"name": "row"}, {"name": "col"}]


def parameters() -> list[Parameter]:
    """The named weights that these functions have made, within the present `guard`."""
    return list(unique_name.weights_of_functions().values())


def _weight(function: str, shape: list[int], given: Tensor | AttrLike, name: str | None) -> Tensor:
    if isinstance(given, Tensor):
        return given
    attr = as_param_attr(given)
    name = attr.name or (name and f"{name}.w_0")
    if not name:
        warn_once(
            f"{function} makes a new weight at each call; "
            "to train one, give it a name, or a parameter as param_attr"
        )
        return make_parameter(shape, attr, f"{unique_name.generate(function)}.w_0", Xavier())
    kept = unique_name.weights_of_functions()
    if name not in kept:
        kept[name] = make_parameter(shape, attr, name, Xavier())
    if kept[name].shape != shape:
        raise Error(f"{function}: the weight '{name}' is {kept[name].shape}; expected {shape}")
    return kept[name]


@functools.lru_cache
def _match(channels: int) -> Operation:
    layer = {"name": "match", "type": "match_matrix_tensor", "input": ["x", "y"]}
    inputs = [{"name": "x"}, {"name": "y"}]
    return Operation([layer | {"channel_num": channels}], inputs, ["match", "match:u"])


def match_matrix_tensor(
    x: Tensor,
    y: Tensor,
    channel_num: int,
    act: str | None = None,
    param_attr: Tensor | AttrLike = None,
    dtype: Any = "float32",
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """For each pair of sequences of width D, `channel_num` images of how well each two steps match.

    The weight is [D, channel_num, D]. Also returns x times that, as one column with no gradient.
    """
    expect_float32(dtype)
    width = x.shape[-1]
    weight = _weight("match_matrix_tensor", [width, channel_num, width], param_attr, name)
    images, product = _match(channel_num)(x, y, weight)
    return activation(act)(images), product.detach()


@functools.lru_cache
def _convolution(filters: int, **conv: int) -> Operation:
    inputs: list[dict[str, Any]] = [{"input_layer_name": each["name"]} for each in _IMAGES]
    inputs[0]["conv_conf"] = conv
    return Operation([{"type": "var_conv_2d", "inputs": inputs, "num_filters": filters}], _IMAGES)


def var_conv_2d(
    input: Tensor,
    row: Tensor,
    col: Tensor,
    input_channel: int,
    output_channel: int,
    filter_size: Pair,
    stride: Pair = 1,
    param_attr: Tensor | AttrLike = None,
    act: str | None = None,
    dtype: Any = "float32",
    name: str | None = None,
) -> Tensor:
    """Convolves images that are as high as the sequences of `row` and as wide as those of `col`.

    The weight is [output_channel, input_channel * filter height * filter width].
    """
    expect_float32(dtype)
    conv = window_fields(filter_size=filter_size, stride=stride)
    shape = [output_channel, input_channel * conv["filter_size_y"] * conv["filter_size"]]
    weight = _weight("var_conv_2d", shape, param_attr, name)
    operation = _convolution(output_channel, channels=input_channel, **conv)
    return activation(act)(operation(input, row, col, weight))


@functools.lru_cache
def _pooling(topks: tuple[int, ...], channels: int) -> Operation:
    layer = {"type": "sequence_topk_avg_pooling", "input": [each["name"] for each in _IMAGES]}
    return Operation([layer | {"topks": topks, "channel_num": channels}], _IMAGES)


def sequence_topk_avg_pooling(
    input: Tensor, row: Tensor, col: Tensor, topks: Sequence[int], channel_num: int
) -> Any:
    """For each step of `row`, each channel and each k, the mean of that row's k largest values."""
    return _pooling(tuple(topks), channel_num)(input, row, col)


@functools.lru_cache
def _fused(
    x_dims: tuple[int, ...], y_dims: tuple[int, ...], first: str, **fields: Any
) -> Operation:
    reads = [{"input_layer_name": "x", "dims": x_dims}, {"input_layer_name": "y", "dims": y_dims}]
    inputs = [{"name": name} for name in ("xy" if first == "x" else "yx")]
    layer = {"type": "fused_elemwise_activation", "inputs": reads, **fields}
    return Operation([layer], inputs, keeps_shape=True)


def fused_elemwise_activation(
    x: Tensor,
    y: Tensor,
    functor_list: str | Sequence[str],
    axis: int = -1,
    scale: float = 0.0,
    save_intermediate_out: bool = True,
) -> Any:
    """B(x, U(y)) for the list [B, U], and U(B(x, y)) for [U, B].

    B is "elementwise_add" or "elementwise_mul", and U is "scale", "relu", "tanh" or "sigmoid".
    """
    if isinstance(functor_list, str):
        functor_list = [part.strip() for part in functor_list.split(",")]
    x, y = to_variable(x), to_variable(y)
    # The output has the shape of an operation's first input, so that must be the large one.
    is_shorter = x.ndim == y.ndim and any(a < b for a, b in zip(x.shape, y.shape, strict=True))
    large, small = (y, x) if x.ndim < y.ndim or is_shorter else (x, y)

    def dims(tensor: Tensor) -> tuple[int, ...]:
        has_batch_axis = tensor.ndim == large.ndim and tensor.shape[:1] == large.shape[:1]
        return (-1, *tensor.shape[1:]) if has_batch_axis else tuple(tensor.shape) or (1,)

    operation = _fused(
        dims(x),
        dims(y),
        "x" if large is x else "y",
        functor_list=tuple(functor_list),
        axis=axis,
        scale=scale,
        save_intermediate_out=save_intermediate_out,
    )
    return operation(large, small)
