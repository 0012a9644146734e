"""The common functions of `fluid.layers`: those of `paddle.dygraph`, and a few in Fluid's form."""

# ruff: noqa: F403
import builtins
from collections.abc import Callable, Sequence
from typing import Any

from paddle._core import Error, Parameter, Tensor, elementwise
from paddle.dygraph import tensor_functions as _functions
from paddle.dygraph import unique_name as _unique_name
from paddle.dygraph.costs import *
from paddle.dygraph.initializer import Constant, Initializer, Xavier
from paddle.dygraph.nn import Pool2D
from paddle.dygraph.nn import dropout as dropout
from paddle.dygraph.operations import activation
from paddle.dygraph.param_attr import AttrLike, as_param_attr, expect_float32, make_parameter
from paddle.dygraph.sequences import sequence_first_step as sequence_first_step
from paddle.dygraph.sequences import sequence_last_step as sequence_last_step
from paddle.dygraph.sequences import sequence_pool as sequence_pool
from paddle.dygraph.tensor import full, to_variable
from paddle.dygraph.tensor import ones as ones
from paddle.dygraph.tensor import zeros as zeros
from paddle.dygraph.tensor_functions import *


def _aligned(function: str) -> Callable[..., Tensor]:
    def apply(x: Tensor, y: Tensor, axis: int = -1, act: str | None = None) -> Tensor:
        """The operand with fewer axes is laid against the other from `axis` on; -1 is its end."""
        x, y = to_variable(x), to_variable(y)
        spare = x.ndim - y.ndim
        if axis != -1 and spare != 0:
            if not (0 <= axis <= spare or 0 <= axis <= -spare):
                raise Error(f"{function}: {x.shape} and {y.shape} do not meet at axis {axis}")
            x = x[..., *[None] * (-spare - axis)]
            y = y[..., *[None] * (spare - axis)]
        return activation(act)(elementwise(function, x, y))

    return apply


elementwise_add = _aligned("add")
elementwise_div = _aligned("divide")
elementwise_max = _aligned("maximum")
elementwise_min = _aligned("minimum")
elementwise_mul = _aligned("multiply")
elementwise_pow = _aligned("power")
elementwise_sub = _aligned("subtract")


def concat(input: Sequence[Tensor], axis: int = 0) -> Tensor:  # type: ignore[no-redef]
    return _functions.concat(input, axis)


def reshape(  # type: ignore[no-redef]
    x: Tensor, shape: Sequence[int], *, act: str | None = None, inplace: bool = False
) -> Tensor:
    """No values are copied, with `inplace` or without."""
    return activation(act)(_functions.reshape(x, shape))


def softmax(input: Tensor, use_cudnn: bool = False, *, axis: int = -1) -> Tensor:  # type: ignore[no-redef]
    if not isinstance(use_cudnn, bool):
        raise TypeError(f"use_cudnn is {use_cudnn!r}; an axis must be given by name")
    return _functions.softmax(input, axis)


def sums(input: Sequence[Tensor]) -> Tensor:
    return sum(input[1:], input[0])


def mul(x: Tensor, y: Tensor, x_num_col_dims: int = 1, y_num_col_dims: int = 1) -> Tensor:
    """The product of both as matrices, whose rows are so many of their first axes."""
    product = _functions.flatten(x, x_num_col_dims) @ _functions.flatten(y, y_num_col_dims)
    return product.reshape(x.shape[:x_num_col_dims] + y.shape[y_num_col_dims:])


def scale(
    x: Tensor,
    scale: float = 1.0,
    bias: float = 0.0,
    bias_after_scale: bool = True,
    act: str | None = None,
) -> Tensor:
    return activation(act)(x * scale + bias if bias_after_scale else (x + bias) * scale)


def slice(input: Tensor, axes: Sequence[int], starts: Sequence[int], ends: Sequence[int]) -> Tensor:
    index = [builtins.slice(None)] * input.ndim
    for axis, start, end in zip(axes, starts, ends, strict=True):
        index[axis] = builtins.slice(start, end)
    return input[*index]


def fill_constant(shape: Sequence[int], dtype: Any, value: float) -> Tensor:
    return full(shape, value, dtype)


def zeros_like(x: Tensor) -> Tensor:
    return full(x.shape, 0, x.dtype)


def ones_like(x: Tensor) -> Tensor:
    return full(x.shape, 1, x.dtype)


def pool2d(input: Tensor, *arguments: Any, **named: Any) -> Any:
    """With the arguments of `Pool2D`."""
    return Pool2D(*arguments, **named)(input)


def create_parameter(
    shape: Sequence[int],
    dtype: Any,
    name: str | None = None,
    attr: AttrLike = None,
    is_bias: bool = False,
    default_initializer: Initializer | None = None,
) -> Parameter:
    expect_float32(dtype)
    initializer = default_initializer or (Constant() if is_bias else Xavier())
    name = name or _unique_name.generate("create_parameter")
    return make_parameter(shape, as_param_attr(attr), name, initializer)
