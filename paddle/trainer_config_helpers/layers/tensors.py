"""Layers that compute on tensors of any rank, as NumPy does."""

from collections.abc import Sequence
from typing import Any

from paddle.trainer.config_parser.diagnostics import ConfigError
from paddle.trainer.config_parser.state import current
from paddle.trainer_config_helpers.attrs import ExtraAttr, ParamAttr, weight_fields
from paddle.trainer_config_helpers.layer_output import (
    LayerOutput,
    Link,
    add_layer,
    name_or_default,
)

__all__ = ["Shaped", "TensorWeight", "elementwise", "tensor_op"]

_TENSOR_FIELDS = {"function", "dims", "axes", "keep_dims", "starts", "ends", "steps", "values"}
_TENSOR_FIELDS |= {"transpose_x", "transpose_y"}


class Shaped(Link):
    """An operand that is the values of `input` read in `dims`, of which one may be -1."""

    def __init__(self, input: LayerOutput, dims: Sequence[int]) -> None:
        super().__init__(input, dims=dims)


class TensorWeight:
    """An operand that is a parameter of these `dims`."""

    def __init__(self, dims: Sequence[int], param_attr: ParamAttr | None = None) -> None:
        self.dims = dims
        self.param_attr = param_attr


_Operand = LayerOutput | Shaped | TensorWeight


def tensor_op(
    type: str,
    *operands: _Operand,
    name: str | None = None,
    layer_attr: ExtraAttr | None = None,
    **options: Any,
) -> LayerOutput:
    """A layer of the type `tensor_<type>`. The `options` are those of the layer reference."""
    name = name_or_default(name, f"tensor_{type}")
    inputs = [
        _weight_link(operand, f"_{current().full_name(name)}.w{index}", operands)
        if isinstance(operand, TensorWeight)
        else operand
        for index, operand in enumerate(operands)
    ]
    tensor = {field: options.pop(field) for field in _TENSOR_FIELDS & options.keys()}
    return add_layer(
        f"tensor_{type}", name, inputs, tensor=tensor or None, layer_attr=layer_attr, **options
    )


def _weight_link(weight: TensorWeight, name: str, operands: Sequence[_Operand]) -> Link:
    """An input needs a layer even where it reads a parameter in that one's place."""
    layers = [one for one in operands if not isinstance(one, TensorWeight)]
    if layers:
        beside = layers[0].source if isinstance(layers[0], Shaped) else layers[0]
    elif first := current().first_layer:
        beside = LayerOutput(first.name, first.type)
    else:
        raise ConfigError("a weight comes before any layer; expected a data layer first")
    attributes = {"name": name} | weight_fields(weight.param_attr)
    return Link(beside, dims=weight.dims, param_attr=attributes)


def elementwise(
    function: str,
    *operands: _Operand | float,
    name: str | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """A function such as "multiply" of operands that broadcast. Numbers come first or last."""
    numbers = [one for one in operands if isinstance(one, int | float)]
    others = [one for one in operands if not isinstance(one, int | float)]
    if not others or list(operands) not in (others + numbers, numbers + others):
        raise ConfigError("expected a layer or a weight, and all numbers on one side of those")
    return tensor_op(
        "elementwise",
        *others,
        function=function,
        values=numbers,
        reversed=operands[0] is not others[0] or None,
        name=name_or_default(name, function),
        layer_attr=layer_attr,
    )
