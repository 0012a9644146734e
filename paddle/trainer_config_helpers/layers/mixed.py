"""The mixed layer, and the projections that it adds up."""

import functools
from collections.abc import Callable, Sequence
from typing import Self

from paddle.trainer.config_parser.diagnostics import ConfigError, expect
from paddle.trainer.config_parser.state import as_list
from paddle.trainer_config_helpers.activations import BaseActivation
from paddle.trainer_config_helpers.attrs import ExtraAttr, ParamAttr, weight_fields
from paddle.trainer_config_helpers.layer_output import LayerOutput, Link, add_layer, name_or_default

__all__ = ["full_matrix_projection", "mixed_layer", "trans_full_matrix_projection"]


class Projection(Link):
    """One term of a mixed layer. A `size` of 0 is that of the layer."""

    def __init__(self, type: str, source: LayerOutput, size: int, attr: ParamAttr | None) -> None:
        conf = {"type": type, "output_size": size or None}
        super().__init__(source, proj_conf=conf, param_attr=weight_fields(attr))

    def __repr__(self) -> str:
        return f"<projection of {self.source.name!r}>"


def full_matrix_projection(
    input: LayerOutput, size: int = 0, param_attr: ParamAttr | None = None
) -> Projection:
    """The input times a weight."""
    return Projection("fc", input, size, param_attr)


def trans_full_matrix_projection(
    input: LayerOutput, size: int = 0, param_attr: ParamAttr | None = None
) -> Projection:
    """The input times a transposed weight, which the opposite projection can share."""
    return Projection("trans_fc", input, size, param_attr)


class MixedLayer(LayerOutput):
    """Collects projections with `+=`, and becomes a layer at the end of its `with` block."""

    def __init__(self, name: str, size: int, add: Callable[[list[Projection]], LayerOutput]):
        super().__init__(name, "mixed", size=size)
        self._add = add
        self._terms: list[Projection] = []
        self._is_complete = False

    def __iadd__(self, term: Projection) -> Self:
        if self._is_complete:
            raise ConfigError(f"layer {self.name!r} is complete; use += inside its `with` block")
        self._terms.append(expect(term, Projection, "an input of mixed_layer", "a projection"))
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None and not self._is_complete:
            self.complete()

    def complete(self) -> None:
        vars(self).update(vars(self._add(self._terms)))
        self._is_complete = True


def mixed_layer(
    size: int = 0,
    input: Projection | Sequence[Projection] | None = None,
    name: str | None = None,
    act: BaseActivation | None = None,
    bias_attr: ParamAttr | bool | None = False,
    layer_attr: ExtraAttr | None = None,
) -> MixedLayer:
    """The sum of the projections in `input`, or of those added in `with mixed_layer(...) as m`."""
    name = name_or_default(name, "mixed")
    add = functools.partial(
        add_layer,
        "mixed",
        name,
        size=size or None,
        act=act,
        bias_attr=bias_attr,
        layer_attr=layer_attr,
    )
    layer = MixedLayer(name, size, add)
    if input is not None:
        for term in as_list(input):
            layer += term
        layer.complete()
    return layer
