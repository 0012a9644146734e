"""Functions of tensors, under the names and arguments that `fluid.layers` gave them."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from paddle import _core
from paddle._core import Error, Tensor, concat, elementwise
from paddle.dygraph.tensor import to_variable, zeros

__all__ = [
    "abs", "argmax", "argmin", "cast", "ceil", "clip", "concat", "cos", "exp", "expand", "flatten",
    "floor", "gather", "gelu", "leaky_relu", "log", "log_softmax", "matmul", "maximum", "mean",
    "minimum", "pow", "reciprocal", "reduce_max", "reduce_mean", "reduce_min", "reduce_sum", "relu",
    "reshape", "round", "sigmoid", "sign", "sin", "softmax", "softplus", "softsign", "split",
    "sqrt", "square", "squeeze", "stack", "tanh", "transpose", "unsqueeze", "unstack", "where",
]  # fmt: skip

_Axes = int | Sequence[int] | None


def _function(name: str) -> Callable[..., Tensor]:
    return lambda x, *others: elementwise(name, x, *others)


abs = _function("abs")
ceil = _function("ceil")
cos = _function("cos")
exp = _function("exponential")
floor = _function("floor")
gelu = _function("gelu")
log = _function("log")
maximum = _function("maximum")
minimum = _function("minimum")
reciprocal = _function("reciprocal")
relu = _function("relu")
round = _function("round")
sigmoid = _function("sigmoid")
sign = _function("sign")
sin = _function("sin")
softplus = _function("softplus")
softsign = _function("softsign")
sqrt = _function("sqrt")
square = _function("square")
tanh = _function("tanh")
where = _function("where")


def _axis(axis: int, rank: int, function: str) -> int:
    if not -rank <= axis < rank:
        raise Error(f"{function}: the axis is {axis}; expected {-rank} to {rank - 1}")
    return axis % rank


def pow(x: Tensor, factor: Any = 1.0) -> Tensor:
    return elementwise("power", x, factor)


def leaky_relu(x: Tensor, alpha: float = 0.02) -> Tensor:
    return elementwise("leaky_relu", x, alpha)


def clip(x: Tensor, min: float, max: float) -> Tensor:
    return elementwise("clip", x, min, max)


def cast(x: Tensor, dtype: Any) -> Tensor:
    """Always a new tensor, so that setting its `stop_gradient` leaves x alone."""
    result = x.astype(dtype)
    return x.reshape(x.shape) if result is x else result


def matmul(
    x: Tensor, y: Tensor, transpose_x: bool = False, transpose_y: bool = False, alpha: float = 1.0
) -> Tensor:
    product = _core.matmul(x, y, transpose_x, transpose_y)
    return product if alpha == 1 else product * alpha


def softmax(input: Tensor, axis: int = -1) -> Tensor:
    return _core.softmax(input, axis)


def log_softmax(input: Tensor, axis: int = -1) -> Tensor:
    shifted = input - input.max(axis, keepdims=True).detach()
    return shifted - log(exp(shifted).sum(axis, keepdims=True))


def _with_an_axis(x: Tensor) -> Tensor:
    """Fluid had no tensors without axes, and its programs read `loss.numpy()[0]`."""
    return x if x.ndim > 0 else x.reshape([1])


def mean(x: Tensor) -> Tensor:
    return _with_an_axis(x.mean())


def reduce_sum(input: Tensor, dim: _Axes = None, keep_dim: bool = False) -> Tensor:
    return _with_an_axis(input.sum(dim, keep_dim))


def reduce_mean(input: Tensor, dim: _Axes = None, keep_dim: bool = False) -> Tensor:
    return _with_an_axis(input.mean(dim, keep_dim))


def reduce_max(input: Tensor, dim: _Axes = None, keep_dim: bool = False) -> Tensor:
    return _with_an_axis(input.max(dim, keep_dim))


def reduce_min(input: Tensor, dim: _Axes = None, keep_dim: bool = False) -> Tensor:
    return _with_an_axis(input.min(dim, keep_dim))


def argmax(x: Tensor, axis: int = 0) -> Tensor:
    return _with_an_axis(x.argmax(axis))


def argmin(x: Tensor, axis: int = 0) -> Tensor:
    return _with_an_axis(x.argmin(axis))


def reshape(x: Tensor, shape: Sequence[int]) -> Tensor:
    """One length may be -1, and a 0 keeps that axis's length."""
    kept = dict(enumerate(x.shape))
    return x.reshape([length or kept.get(axis, 0) for axis, length in enumerate(shape)])


def flatten(x: Tensor, axis: int = 1) -> Tensor:
    """A matrix, whose rows are the axes before `axis`."""
    if axis != x.ndim:
        axis = _axis(axis, x.ndim, "flatten")
    return x.reshape([math.prod(x.shape[:axis]), math.prod(x.shape[axis:])])


def transpose(x: Tensor, perm: Sequence[int]) -> Tensor:
    return x.transpose(perm)


def squeeze(input: Tensor, axes: Sequence[int] = ()) -> Tensor:
    """Drops those of these axes, by default of all, whose length is 1."""
    chosen = {_axis(axis, input.ndim, "squeeze") for axis in axes} or range(input.ndim)
    return input.reshape([n for axis, n in enumerate(input.shape) if n != 1 or axis not in chosen])


def unsqueeze(input: Tensor, axes: int | Sequence[int]) -> Tensor:
    shape = input.shape
    for axis in [axes] if isinstance(axes, int) else axes:
        shape.insert(_axis(axis, len(shape) + 1, "unsqueeze"), 1)
    return input.reshape(shape)


def expand(x: Tensor, expand_times: Sequence[int]) -> Tensor:
    """Repeats the whole of each axis so many times."""
    if len(expand_times) != x.ndim or any(times < 1 for times in expand_times):
        raise Error(
            f"expand: expand_times is {list(expand_times)}; "
            f"expected 1 or more for each axis of {x.shape}"
        )
    for axis, times in enumerate(expand_times):
        if times > 1:
            before, after = x.shape[:axis], x.shape[axis + 1 :]
            flat = x.reshape([math.prod(before), 1, math.prod(x.shape[axis:])])
            x = elementwise("broadcast", flat, zeros([times, 1], x.dtype)).reshape(
                [*before, times * x.shape[axis], *after]
            )
    return x


def gather(input: Tensor, index: Any) -> Tensor:
    """These rows of the input."""
    return input[to_variable(index).reshape([-1])]


def stack(x: Sequence[Tensor], axis: int = 0) -> Tensor:
    return concat([unsqueeze(to_variable(part), axis) for part in x], axis)


def unstack(x: Tensor, axis: int = 0) -> list[Tensor]:
    before = (slice(None),) * _axis(axis, x.ndim, "unstack")
    return [x[*before, index] for index in range(x.shape[axis])]


def split(input: Tensor, num_or_sections: int | Sequence[int], dim: int = -1) -> list[Tensor]:
    """Into so many equal parts, or parts of these lengths, one of which may be -1."""
    before = (slice(None),) * _axis(dim, input.ndim, "split")
    length = input.shape[dim]
    if isinstance(num_or_sections, int):
        sections = [length // max(num_or_sections, 1)] * min(num_or_sections, length)
    else:
        rest = length - sum(num_or_sections) - 1
        sections = [rest if section == -1 else section for section in num_or_sections]
    if sum(sections) != length or min(sections, default=-1) < 0:
        raise Error(f"split: axis {dim} of {input.shape} does not split into {num_or_sections}")
    ends = itertools.accumulate(sections, initial=0)
    return [input[*before, start:end] for start, end in itertools.pairwise(ends)]
