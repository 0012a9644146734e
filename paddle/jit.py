"""From eager code to a model that the `paddle` command trains and runs."""

import contextvars
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from paddle import _core
from paddle._core import Model, Tensor
from paddle.dygraph.operations import is_tracing
from paddle.dygraph.tensor import to_variable

__all__ = ["Model", "trace"]


def trace(
    layer: Callable[..., Any],
    example: Any,
    loss: Callable[..., Tensor] | None = None,
    label: Any = None,
) -> Model:
    """Records what `layer` does with a batch, as a config for batches of any size, with a copy of
    the weights. `save(path)` writes the result as a model file, and `save_config(path)` as text.

    `example` is a tensor or array, a tuple of them, or a dict that also names them. To train the
    model, let the layer return its loss; or give `loss(output, label)` and an example `label`.
    """
    if (loss is None) != (label is None):
        raise ValueError("trace needs both loss and label, or neither")
    inputs = _named_inputs(layer, example)
    count = len(inputs)
    if loss is not None:
        if "label" in inputs:
            raise ValueError("an input is called 'label', as the loss's own is")
        inputs["label"] = to_variable(label)

    def run(*tensors: Tensor) -> list[Tensor]:
        if isinstance(example, Mapping):
            result = layer(**dict(zip(example, tensors, strict=False)))
        else:
            result = layer(*tensors[:count])
        results = list(result) if isinstance(result, tuple | list) else [result]
        if loss is not None:
            results.append(loss(result, tensors[-1]))
        for each in results:
            if not isinstance(each, Tensor):
                raise TypeError(f"trace: a result is a {type(each).__name__}; expected tensors")
        return results

    context = contextvars.copy_context()
    context.run(is_tracing.set, True)
    return context.run(_core.trace, run, inputs, lambda: getattr(layer, "state_dict", dict)())


def _named_inputs(layer: Callable[..., Any], example: Any) -> dict[str, Tensor]:
    if isinstance(example, Mapping):
        return {name: to_variable(value) for name, value in example.items()}
    holds_batches = isinstance(example, list) and all(hasattr(one, "shape") for one in example)
    values = example if isinstance(example, tuple) or holds_batches else [example]
    arguments = inspect.signature(getattr(layer, "forward", layer)).parameters.values()
    names = [each.name for each in arguments if each.kind == each.POSITIONAL_OR_KEYWORD]
    names += [f"input_{number}" for number in range(len(names), len(values))]
    return {name: to_variable(value) for name, value in zip(names, values, strict=False)}
