"""What goes into a network, and what comes out."""

from collections.abc import Iterator, Sequence

from paddle.trainer.config_parser.network import Inputs, Outputs
from paddle.trainer.config_parser.state import as_list, current
from paddle.trainer_config_helpers.layer_output import LayerOutput, expect_layer

__all__ = ["inputs", "outputs"]


def inputs(layers: LayerOutput | Sequence[LayerOutput], *args: LayerOutput) -> None:
    """Lists the data layers in the order of the provider's slots."""
    Inputs(*(expect_layer(layer).name for layer in [*as_list(layers), *args]))


def outputs(layers: LayerOutput | Sequence[LayerOutput], *args: LayerOutput) -> None:
    """Lists the layers to report. If no input is listed yet, those that they read are."""
    listed = [expect_layer(layer, "an output") for layer in [*as_list(layers), *args]]
    if current().sub_model not in current().have_inputs:
        Inputs(*(layer.name for layer in _depth_first(listed) if layer.layer_type == "data"))
    Outputs(*(layer.name for layer in listed))


def _depth_first(roots: list[LayerOutput]) -> Iterator[LayerOutput]:
    # Not recursive: a network may be deeper than Python's stack.
    seen = set()
    waiting = roots[::-1]
    while waiting:
        layer = waiting.pop()
        if layer.name not in seen:
            seen.add(layer.name)
            yield layer
            waiting += layer.parents[::-1]
