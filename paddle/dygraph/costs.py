"""Costs, under the names and arguments that Fluid gave them. Most leave the mean to the caller."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from paddle._core import Error, Operation, Tensor
from paddle.dygraph import tensor_functions as functions
from paddle.dygraph.layers import Layer
from paddle.dygraph.tensor import to_variable

__all__ = [
    "BCELoss", "CrossEntropyLoss", "L1Loss", "MSELoss", "accuracy", "cross_entropy", "huber_loss",
    "log_loss", "mse_loss", "one_hot", "rank_loss", "sigmoid_cross_entropy_with_logits",
    "smooth_l1", "softmax_with_cross_entropy", "square_error_cost", "warpctc",
]  # fmt: skip


@functools.lru_cache
def _class_cost(classes: int, of_logits: bool) -> Operation:
    softmax = {"name": "p", "type": "addto", "input": ["x"], "active_type": "softmax"}
    cost = {"type": "multi-class-cross-entropy", "input": ["p" if of_logits else "x", "label"]}
    inputs: list[dict[str, Any]] = [
        {"name": "x", "row_axes": 1},
        {"name": "label", "id_range": classes},
    ]
    return Operation([softmax, cost] if of_logits else [cost], inputs)


def _expect_same_order(x: Tensor, label: Tensor) -> None:
    """Rows meet labels in flat order, which would hide [time, batch] against [batch, time]."""
    if x.ndim <= 2:
        return
    rows, given = ([n for n in shape if n != 1] for shape in (x.shape[:-1], np.shape(label)))
    if given != rows and sorted(given) == sorted(rows):
        raise Error(f"the label has the axes {given}; expected {rows}, as the input {x.shape} has")


def _by_class(x: Tensor, label: Tensor, ignore_index: int, of_logits: bool) -> Any:
    _expect_same_order(x, label)
    cost = _class_cost(x.shape[-1], of_logits)
    if ignore_index < 0:
        # The layer refuses such an id, so only a batch that has one pays for the mask.
        try:
            return cost(x, label)
        except Error:
            pass
    label = to_variable(label).reshape([*x.shape[:-1], 1])
    counts = label != ignore_index
    return functions.where(counts, cost(x, functions.where(counts, label, 0)), 0.0)


def cross_entropy(
    input: Tensor, label: Tensor, soft_label: bool = False, ignore_index: int = -100
) -> Any:
    """Of probabilities along the last axis, which the result keeps with length 1. The label has an
    id for each row or, with `soft_label`, the input's shape."""
    if not soft_label:
        return _by_class(input, label, ignore_index, of_logits=False)
    label = _like(input, label)
    # A class that cannot occur costs nothing, even at probability 0.
    logs = functions.log(functions.where(label != 0, input, 1.0))
    return -(label * logs).sum(-1, keepdims=True)


def softmax_with_cross_entropy(
    logits: Tensor,
    label: Tensor,
    soft_label: bool = False,
    ignore_index: int = -100,
    numeric_stable_mode: bool = True,
    return_softmax: bool = False,
    axis: int = -1,
) -> Any:
    """`cross_entropy` of the softmax along `axis`. It is stable in either mode."""
    if soft_label:
        logs = functions.log_softmax(logits, axis)
        cost = -(_like(logits, label) * logs).sum(axis, keepdims=True)
    elif axis == -1 or axis == logits.ndim - 1:
        cost = _by_class(logits, label, ignore_index, of_logits=True)
    else:
        shape, axes = logits.shape, list(range(logits.ndim))
        axes.append(axes.pop(axis))
        shape[axis] = 1
        cost = _by_class(logits.transpose(axes), label, ignore_index, True).reshape(shape)
    return (cost, functions.softmax(logits, axis)) if return_softmax else cost


def _like(input: Tensor, label: Any) -> Tensor:
    """Broadcasting [N] against [N, 1] would compare every sample with every other."""
    target = to_variable(label)
    if target.shape == input.shape:
        return target
    if [n for n in target.shape if n != 1] != [n for n in input.shape if n != 1]:
        raise Error(f"the label has the shape {target.shape}; expected the input's, {input.shape}")
    return target.reshape(input.shape)


def square_error_cost(input: Tensor, label: Tensor) -> Tensor:
    """The square of each difference."""
    return functions.square(input - _like(input, label))


def mse_loss(input: Tensor, label: Tensor) -> Tensor:
    return functions.mean(square_error_cost(input, label))


def log_loss(input: Tensor, label: Tensor, epsilon: float = 1e-4) -> Tensor:
    """Of each probability p and label t: -t ln(p + epsilon) - (1 - t) ln(1 - p + epsilon)."""
    label = _like(input, label)
    return (label - 1) * functions.log(1 - input + epsilon) - label * functions.log(input + epsilon)


def sigmoid_cross_entropy_with_logits(
    x: Tensor, label: Tensor, ignore_index: int = -100, *, normalize: bool = False
) -> Tensor:
    """Of each value. `normalize` divides by the number of those that are not ignored."""
    label = _like(x, label)
    counts = label != ignore_index
    cost = functions.where(counts, functions.softplus(x) - x * label, 0.0)
    return cost / functions.maximum(counts.astype("float32").sum(), 1.0) if normalize else cost


@functools.lru_cache
def _huber(delta: float) -> Operation:
    layer = {"type": "huber_regression", "input": ["x", "label"], "delta": delta}
    return Operation([layer], [{"name": name, "row_axes": 0} for name in ("x", "label")], (), True)


def huber_loss(input: Tensor, label: Tensor, delta: float) -> Any:
    """Of each difference d: d^2 / 2 up to a size of delta, and delta (|d| - delta / 2) beyond."""
    label = _like(input, label).astype("float32")
    if not label.stop_gradient:  # the layer gives its label none
        input, label = input - label, label.detach() * 0.0
    return _huber(delta)(input, label)


def smooth_l1(x: Tensor, y: Tensor, *, sigma: float | None = None) -> Any:
    """For each sample, the sum of (sigma d)^2 / 2 where |d| < 1 / sigma^2, and elsewhere of
    |d| - 1 / (2 sigma^2)."""
    slope = 1.0 if sigma is None else sigma**2
    return functions.flatten(huber_loss(x, y, 1 / slope)).sum(1, keepdims=True) * slope


@functools.cache
def _rank_cost() -> Operation:
    names = ["left", "right", "label"]
    return Operation([{"type": "rank-cost", "input": names}], [{"name": name} for name in names])


def rank_loss(label: Tensor, left: Tensor, right: Tensor) -> Any:
    """The label is the probability that `left` belongs first."""
    return _rank_cost()(left, right, to_variable(label, dtype="float32"))


@functools.lru_cache
def _ctc(classes: int, blank: int, norm_by_times: bool) -> Operation:
    layer = {"type": "warp_ctc", "input": ["x", "label"], "size": classes, "blank": blank}
    return Operation(
        [layer | {"norm_by_times": norm_by_times}],
        [{"name": "x"}, {"name": "label", "id_range": classes}],
    )


def warpctc(input: Tensor, label: Tensor, blank: int = 0, norm_by_times: bool = False) -> Any:
    """The CTC cost of each sequence of logits. Both are ragged, with lengths of their own."""
    return _ctc(input.shape[-1], blank, norm_by_times)(input, label)


def one_hot(input: Tensor, depth: int, allow_out_of_range: bool = False) -> Tensor:
    """Of ids whose last axis has length 1; that gets the length `depth`."""
    ids = to_variable(input)
    if ids.shape[-1:] != [1]:
        ids = ids[..., None]
    rows = (ids == np.arange(depth)).astype("float32")
    if not allow_out_of_range and ids.size > 0 and not rows.max(-1).min():
        raise Error(f"one_hot: the ids are {int(ids.min())} to {int(ids.max())}; depth is {depth}")
    return rows


def accuracy(input: Tensor, label: Tensor, k: int = 1) -> Tensor:
    """The share of rows whose label is among the k best. Of equal scores, the first is better."""
    _expect_same_order(input, label)
    scores, label = input.detach(), to_variable(label).reshape([*input.shape[:-1], 1])
    classes = np.arange(input.shape[-1])
    own = functions.where(one_hot(label, len(classes)), scores, 0.0).sum(-1, keepdims=True)
    behind = (scores < own) | ((scores == own) & (label <= classes))
    return functions.mean(((~behind).astype("float32").sum(-1) < k).astype("float32"))


class _Loss(Layer):
    _REDUCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
        "mean": functions.mean,
        "sum": functions.reduce_sum,
        "none": lambda costs: costs,
    }

    def __init__(self, reduction: str = "mean") -> None:
        super().__init__()
        if reduction not in self._REDUCTIONS:
            raise ValueError(f"reduction is {reduction!r}; expected 'mean', 'sum' or 'none'")
        self._reduce = self._REDUCTIONS[reduction]


class MSELoss(_Loss):
    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return self._reduce(square_error_cost(input, label))


class L1Loss(_Loss):
    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return self._reduce(functions.abs(input - _like(input, label)))


class BCELoss(_Loss):
    """Of probabilities."""

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return self._reduce(log_loss(input, label, epsilon=1e-30))


class CrossEntropyLoss(_Loss):
    """Of logits along the last axis, and ids."""

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        _expect_same_order(input, label)
        return self._reduce(_class_cost(input.shape[-1], True)(input, label))
