"""Recurrent groups and their memories, wired by name: the low-level calls."""

from collections.abc import Sequence

from paddle.trainer.config_parser.diagnostics import ConfigError, expect
from paddle.trainer.config_parser.network import Bias
from paddle.trainer.config_parser.parameters import with_initial_defaults
from paddle.trainer.config_parser.state import Fields, OpenGroup, as_list, current, given

__all__ = [
    "Generator",
    "Link",
    "Memory",
    "RecurrentLayerGroupBegin",
    "RecurrentLayerGroupEnd",
    "SetMemoryInput",
]


def Link(name: str, has_subseq: bool = False) -> str:
    """A layer that enters or leaves a group. The data says whether it has sub-sequences."""
    return name


def Generator(
    max_num_frames: int,
    eos_layer_name: str = "eos_check",
    num_results_per_sample: int = 1,
    beam_size: int = 1,
    log_prob: bool | None = None,
    *,
    length_penalty: float | None = None,
    keep_finished: bool | None = None,
) -> Fields:
    """Makes a group generate its first out-link, until the layer `eos_layer_name` gives 1."""
    return given(
        max_num_frames=max_num_frames,
        eos_layer_name=eos_layer_name,
        num_results_per_sample=num_results_per_sample,
        beam_size=beam_size,
        log_prob=log_prob,
        length_penalty=length_penalty,
        keep_finished=keep_finished,
    )


def RecurrentLayerGroupBegin(
    name: str,
    in_links: Sequence[str],
    out_links: Sequence[str],
    generator: Fields | None = None,
    target_inlinkname: str = "",
    seq_reversed: bool = False,
) -> None:
    """Starts a step. A linked layer has the same name on both sides; all in-links count alike."""
    state = current()
    full_name = state.full_name(expect(name, str, "name", "the group's name"))
    links = [
        {"layer_name": state.full_name(layer), "link_name": f"{layer}@{full_name}"}
        for layer in _names(in_links, "an in-link")
    ]
    state.builder.begin_group(
        {"name": full_name, "reversed": bool(seq_reversed), "in_links": links}
    )
    state.groups.append(OpenGroup(name, full_name, _names(out_links, "an out-link"), generator))


def RecurrentLayerGroupEnd(name: str) -> None:
    """Ends the step, and makes a layer outside it for each out-link."""
    state = current()
    if not state.groups:
        raise ConfigError("RecurrentLayerGroupEnd() has no RecurrentLayerGroupBegin() before it")
    group = state.groups[-1]
    if name != group.name:
        raise ConfigError(f"the group {name!r} ends, but {group.name!r} inside it has not")
    links = [
        {"layer_name": state.full_name(layer), "link_name": state.outer_name(layer)}
        for layer in group.out_links
    ]
    generator = group.generator
    if generator is not None:
        expect(generator, dict, "generator", "a Generator")
        generator = generator | {"eos_layer_name": state.full_name(generator["eos_layer_name"])}
    state.builder.end_group({"out_links": links, "generator": generator})
    state.groups.pop()


def Memory(
    name: str | None,
    size: int | None,
    is_sequence: bool = False,
    boot_layer: str | None = None,
    boot_bias: Bias | bool | None = None,
    boot_bias_active_type: str = "",
    boot_with_const_id: int | None = None,
    memory_name: str | None = None,
) -> str:
    """What the layer `name` gave at the step before. Returns the name to read that by.

    The boot layer, and not `is_sequence`, says whether it holds a sequence.
    """
    state = current()
    if name is None:
        agent = expect(memory_name, str, "memory_name", "a name, since `name` is None")
    else:
        agent = expect(name, str, "name", "a layer's name, or None") + "+delay1"
    memory: Fields = {"link_name": state.full_name(agent), "boot_with_const_id": boot_with_const_id}
    if name is not None:
        memory["layer_name"] = state.full_name(name)
    if boot_layer is not None:
        expect(boot_layer, str, "boot_layer", "a layer's name")
        memory["boot_layer_name"] = state.outer_name(boot_layer)
    bias = None
    if boot_bias:
        boot_bias = Bias() if boot_bias is True else boot_bias
        bias = with_initial_defaults(expect(boot_bias, Bias, "boot_bias", "True or a Bias").fields)
        memory["boot_bias_parameter_name"] = bias.get("name", f"_{memory['link_name']}.wbias")
    if boot_bias or boot_bias_active_type:
        memory["boot_bias_active_type"] = boot_bias_active_type
    state.builder.add_memory(memory, {"size": size, "bias_attr": bias})
    return agent


def SetMemoryInput(memory_name: str, layer_name: str) -> None:
    """Says which layer a memory that was made with no `name` remembers."""
    state = current()
    state.builder.set_memory_input(state.full_name(memory_name), state.full_name(layer_name))


def _names(links: Sequence[str], what: str) -> list[str]:
    return [expect(link, str, what, "a layer's name") for link in as_list(links)]
