"""What the modules share in describing their work as layers of a config."""

import contextvars
import operator
from collections.abc import Callable, Sequence
from typing import Any

from paddle._core import Operation, Tensor
from paddle.dygraph import tensor_functions

Pair = int | Sequence[int]

# A trace must see even an operation that changes nothing in this mode.
is_tracing = contextvars.ContextVar("is_tracing", default=False)

# A layer applies these itself, so that the plan can fuse them.
_FUSED = ("gelu", "relu", "sigmoid", "tanh")
_SEPARATE = (
    "abs", "exp", "leaky_relu", "log", "log_softmax", "softmax", "softplus", "softsign", "sqrt",
    "square",
)  # fmt: skip


def activation(act: str | None) -> Callable[[Tensor], Tensor]:
    if act is None:
        return lambda x: x
    if act not in _FUSED + _SEPARATE:
        raise ValueError(f"act is {act!r}; expected None or one of {sorted(_FUSED + _SEPARATE)}")
    function: Callable[[Tensor], Tensor] = getattr(tensor_functions, act)
    return function


def one_layer(
    layer: dict[str, Any],
    act: str | None = None,
    keeps_shape: bool = False,
    **input: Any,
) -> Callable[..., Any]:
    """The Operation of a layer of one input, followed by `act`."""
    # A softmax is over the last axis, and only of an `fc` is that always the layer's row.
    is_fused = act in _FUSED or (act == "softmax" and layer["type"] == "fc")
    operation = Operation(
        [layer | {"active_type": act if is_fused else None}],
        [{"name": "x", **input}],
        keeps_shape=keeps_shape,
    )
    if act is None or is_fused:
        return operation
    after = activation(act)
    return lambda *operands, **options: after(operation(*operands, **options))


def height_and_width(value: Pair, argument: str, least: int = 1) -> tuple[int, int]:
    lengths: list[Any] = list(value) if isinstance(value, list | tuple) else [value, value]
    if len(lengths) != 2 or not all(hasattr(n, "__index__") and n >= least for n in lengths):
        raise ValueError(
            f"{argument} is {value!r}; expected a number of {least} or more, or [height, width]"
        )
    return operator.index(lengths[0]), operator.index(lengths[1])


def window_fields(**pairs: Pair) -> dict[str, int]:
    """As a config has them: each bare name is for x, and its `_y` twin for y."""
    fields = {}
    for name, value in pairs.items():
        least = 0 if name == "padding" else 1
        fields[f"{name}_y"], fields[name] = height_and_width(value, name, least)
    return fields
