"""What goes into a network, and what comes out."""

from collections.abc import Callable, Iterator, Sequence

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
        Inputs(*_data_layers(listed))
    Outputs(*(layer.name for layer in listed))


def _data_layers(roots: list[LayerOutput]) -> list[str]:
    """Those that `parents` lead to, and after them those that only memories or positions use."""
    found = [
        *_depth_first(roots, lambda layer: layer.parents),
        *_depth_first(
            roots, lambda layer: layer.parents + layer.group_sources + layer.late_parents
        ),
    ]
    return list(dict.fromkeys(layer.name for layer in found if layer.layer_type == "data"))


def _depth_first(
    roots: list[LayerOutput], sources_of: Callable[[LayerOutput], list[LayerOutput]]
) -> Iterator[LayerOutput]:
    # Not recursive: a network may be deeper than Python's stack. Not by name: groups reuse names.
    seen = set()
    waiting = roots[::-1]
    while waiting:
        layer = waiting.pop()
        if id(layer) not in seen:
            seen.add(id(layer))
            yield layer
            waiting += sources_of(layer)[::-1]
