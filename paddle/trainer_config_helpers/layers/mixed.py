"""The mixed layer, and the projections and operators that it adds up."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Self

from paddle.trainer.config_parser.diagnostics import ConfigError, expect
from paddle.trainer.config_parser.operators import Operator, spread_operators
from paddle.trainer.config_parser.projections import columns_of_channels
from paddle.trainer.config_parser.state import Fields, as_list
from paddle.trainer_config_helpers.activations import BaseActivation
from paddle.trainer_config_helpers.attrs import ExtraAttr, ParamAttr, weight_fields
from paddle.trainer_config_helpers.layer_output import (
    LayerOutput,
    Link,
    add_layer,
    expect_layer,
    name_or_default,
)

__all__ = [
    "context_projection",
    "dotmul_operator",
    "dotmul_projection",
    "embedding_layer",
    "full_matrix_projection",
    "identity_projection",
    "mixed_layer",
    "scaling_projection",
    "slice_projection",
    "table_projection",
    "trans_full_matrix_projection",
]


class Projection(Link):
    """A term that reads one layer. Keywords are fields of ProjectionConfig."""

    def __init__(
        self,
        type: str,
        source: LayerOutput,
        size: int | None = None,
        weight: Fields | None = None,
        **fields: Any,
    ) -> None:
        conf = {"type": type, "output_size": size or None, **fields}
        super().__init__(source, proj_conf=conf, param_attr=weight)

    def __repr__(self) -> str:
        return f"<projection of {self.source.name!r}>"


Term = Projection | Operator[LayerOutput]


def full_matrix_projection(
    input: LayerOutput, size: int = 0, param_attr: ParamAttr | None = None
) -> Projection:
    """The input times a weight. A `size` of 0 is that of the layer."""
    return Projection("fc", input, size, weight_fields(param_attr))


def trans_full_matrix_projection(
    input: LayerOutput, size: int = 0, param_attr: ParamAttr | None = None
) -> Projection:
    """The input times a transposed weight, which the opposite projection can share."""
    return Projection("trans_fc", input, size, weight_fields(param_attr))


def table_projection(
    input: LayerOutput, size: int = 0, param_attr: ParamAttr | None = None
) -> Projection:
    """For each id, its row of a weight."""
    return Projection("table", input, size, weight_fields(param_attr))


def identity_projection(
    input: LayerOutput, offset: int | None = None, size: int | None = None
) -> Projection:
    """The input, or its columns from `offset` on. `size` counts if the layer has no other."""
    if offset is None:
        return Projection("identity", input, size)
    return Projection("identity_offset", input, size, offset=offset)


def slice_projection(input: LayerOutput, slices: Sequence[tuple[int, int]]) -> Projection:
    """The channels of an image from `start` up to `end`, for each such pair in `slices`."""
    return Projection("slice", input, slices=columns_of_channels(expect_layer(input).name, slices))


def dotmul_projection(input: LayerOutput, param_attr: ParamAttr | None = None) -> Projection:
    """Each column times a weight of its own."""
    return Projection("dot_mul", input, weight=weight_fields(param_attr))


def scaling_projection(input: LayerOutput, param_attr: ParamAttr | None = None) -> Projection:
    """The input times one learnt number."""
    return Projection("scaling", input, weight=weight_fields(param_attr))


def context_projection(
    input: LayerOutput,
    context_len: int,
    context_start: int | None = None,
    padding_attr: ParamAttr | bool | None = None,
) -> Projection:
    """The rows of a window side by side. The padding is learnt unless `padding_attr` is False."""
    return Projection(
        "context",
        input,
        weight=weight_fields(padding_attr) if padding_attr and padding_attr is not True else None,
        context_start=context_start,
        context_length=context_len,
        trainable_padding=padding_attr is None or bool(padding_attr),
    )


def dotmul_operator(
    a: LayerOutput | None = None,
    b: LayerOutput | None = None,
    scale: float = 1,
    *,
    x: LayerOutput | None = None,
    y: LayerOutput | None = None,
) -> Operator[LayerOutput]:
    """`scale` times `a` times `b`, value by value. `x` and `y` are their older names."""
    operands = [expect_layer(x or a, "a"), expect_layer(y or b, "b")]
    return Operator("dot_mul", operands, dotmul_scale=scale)


class MixedLayer(LayerOutput):
    """Collects terms with `+=`, and becomes a layer at the end of its `with` block."""

    def __init__(self, name: str, size: int, add: Callable[..., LayerOutput]):
        super().__init__(name, "mixed", size=size)
        self._add = add
        self._terms: list[Term] = []
        self._is_complete = False

    def __iadd__(self, term: Term) -> Self:  # type: ignore[override, misc]
        if self._is_complete:
            raise ConfigError(f"layer {self.name!r} is complete; use += inside its `with` block")
        if not isinstance(term, Operator):
            expect(term, Projection, "an input of mixed_layer", "a projection or an operator")
        self._terms.append(term)
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None and not self._is_complete:
            self.complete()

    def complete(self) -> None:
        inputs, operator_confs = spread_operators(self._terms)
        vars(self).update(vars(self._add(inputs, operator_confs=operator_confs)))
        # Parents decide the order of the data's slots, and there operands stay together.
        self.parents = [
            source
            for term in self._terms
            for source in (term.operands if isinstance(term, Operator) else [term.source])
        ]
        self._is_complete = True


def mixed_layer(
    size: int = 0,
    input: Term | Sequence[Term] | None = None,
    name: str | None = None,
    act: BaseActivation | None = None,
    bias_attr: ParamAttr | bool | None = False,
    layer_attr: ExtraAttr | None = None,
) -> MixedLayer:
    """The sum of the terms in `input`, or of those added in `with mixed_layer(...) as m`."""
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


def embedding_layer(
    input: LayerOutput,
    size: int,
    name: str | None = None,
    param_attr: ParamAttr | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """A learnt vector of `size` for each id, or for each key of a `key_layer`."""
    table = table_projection(input, size, param_attr)
    return mixed_layer(size, table, name_or_default(name, "embedding"), layer_attr=layer_attr)
