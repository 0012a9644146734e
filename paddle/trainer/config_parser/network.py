"""Layers and evaluators, wired by name: the low-level calls."""

from collections.abc import Sequence
from typing import Any

from paddle import _core
from paddle.trainer.config_parser.diagnostics import expect
from paddle.trainer.config_parser.image_confs import move_into_confs
from paddle.trainer.config_parser.operators import Operator, spread_operators
from paddle.trainer.config_parser.parameters import parameter_fields, with_initial_defaults
from paddle.trainer.config_parser.state import Fields, as_list, current, given

__all__ = [
    "Bias",
    "BlockExpand",
    "Conv",
    "Evaluator",
    "ExpressionLayer",
    "Image",
    "Input",
    "Inputs",
    "Layer",
    "Outputs",
    "Pool",
    "default_device",
]


_UNBIASED_UNLESS_ASKED = {"concat2", "max", "average", "seqlastins", "seqfirstins"}
_UNBIASED_UNLESS_ASKED |= {"expand", "seqconcat", "seqreshape", "subseq"}


class Input:
    """One input of a layer. Keywords other than these are fields of its weight."""

    def __init__(
        self,
        input_layer_name: str,
        parameter_name: str | None = None,
        *,
        input_layer_argument: str | None = None,
        conv: Fields | None = None,
        pool: Fields | None = None,
        spp: Fields | None = None,
        image: Fields | None = None,
        norm: Fields | None = None,
        pad: Fields | None = None,
        maxout: Fields | None = None,
        bilinear_interp: Fields | None = None,
        block_expand: Fields | None = None,
        **weight: Any,
    ) -> None:
        self.weight = parameter_fields(parameter_name, **weight)
        self.fields = given(
            input_layer_name=input_layer_name,
            input_layer_argument=input_layer_argument,
            conv_conf=conv,
            pool_conf=pool,
            spp_conf=spp,
            image_conf=image,
            norm_conf=norm,
            pad_conf=pad,
            maxout_conf=maxout,
            bilinear_interp_conf=bilinear_interp,
            block_expand_conf=block_expand,
        )


_Item = str | Input | Operator[str]


class Bias:
    """A layer's bias. The keywords are fields of the parameter."""

    def __init__(self, parameter_name: str | None = None, **fields: Any) -> None:
        self.fields = parameter_fields(parameter_name, **fields)


def Conv(filter_size: int, channels: int, **fields: Any) -> Fields:
    return {"filter_size": filter_size, "channels": channels, **fields}


def Pool(pool_type: str, channels: int, size_x: int, **fields: Any) -> Fields:
    return {"pool_type": pool_type, "channels": channels, "size_x": size_x, **fields}


def Image(channels: int, **fields: Any) -> Fields:
    return {"channels": channels, **fields}


def BlockExpand(channels: int, **fields: Any) -> Fields:
    return {"channels": channels, **fields}


def Layer(
    name: str,
    type: str,
    *,
    inputs: _Item | Sequence[_Item] = (),
    bias: bool | Bias | None = None,
    **fields: Any,
) -> None:
    """Adds a layer. Keywords other than these are fields of LayerConfig."""
    if bias is None:
        bias = _core.can_have_bias(type) and type not in _UNBIASED_UNLESS_ASKED
    if not isinstance(bias, Bias) and expect(bias, bool, "bias", "True, False or a Bias"):
        bias = Bias()
    items, operator_confs = spread_operators(as_list(inputs))
    layer = {
        "name": name,
        "type": type,
        "active_type": "",
        "inputs": [_input_fields(item) for item in items],
        "operator_confs": operator_confs,
        "bias": isinstance(bias, Bias),
        "bias_attr": with_initial_defaults(bias.fields) if isinstance(bias, Bias) else None,
    }
    current().add_layer(_in_config_terms(layer | fields))


def _in_config_terms(layer: Fields) -> Fields:
    """Translates the keywords of v1 that are not fields of LayerConfig."""
    if layer["type"] == "seqfirstins":
        layer.update(type="seqlastins", select_first=True)
    if layer["type"] == "clip" and layer["inputs"]:
        bounds = {end: layer.pop(end) for end in ("min", "max") if end in layer}
        layer["inputs"][0]["clip_conf"] = bounds
    if layer["type"] == "row_conv" and layer["inputs"] and "context_length" in layer:
        layer["inputs"][0]["row_conv_conf"] = {"context_length": layer.pop("context_length")}
    move_into_confs(layer)
    if layer["type"] in ("seq_slice", "sub_nested_seq"):
        _add_position_inputs(layer)
    if layer["inputs"]:
        _move_image_keywords(layer, layer["inputs"][0])
    if not layer.pop("as_row_vector", True):
        layer["user_arg"] = "as_col_vec"
    for keyword, field in [("stride", "seq_pool_stride"), ("format", "user_arg")]:
        if keyword in layer:
            layer[field] = layer.pop(keyword)
    return layer


def _move_image_keywords(layer: Fields, first: Fields) -> None:
    if "pool_conf" in first:
        options = given(**{key: layer.pop(key, None) for key in ("ceil_mode", "exclude_mode")})
        first["pool_conf"] = first["pool_conf"] | options
    if layer["type"].endswith("batch_norm"):
        layer.pop("img3D", None)  # a channel is treated alike whatever its shape
        layer["type"] = layer.pop("batch_norm_type", None) or layer["type"]
        for name in layer.pop("mean_var_names", None) or []:
            source = first["input_layer_name"]
            layer["inputs"].append({"input_layer_name": source, "param_attr": {"name": name}})


def _add_position_inputs(layer: Fields) -> None:
    sources = given(**{key: layer.pop(key, None) for key in ("selected_indices", "starts", "ends")})
    layer["inputs"] += map(_input_fields, sources.values())
    if layer["type"] == "seq_slice" and len(sources) == 1:
        layer["select_first"] = "starts" in sources


def _input_fields(item: str | Input) -> Fields:
    if isinstance(item, str):
        item = Input(item)
    expect(item, Input, "an input", "a layer's name, an Input, a projection or an operator")
    # Here a weight starts from `default_initial_*`, and not by its layer's own rule.
    return {**item.fields, "param_attr": with_initial_defaults(item.weight)}


def ExpressionLayer(name: str, inputs: _Item | Sequence[_Item], **fields: Any) -> None:
    """A "mixed" layer with no bias."""
    Layer(name, "mixed", inputs=inputs, bias=False, **fields)


def Evaluator(name: str, type: str, inputs: str | Sequence[str], **fields: Any) -> None:
    """Adds an evaluator. Keywords other than these are fields of EvaluatorConfig."""
    state = current()
    name, *layers = (state.full_name(one) for one in [name, *as_list(inputs)])
    state.builder.add_evaluator({"name": name, "type": type, "input_layers": layers, **fields})


def Inputs(*names: str) -> None:
    """Names the data layers that the provider feeds, in the order of its slots."""
    state = current()
    for name in names:
        state.builder.add_input(state.full_name(expect(name, str, "an input", "a layer's name")))
        state.have_inputs.add(state.sub_model)


def Outputs(*names: str) -> None:
    """Names the layers whose values are reported."""
    state = current()
    for name in names:
        state.builder.add_output(state.full_name(expect(name, str, "an output", "a layer's name")))


def default_device(val: int) -> None:
    current().default_device = val
