"""Functions of a layer's values, and what the operators +, - and * make of layers."""

from collections.abc import Callable
from numbers import Real

from paddle.trainer.config_parser.diagnostics import ConfigError, expect, warn
from paddle.trainer_config_helpers import activations
from paddle.trainer_config_helpers.layer_output import LayerOutput, name_or_default
from paddle.trainer_config_helpers.layers.arithmetic import scaling_layer, slope_intercept_layer
from paddle.trainer_config_helpers.layers.mixed import identity_projection, mixed_layer
from paddle.trainer_config_helpers.layers.selection import repeat_layer

__all__ = ["abs", "exp", "log", "reciprocal", "relu", "sigmoid", "sqrt", "square", "tanh"]


def _function(prefix: str, act: activations.BaseActivation) -> Callable[..., LayerOutput]:
    def apply(input: LayerOutput, name: str | None = None) -> LayerOutput:
        name = name_or_default(name, prefix)
        return mixed_layer(input=identity_projection(input), name=name, act=act)

    apply.__name__ = apply.__qualname__ = prefix
    apply.__doc__ = f"The {prefix} of each value of the input."
    return apply


exp = _function("exp", activations.ExpActivation())
log = _function("log", activations.LogActivation())
abs = _function("abs", activations.AbsActivation())
sigmoid = _function("sigmoid", activations.SigmoidActivation())
tanh = _function("tanh", activations.TanhActivation())
square = _function("square", activations.SquareActivation())
relu = _function("relu", activations.ReluActivation())
sqrt = _function("sqrt", activations.SqrtActivation())
reciprocal = _function("reciprocal", activations.ReciprocalActivation())


def add(layer: LayerOutput, other: LayerOutput | float) -> LayerOutput:
    """A layer of size 1 is added to every column of the other."""
    if isinstance(other, Real):
        return slope_intercept_layer(layer, intercept=float(other))
    first, second = layer, _expect_operand(other, "+")
    if first.size != second.size:
        if first.size == 1:
            first, second = second, first
        if second.size != 1 or first.size is None:
            raise _size_error(first, "+", second, "equal sizes, or one of size 1")
        second = repeat_layer(second, first.size)
    return mixed_layer(input=[identity_projection(first), identity_projection(second)])


def subtract(layer: LayerOutput, other: LayerOutput | float) -> LayerOutput:
    if not isinstance(other, Real):
        return add(layer, multiply(_expect_operand(other, "-"), -1))
    if other != 0:
        warn(
            "this subtracts the number from the layer, where PaddlePaddle v0.11 added it; "
            "to run a model that v0.11 trained, write + instead"
        )
    return add(layer, -float(other))


def multiply(layer: LayerOutput, other: LayerOutput | float) -> LayerOutput:
    """Of two layers, one must have size 1."""
    if isinstance(other, Real):
        return slope_intercept_layer(layer, slope=float(other))
    factor = _expect_operand(other, "*")
    if layer.size == 1:
        return scaling_layer(factor, weight=layer)
    if factor.size == 1:
        return scaling_layer(layer, weight=factor)
    raise _size_error(layer, "*", factor, "one of size 1; dotmul_operator multiplies by element")


def _expect_operand(value: object, operator: str) -> LayerOutput:
    return expect(value, LayerOutput, f"an operand of {operator}", "a layer or a number")


def _size_error(a: LayerOutput, operator: str, b: LayerOutput, expected: str) -> ConfigError:
    sizes = f"the sizes are {a.size} and {b.size}"
    return ConfigError(f"{a.name!r} {operator} {b.name!r}: {sizes}, expected {expected}")
