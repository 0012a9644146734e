"""Recurrent groups: a small network, the step, that runs once for each time step."""

from collections.abc import Callable, Sequence
from typing import Any

from paddle.trainer.config_parser.diagnostics import ConfigError, expect
from paddle.trainer.config_parser.groups import (
    Generator,
    Memory,
    RecurrentLayerGroupBegin,
    RecurrentLayerGroupEnd,
    SetMemoryInput,
)
from paddle.trainer.config_parser.network import Bias
from paddle.trainer.config_parser.state import Fields, as_list, current
from paddle.trainer_config_helpers.activations import BaseActivation, LinearActivation
from paddle.trainer_config_helpers.attrs import ParamAttr, bias_fields
from paddle.trainer_config_helpers.layer_output import LayerOutput, expect_layer, name_or_default
from paddle.trainer_config_helpers.layers.mixed import embedding_layer
from paddle.trainer_config_helpers.layers.selection import eos_layer, maxid_layer

__all__ = [
    "BaseGeneratedInput",
    "GeneratedInput",
    "StaticInput",
    "SubsequenceInput",
    "beam_search",
    "memory",
    "recurrent_group",
]

# It returns a layer or several. So do the groups, and which of the two only the caller knows.
Step = Callable[..., Any]


class MemoryOutput(LayerOutput):
    def set_input(self, input: LayerOutput) -> None:
        """Says which layer of the step this remembers."""
        SetMemoryInput(self.name, expect_layer(input, "input").name)


def memory(
    name: str | None,
    size: int | None,
    memory_name: str | None = None,
    is_seq: bool = False,
    boot_layer: LayerOutput | None = None,
    boot_bias: ParamAttr | bool | None = None,
    boot_bias_active_type: BaseActivation | None = None,
    boot_with_const_id: int | None = None,
) -> MemoryOutput:
    """What the step's layer `name` gave at the step before; that layer may be made later.

    At the first step it is zeros, or one of: the sample of `boot_layer`, which lies outside the
    group; a trained bias; an id. It holds a sequence if its boot layer does, whatever `is_seq` is.
    """
    boots = [] if boot_layer is None else [expect_layer(boot_layer, "boot_layer")]
    act = boot_bias_active_type or LinearActivation()
    bias_attr = bias_fields(boot_bias).get("bias_attr")
    agent = Memory(
        name,
        size,
        boot_layer=boots[0].name if boots else None,
        boot_bias=bool(boot_bias) if bias_attr is None else _as_bias(bias_attr),
        boot_bias_active_type=expect(
            act, BaseActivation, "boot_bias_active_type", "an activation"
        ).name,
        boot_with_const_id=boot_with_const_id,
        memory_name=name_or_default(memory_name, "memory"),
    )
    state = current()
    state.groups[-1].sources += boots
    shape = state.builder.shape_of(state.full_name(agent))
    return MemoryOutput(agent, "memory", boots, num_filters=shape.channels or None, size=shape.size)


def _as_bias(fields: Fields) -> Bias:
    return Bias(fields.pop("name", None), **fields)


class StaticInput:
    """An input of which every step sees the whole sample, be that a row or a sequence."""

    def __init__(self, input: LayerOutput, is_seq: bool = False, size: int | None = None) -> None:
        self.input = expect_layer(input, "input")
        if size not in (None, input.size):
            raise ConfigError(f"size is {size}, but layer {input.name!r} has size {input.size}")


def SubsequenceInput(input: LayerOutput) -> LayerOutput:
    """The input itself: a group steps through the sub-sequences of any nested input."""
    return input


def recurrent_group(
    step: Step,
    input: LayerOutput | StaticInput | Sequence[LayerOutput | StaticInput],
    reverse: bool = False,
    name: str | None = None,
    targetInlink: LayerOutput | None = None,
) -> Any:
    """Runs the layers that `step` makes on each row, or sub-sequence, of the inputs in turn.

    `step` is called once, with an argument for each input. Each layer that it returns is collected
    over all steps into a layer of the same name. `targetInlink` is not needed.
    """
    inputs = [
        item if isinstance(item, StaticInput) else expect_layer(item) for item in as_list(input)
    ]
    return _run_group(name_or_default(name, "recurrent_group"), step, inputs, reverse=reverse)


def _run_group(
    name: str,
    step: Step,
    inputs: Sequence[LayerOutput | StaticInput],
    reverse: bool = False,
    generator: Fields | None = None,
) -> Any:
    if not callable(step):
        raise ConfigError(f"step is {step!r:.80}, expected a function")
    in_links = [item for item in inputs if isinstance(item, LayerOutput)]
    RecurrentLayerGroupBegin(
        name, [layer.name for layer in in_links], [], generator, seq_reversed=reverse
    )
    group = current().groups[-1]
    group.sources += in_links
    arguments = [_static(item.input) if isinstance(item, StaticInput) else item for item in inputs]
    results = _results_of(step, arguments)
    group.out_links = [layer.name for layer in results]
    RecurrentLayerGroupEnd(name)
    for layer in results:
        layer.reverse = bool(reverse)
        layer.group_sources = [*layer.group_sources, *group.sources]
    return results[0] if len(results) == 1 else results


def _results_of(step: Step, arguments: Sequence[object]) -> list[LayerOutput]:
    return [expect_layer(result, "what step returns") for result in as_list(step(*arguments))]


def _static(layer: LayerOutput) -> LayerOutput:
    unchanging = memory(None, layer.size, boot_layer=layer)
    unchanging.set_input(unchanging)
    return unchanging


class BaseGeneratedInput:
    """Feeds each generated token back to the step. `beam_search` sets `bos_id` and `eos_id`."""

    def __init__(self) -> None:
        self.bos_id: int | None = None
        self.eos_id: int | None = None

    def before_real_step(self) -> LayerOutput:
        """Makes the layer that the step is given in this input's place."""
        raise NotImplementedError

    def after_real_step(self, input: list[LayerOutput]) -> list[LayerOutput]:
        """Turns what the step returned into the group's outputs, the first being the token."""
        raise NotImplementedError


class GeneratedInput(BaseGeneratedInput):
    """The token before, out of `size`, looked up in the parameter `embedding_name`."""

    def __init__(self, size: int, embedding_name: str, embedding_size: int) -> None:
        super().__init__()
        self.size = size
        self.embedding_name = embedding_name
        self.embedding_size = embedding_size
        self._token_layer = ""

    def before_real_step(self) -> LayerOutput:
        # The layer is known by this name outside the group too, so each search needs its own.
        numbered = name_or_default(None, "beam_search_predict")
        self._token_layer = numbered.replace("_0__", "__")
        token = memory(self._token_layer, self.size, boot_with_const_id=self.bos_id)
        table = ParamAttr(name=self.embedding_name)
        return embedding_layer(token, self.embedding_size, param_attr=table)

    def after_real_step(self, input: list[LayerOutput]) -> list[LayerOutput]:
        probabilities, *others = as_list(input)
        if probabilities.size != self.size:
            raise ConfigError(
                f"step first returns {probabilities.name!r}, of size {probabilities.size}; "
                f"expected a probability for each of the GeneratedInput's {self.size} tokens"
            )
        return [maxid_layer(probabilities, name=self._token_layer), *others]


def beam_search(
    step: Step,
    input: StaticInput | BaseGeneratedInput | Sequence[StaticInput | BaseGeneratedInput],
    bos_id: int,
    eos_id: int,
    beam_size: int,
    max_length: int = 500,
    name: str | None = None,
    num_results_per_sample: int | None = None,
    *,
    length_penalty: float = 0.0,
    keep_finished: bool = False,
) -> Any:
    """Generates sequences of ids. `step` first returns the probabilities of the next token.

    Results are ranked by score / length ** `length_penalty`. With `keep_finished`, none is dropped
    merely because the unfinished ones still score more.
    """
    name = name_or_default(name, "beam_search")
    inputs = as_list(input)
    position = _position_of_generated(inputs)
    generated = inputs.pop(position)
    generated.bos_id = bos_id
    generated.eos_id = eos_id
    eos_name = f"__{name}_eos_layer__"

    def generating_step(*statics: LayerOutput) -> list[LayerOutput]:
        arguments = [*statics[:position], generated.before_real_step(), *statics[position:]]
        results: list[LayerOutput] = as_list(
            generated.after_real_step(_results_of(step, arguments))
        )
        eos_layer(results[0], eos_id, name=eos_name)
        return results

    generator = Generator(
        max_length,
        eos_name,
        beam_size if num_results_per_sample is None else num_results_per_sample,
        beam_size,
        length_penalty=length_penalty or None,
        keep_finished=keep_finished or None,
    )
    return _run_group(name, generating_step, inputs, generator=generator)


def _position_of_generated(inputs: Sequence[object]) -> int:
    positions = [i for i, item in enumerate(inputs) if not isinstance(item, StaticInput)]
    for i in positions:
        expect(inputs[i], BaseGeneratedInput, "an input", "a StaticInput or a GeneratedInput")
    if len(positions) != 1:
        raise ConfigError(f"input has {len(positions)} GeneratedInputs, expected exactly one")
    return positions[0]
