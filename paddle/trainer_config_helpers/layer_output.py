"""What a layer function returns, and the steps that all such functions share."""

from collections.abc import Sequence
from typing import Any

from paddle.trainer.config_parser.diagnostics import expect
from paddle.trainer.config_parser.state import Fields, as_list, current
from paddle.trainer_config_helpers.activations import BaseActivation
from paddle.trainer_config_helpers.attrs import ExtraAttr, ParamAttr, bias_fields


class LayerOutput:
    """A layer of the running config. Make one by hand to read a layer made with `Layer()`."""

    def __init__(
        self,
        name: str,
        layer_type: str,
        parents: "LayerOutput | Sequence[LayerOutput] | None" = None,
        activation: BaseActivation | None = None,
        num_filters: int | None = None,
        img_norm_type: str | None = None,
        size: int | None = None,
        outputs: Sequence[str] | None = None,
        reverse: bool | None = None,
    ) -> None:
        self.name = name
        self.layer_type = layer_type
        self.parents: list[LayerOutput] = as_list(parents or [])
        # Inputs whose data layers `outputs()` lists only after all the others.
        self.late_parents: list[LayerOutput] = []
        self.activation = activation
        self.num_filters = num_filters
        self.img_norm_type = img_norm_type
        self.size = size
        self.outputs = outputs or ["default"]
        self.reverse = reverse
        # For what a group returns: all that the group reads, which `parents` may not lead to.
        self.group_sources: list[LayerOutput] = []

    @property
    def full_name(self) -> str:
        return current().full_name(self.name)

    @property
    def depth(self) -> int:
        return current().builder.shape_of(self.full_name).depth or 1

    @property
    def height(self) -> int:
        return current().builder.shape_of(self.full_name).height

    @property
    def width(self) -> int:
        return current().builder.shape_of(self.full_name).width

    def __repr__(self) -> str:
        return f"<{self.layer_type} layer {self.name!r}>"

    # layer_math is built on this module, so each operator imports it when it is called.

    def __add__(self, other: "LayerOutput | float") -> "LayerOutput":
        from paddle.trainer_config_helpers.layer_math import add

        return add(self, other)

    def __sub__(self, other: "LayerOutput | float") -> "LayerOutput":
        from paddle.trainer_config_helpers.layer_math import subtract

        return subtract(self, other)

    def __mul__(self, other: "LayerOutput | float") -> "LayerOutput":
        from paddle.trainer_config_helpers.layer_math import multiply

        return multiply(self, other)

    def __rsub__(self, other: float) -> "LayerOutput":
        return self * -1 + other

    __radd__ = __add__
    __rmul__ = __mul__


class Link:
    """One input of a layer: where it comes from, and its other LayerInputConfig fields."""

    def __init__(self, source: LayerOutput, **fields: Any) -> None:
        self.source = expect_layer(source)
        self.fields: Fields = {"input_layer_name": source.name, **fields}


def expect_layer(value: object, argument: str = "an input") -> LayerOutput:
    return expect(value, LayerOutput, argument, "a layer")


def name_or_default(name: str | None, prefix: str) -> str:
    """`name`, or else the next of `__<prefix>_0__`, `__<prefix>_1__`, ..."""
    if name:
        return name
    made = current().names_made
    made[prefix] += 1
    return f"__{prefix}_{made[prefix] - 1}__"


def add_layer(
    type: str,
    name: str,
    inputs: Sequence[LayerOutput | Link],
    *,
    act: BaseActivation | None = None,
    bias_attr: ParamAttr | bool | None = None,
    layer_attr: ExtraAttr | None = None,
    **fields: Any,
) -> LayerOutput:
    """Gives a short layer to the model builder. By default it is linear and has no bias."""
    links = [item if isinstance(item, Link) else Link(item) for item in inputs]
    active_type = "" if act is None else expect(act, BaseActivation, "act", "an activation").name
    fields |= bias_fields(bias_attr)
    if layer_attr is not None:
        fields |= expect(layer_attr, ExtraAttr, "layer_attr", "an ExtraAttr").fields
    fields.update(name=name, type=type, active_type=active_type)
    state = current()
    added = state.add_layer({**fields, "inputs": [link.fields for link in links]})
    shape = state.builder.shape_of(added.name)
    parents = [link.source for link in links]
    return LayerOutput(name, added.type, parents, act, shape.channels or None, size=shape.size)


def biased_unless_false(bias_attr: ParamAttr | bool | None) -> ParamAttr | bool:
    """For the layers where leaving `bias_attr` out gives a bias."""
    return True if bias_attr is None else bias_attr
