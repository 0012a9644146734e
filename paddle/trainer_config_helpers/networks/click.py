"""Models that predict a click from many fields.

Each takes these, any of which may be one layer, a list of layers, or left out:

- `fields`: one id or key for each sample. Each field has a table of `embedding_size` columns.
- `sequences`: a sequence of ids or keys, whose embeddings `pooling_type` (a sum) makes one row.
- `dense`: dense vectors.
- `sparse`: sparse vectors, such as hashed crosses of fields.

`table_attr` is one ParamAttr for all the tables, or a list with one for each of `fields` and then
of `sequences`. `sparse_update` applies to the tables and to the weights of `sparse`.
"""

import copy
from collections.abc import Sequence

from paddle.trainer.config_parser.diagnostics import ConfigError, expect
from paddle.trainer.config_parser.state import Fields, as_list
from paddle.trainer_config_helpers.activations import (
    BaseActivation,
    LinearActivation,
    ReluActivation,
    SoftmaxActivation,
)
from paddle.trainer_config_helpers.attrs import ExtraAttr, ParamAttr
from paddle.trainer_config_helpers.layer_output import LayerOutput, expect_layer, name_or_default
from paddle.trainer_config_helpers.layers.arithmetic import slope_intercept_layer
from paddle.trainer_config_helpers.layers.core import addto_layer, concat_layer, fc_layer
from paddle.trainer_config_helpers.layers.mixed import embedding_layer
from paddle.trainer_config_helpers.layers.pairwise import pairwise_dot_layer, pairwise_dot_sum_layer
from paddle.trainer_config_helpers.layers.sequence_pooling import pooling_layer
from paddle.trainer_config_helpers.poolings import BasePoolingType, SumPooling

__all__ = ["deep_fm", "dlrm_interaction", "wide_and_deep"]

_Layers = LayerOutput | Sequence[LayerOutput] | None
_Attrs = ParamAttr | Sequence[ParamAttr] | None

# A table's height says nothing about how large its rows should start, and may not be known.
_RANDOM_START = ParamAttr(initial_mean=0, initial_std=0.05).distribution
_ZERO_START = ParamAttr(initial_mean=0, initial_std=0).distribution


class _Features:
    """A model's inputs, and the layers that read them."""

    def __init__(
        self,
        name: str,
        fields: _Layers,
        sequences: _Layers,
        dense: _Layers,
        sparse: _Layers,
        pooling_type: BasePoolingType | None,
        table_attr: _Attrs,
        sparse_update: bool,
    ) -> None:
        self.name = name
        self.sequences = _layers(sequences, "sequences")
        self.ids = _layers(fields, "fields") + self.sequences
        self.dense = _layers(dense, "dense")
        self.sparse = _layers(sparse, "sparse")
        self.pooling_type = pooling_type or SumPooling()
        self.sparse_update = sparse_update
        self.table_attrs = _one_for_each(table_attr, len(self.ids))

    def embeddings(self, size: int) -> list[LayerOutput]:
        return [
            self._look_up(
                field, size, self._attr(attr, attr.distribution or _RANDOM_START), "embedding"
            )
            for field, attr in zip(self.ids, self.table_attrs, strict=True)
        ]

    def sparse_embeddings(self, size: int) -> list[LayerOutput]:
        attr = self._attr(ParamAttr(), _RANDOM_START)
        return [self._weigh(layer, size, attr, "embedding") for layer in self.sparse]

    def linear_terms(self) -> list[LayerOutput]:
        """Logistic regression: a weight for each id, and for each column of the other inputs."""
        terms = []
        for field, given in zip(self.ids, self.table_attrs, strict=True):
            trained = copy.deepcopy(given)
            for holds_at_zero in ("is_static", "update_hooks"):
                trained.fields.pop(holds_at_zero, None)
            attr = self._attr(trained, _ZERO_START)
            if "name" in attr.fields:
                attr.fields["name"] += ".linear"
            terms.append(self._look_up(field, 1, attr, "linear"))
        for layers, attr in [
            (self.dense, ParamAttr(initial_mean=0, initial_std=0)),
            (self.sparse, self._attr(ParamAttr(), _ZERO_START)),
        ]:
            terms += [self._weigh(layer, 1, attr, "linear") for layer in layers]
        return terms

    def _attr(self, given: ParamAttr, start: Fields) -> ParamAttr:
        attr = copy.deepcopy(given)
        attr.distribution = start
        if self.sparse_update and not given.fields.get("is_static"):
            attr.fields |= ParamAttr(sparse_update=True).fields
        return attr

    def _look_up(self, field: LayerOutput, size: int, attr: ParamAttr, role: str) -> LayerOutput:
        name = f"{self.name}_{field.name}_{role}"
        rows = embedding_layer(field, size, name, attr)
        if field not in self.sequences:
            return rows
        return pooling_layer(rows, self.pooling_type, f"{name}_pool")

    def _weigh(self, layer: LayerOutput, size: int, attr: ParamAttr, role: str) -> LayerOutput:
        name = f"{self.name}_{layer.name}_{role}"
        return fc_layer(layer, size, LinearActivation(), name, attr, bias_attr=False)


def _layers(value: _Layers, argument: str) -> list[LayerOutput]:
    return [] if value is None else [expect_layer(layer, argument) for layer in as_list(value)]


def _one_for_each(table_attr: _Attrs, count: int) -> list[ParamAttr]:
    attrs = table_attr if isinstance(table_attr, list | tuple) else [table_attr] * count
    if len(attrs) != count:
        raise ConfigError(
            f"table_attr has {len(attrs)} items, expected one for each of {count} fields and "
            "sequences"
        )
    return [expect(attr or ParamAttr(), ParamAttr, "table_attr", "a ParamAttr") for attr in attrs]


def _side_by_side(vectors: list[LayerOutput], name: str) -> LayerOutput:
    if len(vectors) < 2:
        raise ConfigError(f"the inputs make {len(vectors)} vectors, expected two or more to pair")
    return concat_layer(vectors, name=f"{name}_vectors")


def _tower(
    inputs: list[LayerOutput],
    sizes: Sequence[int],
    act: BaseActivation | None,
    drop_rate: float,
    name: str,
) -> list[LayerOutput]:
    """The last of a chain of layers, or `inputs` if there are no `sizes`."""
    dropout = ExtraAttr(drop_rate=drop_rate or None)
    for i, size in enumerate(as_list(sizes)):
        inputs = [
            fc_layer(inputs, size, act or ReluActivation(), f"{name}_{i}", layer_attr=dropout)
        ]
    return inputs


def _probabilities(terms: list[LayerOutput], deep: list[LayerOutput], name: str) -> LayerOutput:
    """A softmax over (0, z) is (1 - sigmoid(z), sigmoid(z)), which suits a label that is an id."""
    deep_term = fc_layer(deep, 1, LinearActivation(), f"{name}_deep")
    logit = addto_layer([*terms, deep_term], name=f"{name}_logit")
    zero = slope_intercept_layer(logit, f"{name}_zero", slope=0)
    return concat_layer([zero, logit], SoftmaxActivation(), name)


def wide_and_deep(
    fields: _Layers = None,
    *,
    sequences: _Layers = None,
    dense: _Layers = None,
    sparse: _Layers = None,
    embedding_size: int = 16,
    hidden_sizes: Sequence[int] = (256, 128),
    act: BaseActivation | None = None,
    drop_rate: float = 0.0,
    pooling_type: BasePoolingType | None = None,
    table_attr: _Attrs = None,
    sparse_update: bool = True,
    name: str | None = None,
) -> LayerOutput:
    """The probabilities of no click and of a click, from a linear model plus a deep one.

    The linear model reads every input, and the deep one all but `sparse`.
    """
    name = name_or_default(name, "wide_and_deep")
    features = _Features(
        name, fields, sequences, dense, sparse, pooling_type, table_attr, sparse_update
    )
    vectors = features.embeddings(embedding_size) + features.dense
    if not vectors:
        raise ConfigError("the deep part has no input, expected fields, sequences or dense")
    joined = concat_layer(vectors, name=f"{name}_vectors")
    deep = _tower([joined], hidden_sizes, act, drop_rate, f"{name}_hidden")
    return _probabilities(features.linear_terms(), deep, name)


def deep_fm(
    fields: _Layers = None,
    *,
    sequences: _Layers = None,
    dense: _Layers = None,
    sparse: _Layers = None,
    embedding_size: int = 16,
    hidden_sizes: Sequence[int] = (256, 128),
    act: BaseActivation | None = None,
    drop_rate: float = 0.0,
    pooling_type: BasePoolingType | None = None,
    table_attr: _Attrs = None,
    sparse_update: bool = True,
    name: str | None = None,
) -> LayerOutput:
    """The probabilities of no click and of a click, from a factorization machine plus a deep net.

    The two share the embeddings, and each of `sparse` is one more field. `dense` joins the linear
    term and the deep net.
    """
    name = name_or_default(name, "deep_fm")
    features = _Features(
        name, fields, sequences, dense, sparse, pooling_type, table_attr, sparse_update
    )
    vectors = features.embeddings(embedding_size) + features.sparse_embeddings(embedding_size)
    joined = _side_by_side(vectors, name)
    pairs = pairwise_dot_sum_layer(joined, embedding_size, f"{name}_pairs")
    deep = _tower([joined, *features.dense], hidden_sizes, act, drop_rate, f"{name}_hidden")
    return _probabilities([*features.linear_terms(), pairs], deep, name)


def dlrm_interaction(
    fields: _Layers = None,
    *,
    sequences: _Layers = None,
    dense: _Layers = None,
    sparse: _Layers = None,
    embedding_size: int = 16,
    bottom_sizes: Sequence[int] = (64,),
    act: BaseActivation | None = None,
    pooling_type: BasePoolingType | None = None,
    table_attr: _Attrs = None,
    sparse_update: bool = True,
    name: str | None = None,
) -> LayerOutput:
    """What DLRM's top layers read: the bottom net's output, then the dot products of all pairs.

    The bottom net takes `dense` through `bottom_sizes` to `embedding_size`. Its output is paired
    like the embeddings, of which each of `sparse` has one too. Without `dense` there is none.
    """
    name = name_or_default(name, "dlrm_interaction")
    features = _Features(
        name, fields, sequences, dense, sparse, pooling_type, table_attr, sparse_update
    )
    vectors = features.embeddings(embedding_size) + features.sparse_embeddings(embedding_size)
    if not features.dense:
        return pairwise_dot_layer(_side_by_side(vectors, name), embedding_size, name)
    sizes = [*as_list(bottom_sizes), embedding_size]
    bottom = _tower(features.dense, sizes, act, 0, f"{name}_bottom")
    joined = _side_by_side(bottom + vectors, name)
    pairs = pairwise_dot_layer(joined, embedding_size, f"{name}_pairs")
    return concat_layer([*bottom, pairs], name=name)
