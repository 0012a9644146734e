"""Modules and functions of sequences.

They take a ragged batch or a padded one, [batch, time, ...], perhaps with the true `lengths`.
Padding is never computed on, and comes back as zeros.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from paddle._core import Error, Operation, Parameter, Tensor, concat
from paddle.dygraph.layers import Layer
from paddle.dygraph.param_attr import AttrLike, as_param_attr
from paddle.dygraph.tensor import to_variable, zeros

__all__ = [
    "CRF", "GRU", "LSTM", "Attention", "SelfAttention", "sequence_first_step",
    "sequence_last_step", "sequence_pool",
]  # fmt: skip

Lengths = Sequence[int] | Tensor | None


class Packing:
    """Between batches like this one and their sequences. A ragged batch stays as it is."""

    def __init__(self, batch: Tensor, lengths: Lengths) -> None:
        self._padded: list[int] = []  # batch and time
        self._real_rows: Any = None
        if batch.lod():
            if lengths is not None:
                raise Error("lengths are given for a ragged batch, which has its own")
            return
        if batch.ndim < 3:
            raise Error(
                f"the input is {batch.shape}, with no sequences; "
                "expected a ragged batch, or a padded one of [batch, time, ...]"
            )
        count, time = self._padded = batch.shape[:2]
        self._lengths = [time] * count
        if lengths is None:
            return
        given = np.asarray(lengths).ravel()
        if len(given) != count or not np.isin(given, np.arange(time + 1)).all():
            raise Error(f"the lengths are {given}; expected {count} numbers from 0 to {time}")
        self._lengths = given.astype(np.int64).tolist()
        self._real_rows = np.flatnonzero(np.arange(time) < given[:, None])

    def pack(self, batch: Tensor) -> Tensor:
        if not self._padded:
            return batch
        if batch.shape[:2] != self._padded:
            raise Error(f"a batch is {batch.shape}; expected it to begin with {self._padded}")
        rows = batch.reshape([self._padded[0] * self._padded[1], *batch.shape[2:]])
        if self._real_rows is not None:
            rows = rows[self._real_rows]
        return rows.with_lengths([self._lengths])

    def unpack(self, sequences: Tensor) -> Tensor:
        if not self._padded:
            return sequences
        rows, row_shape = sequences.with_lengths([]), sequences.shape[1:]
        if self._real_rows is not None:
            sources = np.full(self._padded[0] * self._padded[1], len(rows))
            sources[self._real_rows] = np.arange(len(rows))
            rows = concat([rows, zeros([1, *row_shape], rows.dtype)])[sources]
        return rows.reshape([*self._padded, *row_shape])


class _Recurrent(Layer):
    """A product of all inputs with `weight_ih`, and then a loop with `weight_hh`."""

    _gates: int
    _loop: dict[str, str]

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        is_reverse: bool = False,
        bidirectional: bool = False,
        param_attr: AttrLike = None,
        bias_attr: AttrLike = None,
    ) -> None:
        super().__init__()
        if is_reverse and bidirectional:
            raise ValueError("is_reverse and bidirectional are both set; expected at most one")
        width, attr = self._gates * hidden_size, as_param_attr(param_attr)
        directions = {"": False, "_reverse": True} if bidirectional else {"": is_reverse}
        layers: list[dict[str, Any]] = []
        for suffix, reverses in directions.items():
            for name, parameter in [
                ("weight_ih", self.create_parameter([input_size, width], attr)),
                ("bias", self.create_parameter([width], bias_attr, is_bias=True)),
                ("weight_hh", self.create_parameter([hidden_size, width], attr)),
            ]:
                self.add_parameter(name + suffix, parameter)
            layers += [
                {"type": "fc", "input": ["x"], "size": width, "bias": bias_attr is not False},
                {"name": f"loop{suffix}", "reversed": reverses, "bias": False, **self._loop},
            ]
        if bidirectional:
            layers.append({"type": "concat", "input": ["loop", "loop_reverse"]})
        self._operation = Operation(layers, [{"name": "x", "row_axes": 1}])
        self._weight_names = [name for name, each in self._parameters.items() if each is not None]

    def forward(self, input: Any, lengths: Lengths = None) -> Tensor:
        """The state after each step; of both directions, side by side. It starts at zeros."""
        input = to_variable(input)
        packing = Packing(input, lengths)
        weights = [getattr(self, name) for name in self._weight_names]
        return packing.unpack(self._operation(packing.pack(input), *weights))


class LSTM(_Recurrent):
    """Without peepholes. The columns of its weights are for the candidate, and then for the input,
    forget and output gates."""

    _gates = 4
    _loop = {"type": "lstmemory", "active_type": "tanh", "active_state_type": "tanh"}


class GRU(_Recurrent):
    """The layer `gated_recurrent`. The columns of `weight_ih` are for the update gate, the reset
    gate and the candidate. `weight_hh` holds the gates' H rows of 2H, and then the candidate's."""

    _gates = 3
    _loop = {"type": "gated_recurrent", "active_type": "tanh"}


class SelfAttention(Layer):
    """Multi-head attention within each sequence. `bias` is for the queries, keys, values and
    output, in that order. With `causal`, a step sees only itself and those before it."""

    def __init__(
        self, size: int, num_heads: int = 1, causal: bool = False, param_attr: AttrLike = None
    ) -> None:
        super().__init__()
        if num_heads < 1 or size % num_heads:
            raise ValueError(f"num_heads is {num_heads}; expected a divisor of the size, {size}")
        self.weight_qkv = self.create_parameter([size, 3 * size], as_param_attr(param_attr))
        self.weight_out = self.create_parameter([size, size], as_param_attr(param_attr))
        self.bias = self.create_parameter([4 * size], is_bias=True)
        layer = {"type": "self_attention", "size": size, "num_heads": num_heads, "causal": causal}
        self._operation = Operation([layer], [{"name": "x", "row_axes": 1}])

    def forward(self, input: Any, lengths: Lengths = None) -> Tensor:
        input = to_variable(input)
        packing = Packing(input, lengths)
        weights = self.weight_qkv, self.weight_out, self.bias
        return packing.unpack(self._operation(packing.pack(input), *weights))


class Attention(Layer):
    """For each query, the weighted mean of a sequence's rows. Their weights are the softmax of
    tanh(row weight_keys + query weight_query) weight_score."""

    def __init__(
        self, input_size: int, query_size: int, hidden_size: int, param_attr: AttrLike = None
    ) -> None:
        super().__init__()
        attr = as_param_attr(param_attr)
        self.weight_keys = self.create_parameter([input_size, hidden_size], attr)
        self.weight_query = self.create_parameter([query_size, hidden_size], attr)
        self.weight_score = self.create_parameter([hidden_size, 1], attr)
        product = {"type": "fc", "size": hidden_size, "bias": False}
        layers: list[dict[str, Any]] = [
            product | {"name": "keys", "input": ["x"]},
            product | {"name": "asked", "input": ["query"]},
            {"name": "repeated", "type": "expand", "input": ["asked", "x"]},
            {"type": "addto", "input": ["repeated", "keys"], "active_type": "tanh"},
            product | {"name": "shares", "size": 1, "active_type": "sequence_softmax"},
            {"type": "scaling", "input": ["shares", "x"]},
            {"type": "average", "average_strategy": "sum"},
        ]
        self._operation = Operation(layers, [{"name": "x", "row_axes": 1}, {"name": "query"}])

    def forward(self, input: Any, query: Any, lengths: Lengths = None) -> Any:
        input = to_variable(input)
        weights = self.weight_keys, self.weight_query, self.weight_score
        return self._operation(Packing(input, lengths).pack(input), query, *weights)


class CRF(Layer):
    """A linear-chain CRF over each step's scores for the tags. Row 0 of `transition` scores the
    first tag, row 1 the last, and row 2 + i each step from tag i."""

    def __init__(self, num_tags: int, param_attr: AttrLike = None) -> None:
        super().__init__()
        self.transition: Parameter = self.create_parameter(
            [num_tags + 2, num_tags], as_param_attr(param_attr)
        )
        scores = {"name": "scores", "row_axes": 1}
        self._cost = Operation(
            [{"type": "crf", "size": num_tags, "input": ["scores", "tags"]}],
            [scores, {"name": "tags", "id_range": num_tags}],
        )
        self._decoding = Operation([{"type": "crf_decoding", "size": num_tags}], [scores])

    def forward(self, input: Any, label: Any, lengths: Lengths = None) -> Any:
        """Minus the log-likelihood of each sequence's tags: [batch, 1]."""
        input = to_variable(input)
        packing = Packing(input, lengths)
        scores, tags = packing.pack(input), packing.pack(to_variable(label))
        if not tags.lod():
            tags = tags.with_lengths(scores.recursive_sequence_lengths())
        return self._cost(scores, tags, self.transition)

    def decode(self, input: Any, lengths: Lengths = None) -> Tensor:
        """The tag of each step on the best paths."""
        input = to_variable(input)
        packing = Packing(input, lengths)
        scores = packing.pack(input)
        tags = self._decoding(scores, self.transition)
        return packing.unpack(tags.with_lengths(scores.recursive_sequence_lengths()))


_POOLS: dict[str, dict[str, Any]] = {
    "average": {"type": "average"},
    "sum": {"type": "average", "average_strategy": "sum"},
    "sqrt": {"type": "average", "average_strategy": "squarerootn"},
    "max": {"type": "max"},
    "last": {"type": "seqlastins"},
    "first": {"type": "seqlastins", "select_first": True},
}


@functools.cache
def _pool(pool_type: str, is_nested: bool) -> Operation:
    if pool_type not in _POOLS:
        raise ValueError(f"pool_type is {pool_type!r}; expected one of {list(_POOLS)}")
    layer = _POOLS[pool_type] | {"trans_type": "seq" if is_nested else None}
    return Operation([layer], [{"name": "x"}])


def sequence_pool(input: Any, pool_type: str, *, lengths: Lengths = None) -> Any:
    """One row for each innermost sequence; zeros for an empty one."""
    input = to_variable(input)
    sequences = Packing(input, lengths).pack(input)
    return _pool(pool_type.lower(), len(sequences.lod()) == 2)(sequences)


def sequence_first_step(input: Any, *, lengths: Lengths = None) -> Any:
    return sequence_pool(input, "first", lengths=lengths)


def sequence_last_step(input: Any, *, lengths: Lengths = None) -> Any:
    return sequence_pool(input, "last", lengths=lengths)
