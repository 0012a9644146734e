"""The recurrent layers of PyTorch and ONNX, on a padded batch with the steps first."""

import functools
from typing import Any

from paddle._core import Error, Operation, Tensor
from paddle.dygraph.tensor import to_variable

__all__ = ["recurrent"]


@functools.lru_cache(maxsize=256)
def _operation(
    cell: str, is_reverse: bool, steps: int, width: int, columns: int, roles: tuple[str, ...]
) -> Operation:
    """Its operands are x, those of h, c and the lengths that it has, the weight and the bias."""
    dims = {"h": [-1, width], "c": [-1, width], "lengths": [-1]}
    inputs = [
        {"input_layer_name": "x", "dims": [steps, -1, columns]},
        {"input_layer_name": "x", "dims": [width, columns], "param_attr": {"name": "weight"}},
        *(
            {"input_layer_name": "x", "dims": [columns], "param_attr": {"name": "bias"}}
            if role == "bias"
            else {"input_layer_name": role, "dims": dims[role]}
            for role in roles
        ),
    ]
    layer = {
        "name": "loop",
        "type": "tensor_recurrent",
        "inputs": inputs,
        "user_arg": " ".join(roles),
        "reversed": is_reverse,
        "tensor": {"function": cell},
    }
    return Operation(
        [layer],
        [{"name": "x", "row_axes": 1}, *({"name": role} for role in roles if role != "bias")],
        ["loop", "loop:h", "loop:c"] if cell == "lstm" else ["loop", "loop:h"],
    )


def recurrent(
    x: Any,
    weight: Tensor,
    bias: Tensor | None = None,
    h: Any = None,
    c: Any = None,
    lengths: Any = None,
    *,
    cell: str = "lstm",
    is_reverse: bool = False,
) -> tuple[Tensor, ...]:
    """One direction of one layer. Returns h at each step, the last h and, of an LSTM, the last c.

    x is [steps, batch, gates x width], and has been through the product with the input's weight.
    `weight` is [width, gates x width], and `bias` is added to its product with h. The first h and
    c are [batch, width], by default zeros. Past a sample's length its h at each step is 0.
    The cells are "tanh", "relu", "lstm" (gates i, f, g, o), "gru" (r, z, n, as in PyTorch) and
    "gru_reset_first" (in which r scales h, and not its product).
    """
    x = to_variable(x)
    if x.ndim != 3 or x.shape[0] == 0 or weight.ndim != 2 or x.shape[2] != weight.shape[1]:
        raise Error(
            f"recurrent: x is {x.shape} and the weight {weight.shape}; expected "
            "[steps, batch, gates x width] with at least one step, and [width, gates x width]"
        )
    steps, (width, columns) = x.shape[0], weight.shape
    optional = {"bias": bias, "h": h, "c": c, "lengths": lengths}
    roles = tuple(role for role, value in optional.items() if value is not None)
    operation = _operation(cell, bool(is_reverse), steps, width, columns, roles)
    inputs = [to_variable(optional[role], dtype="float32") for role in roles if role != "bias"]
    each, *last = operation(x, *inputs, *([weight] if bias is None else [weight, bias]))
    return each.reshape([steps, -1, width]), *(state.reshape([-1, width]) for state in last)
