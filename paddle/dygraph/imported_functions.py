"""The functions that models from Caffe, PyTorch and ONNX need beyond those of Fluid.

Most are one operator of docs/import-graph.md, and run the layers that a converted model has for it.
An image is [N, C] and 1 to 3 further axes. A size is one number, or one for each of those axes.
`padding` may also be all the befores and then all the afters, or "same_upper" or "same_lower".
"""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from paddle._core import ImportedOperator, Tensor, elementwise
from paddle.dygraph.tensor import to_variable, zeros
from paddle.dygraph.tensor_functions import _axis, _function

__all__ = [
    "adaptive_average_pool", "adaptive_max_pool", "arange", "average_pool", "batch_norm",
    "broadcast_to", "conv", "conv_transpose", "cumsum", "elu", "erf", "gelu_tanh", "hard_swish",
    "interpolate", "layer_norm", "local_response_norm", "max_pool", "merge_axes", "mish", "pad",
    "silu", "softmax_cost", "take_along_axis", "topk", "truncate_divide",
]  # fmt: skip

_Sizes = int | Sequence[int]

erf = _function("erf")
gelu_tanh = _function("gelu_tanh")
hard_swish = _function("hard_swish")
mish = _function("mish")
silu = _function("silu")


def elu(x: Tensor, alpha: Any = 1.0) -> Tensor:
    return elementwise("elu", x, alpha)


def arange(start: int, end: int, step: int = 1) -> Tensor:
    return to_variable(np.arange(start, end, step))


def broadcast_to(x: Tensor, shape: Sequence[int]) -> Tensor:
    """A length of 1 in `shape` keeps that of x."""
    return elementwise("broadcast", x, zeros(shape, x.dtype))


def merge_axes(x: Tensor, first: int, last: int) -> Tensor:
    """Makes one axis of these two and those between them."""
    first, end = _axis(first, x.ndim, "merge_axes"), _axis(last, x.ndim, "merge_axes") + 1
    return x.reshape([*x.shape[:first], math.prod(x.shape[first:end]), *x.shape[end:]])


@functools.lru_cache(maxsize=1024)
def _lowered(op: str, inputs: tuple[Any, ...], **attributes: Any) -> ImportedOperator:
    return ImportedOperator(op, inputs, attributes)


def _apply(
    op: str, tensors: Sequence[Any], lengths: Sequence[int | None] = (), **attributes: Any
) -> list[Tensor]:
    given = [None if x is None else to_variable(x) for x in tensors]
    inputs = [None if x is None else (tuple(x.shape), x.dtype == "int64") for x in given]
    numbers = [None if length is None else operator.index(length) for length in lengths]
    return _lowered(op, (*inputs, *numbers), **attributes)([x for x in given if x is not None])


def _each(size: Any, x: Tensor) -> tuple[Any, ...]:
    return tuple(size) if isinstance(size, Sequence) else (size,) * (x.ndim - 2)


def _windows(x: Tensor, stride: _Sizes, padding: _Sizes | str, dilation: _Sizes) -> dict[str, Any]:
    steps = {"strides": _each(stride, x), "dilations": _each(dilation, x)}
    if not isinstance(padding, str):
        pads = _each(padding, x)
        return steps | {"pads": pads * 2 if len(pads) == x.ndim - 2 else pads}
    if padding not in ("same_upper", "same_lower"):
        raise ValueError(f"padding is {padding!r}; expected sizes, 'same_upper' or 'same_lower'")
    return steps | {"same": padding.removeprefix("same_")}


def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: _Sizes = 1,
    padding: _Sizes | str = 0,
    dilation: _Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """The weight is [filters, C / groups, ...]."""
    windows = _windows(x, stride, padding, dilation)
    return _apply("conv", [x, weight, bias], groups=groups, **windows)[0]


def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: _Sizes = 1,
    padding: _Sizes | str = 0,
    dilation: _Sizes = 1,
    groups: int = 1,
    output_padding: _Sizes = 0,
) -> Tensor:
    """The weight is [C, filters / groups, ...]."""
    windows = _windows(x, stride, padding, dilation)
    windows["output_padding"] = _each(output_padding, x)
    return _apply("conv_transpose", [x, weight, bias], groups=groups, **windows)[0]


def max_pool(
    x: Tensor,
    kernel: _Sizes,
    stride: _Sizes = 1,
    padding: _Sizes | str = 0,
    dilation: _Sizes = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """With `ceil_mode` the last window may hang over, but not start past the input."""
    windows = _windows(x, stride, padding, dilation)
    return _apply("max_pool", [x], kernel=_each(kernel, x), ceil=ceil_mode, **windows)[0]


def average_pool(
    x: Tensor,
    kernel: _Sizes,
    stride: _Sizes = 1,
    padding: _Sizes | str = 0,
    dilation: _Sizes = 1,
    ceil_mode: bool = False,
    counts_padding: bool = False,
) -> Tensor:
    """As `max_pool`. What hangs over the padding never counts."""
    windows = _windows(x, stride, padding, dilation)
    windows["counts_pads"] = counts_padding
    return _apply("average_pool", [x], kernel=_each(kernel, x), ceil=ceil_mode, **windows)[0]


def adaptive_max_pool(x: Tensor, size: _Sizes) -> Tensor:
    """Window i of m over n elements runs from floor(i n / m) up to ceil((i + 1) n / m)."""
    return _apply("adaptive_max_pool", [x], _each(size, x))[0]


def adaptive_average_pool(x: Tensor, size: _Sizes) -> Tensor:
    """Over the windows of `adaptive_max_pool`."""
    return _apply("adaptive_average_pool", [x], _each(size, x))[0]


def interpolate(
    x: Tensor,
    size: int | Sequence[int | None] | None = None,
    scales: float | Sequence[float] = (),
    mode: str = "nearest",
    coordinates: str = "half_pixel",
    rounding: str = "round_prefer_floor",
    cubic_coefficient: float = -0.75,
) -> Tensor:
    """An image of that size, by default its own times `scales`, rounded down. The options are
    those of ONNX's Resize."""
    options: dict[str, Any] = {"mode": mode, "coordinates": coordinates, "rounding": rounding}
    options["cubic_coefficient"] = float(cubic_coefficient)
    if factors := _each(scales, x):
        options["scales"] = tuple(map(float, factors))
    return _apply("resize", [x], _each(size, x), **options)[0]


def pad(x: Tensor, paddings: Sequence[int], pad_value: float = 0, mode: str = "constant") -> Tensor:
    """`paddings` has a before and an after for each of the last axes; a negative one crops. The
    other modes are NumPy's "reflect", "edge" and "wrap"."""
    axes = tuple(range(-(len(paddings) // 2), 0))
    padded = _apply("pad", [x], paddings, axes=axes, mode=mode, value=float(pad_value))[0]
    return padded.astype(x.dtype)


def batch_norm(
    x: Tensor,
    scale: Tensor | None,
    shift: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    epsilon: float = 1e-5,
    use_batch_statistics: bool = False,
) -> Tensor:
    """Unlike the module `BatchNorm`, it never changes the mean and the variance."""
    operands = [x, scale, shift, mean, variance]
    options: dict[str, Any] = {"epsilon": float(epsilon), "tests_on_batch": use_batch_statistics}
    return _apply("batch_norm", operands, **options)[0]


def layer_norm(
    x: Tensor,
    scale: Tensor | None = None,
    shift: Tensor | None = None,
    axis: int = -1,
    epsilon: float = 1e-5,
) -> Tensor:
    """Normalises the axes from that one on."""
    return _apply("layer_norm", [x, scale, shift], axis=axis, epsilon=float(epsilon))[0]


def local_response_norm(
    x: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """x (k + alpha S / size)^-beta, where S sums the squares of the channels around x."""
    return _apply("lrn", [x], size=size, alpha=float(alpha), beta=float(beta), k=float(k))[0]


def truncate_divide(x: Any, y: Any) -> Tensor:
    """Rounds towards 0, where `//` rounds down. Both have one type."""
    return _apply("truncate_divide", [x, y])[0]


def cumsum(x: Tensor, axis: int = -1) -> Tensor:
    return _apply("cumsum", [x], axis=axis)[0]


def topk(x: Tensor, k: int, axis: int = -1) -> tuple[Tensor, Tensor]:
    """The k largest values, largest and then earliest first; and their places."""
    values, places = _apply("top_k", [x], k=k, axis=axis)
    return values, places


def take_along_axis(x: Tensor, places: Tensor, axis: int) -> Tensor:
    """In the shape of `places`, each of which stands in for its own index along the axis."""
    return _apply("gather_elements", [x, places], axis=axis)[0].astype(x.dtype)


def softmax_cost(scores: Tensor, labels: Tensor, axis: int = 1) -> Tensor:
    """-ln of each label's softmax along the axis, which the labels and the result lack."""
    return _apply("cross_entropy", [scores, labels], axis=axis)[0]
