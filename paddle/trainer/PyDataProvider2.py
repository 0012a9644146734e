"""What a data provider imports: the `@provider` decorator and the input types."""

import collections
import dataclasses
import enum
import functools
import itertools
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

# Old providers use the first four without importing them.
__all__ = [
    "collections",
    "functools",
    "itertools",
    "logging",
    "CacheType",
    "DataType",
    "InputType",
    "SequenceType",
    "dense_array",
    "dense_slot",
    "dense_vector",
    "dense_vector_sequence",
    "dense_vector_sub_sequence",
    "index_slot",
    "integer_key",
    "integer_key_sequence",
    "integer_key_sub_sequence",
    "integer_sequence",
    "integer_value",
    "integer_value_sequence",
    "integer_value_sub_sequence",
    "provider",
    "sparse_binary_vector",
    "sparse_binary_vector_sequence",
    "sparse_binary_vector_sub_sequence",
    "sparse_float_vector",
    "sparse_float_vector_sequence",
    "sparse_float_vector_sub_sequence",
    "sparse_non_value_slot",
    "sparse_value_slot",
    "string_key",
    "string_key_sequence",
    "string_key_sub_sequence",
]

_LARGEST_DIM = 2**53  # ids are checked as doubles


class SequenceType(enum.IntEnum):
    NO_SEQUENCE = 0
    SEQUENCE = 1
    SUB_SEQUENCE = 2


class DataType(enum.IntEnum):
    Dense = 0
    SparseNonValue = 1
    SparseValue = 2
    Index = 3
    IntegerKey = 4
    StringKey = 5


class CacheType(enum.IntEnum):
    NO_CACHE = 0
    CACHE_PASS_IN_MEM = 1


@dataclasses.dataclass
class InputType:
    """What each sample holds for one data layer."""

    dim: int
    seq_type: int
    type: int

    def __post_init__(self) -> None:
        # Under Python 2, `size / 4` was an int.
        if not (1 <= self.dim <= _LARGEST_DIM and self.dim == int(self.dim)):
            raise ValueError(f"dim is {self.dim!r}; expected a whole number from 1 to 2**53")
        self.dim = int(self.dim)
        self.seq_type = SequenceType(self.seq_type)
        self.type = DataType(self.type)


def dense_vector(dim: int, seq_type: int = SequenceType.NO_SEQUENCE) -> InputType:
    """A row is `dim` numbers: a list, or an array of any shape."""
    return InputType(dim, seq_type, DataType.Dense)


def integer_value(
    dim: int = 0, seq_type: int = SequenceType.NO_SEQUENCE, *, value_range: int | None = None
) -> InputType:
    """A row is one id, from 0 to `dim` - 1. `value_range` is another name for `dim`."""
    return InputType(dim if value_range is None else value_range, seq_type, DataType.Index)


def sparse_binary_vector(dim: int, seq_type: int = SequenceType.NO_SEQUENCE) -> InputType:
    """A row lists the columns that hold 1."""
    return InputType(dim, seq_type, DataType.SparseNonValue)


def sparse_float_vector(dim: int, seq_type: int = SequenceType.NO_SEQUENCE) -> InputType:
    """A row lists (column, value) pairs."""
    return InputType(dim, seq_type, DataType.SparseValue)


def integer_key(seq_type: int = SequenceType.NO_SEQUENCE) -> InputType:
    """A row is one key for a `key_layer`: any int of 64 bits, signed or not."""
    return InputType(1, seq_type, DataType.IntegerKey)


def string_key(seq_type: int = SequenceType.NO_SEQUENCE) -> InputType:
    """A row is one key for a `key_layer`: bytes, or a str that stands for its UTF-8."""
    return InputType(1, seq_type, DataType.StringKey)


def _sequence_of(row: Callable[..., InputType]) -> Callable[..., InputType]:
    return functools.partial(row, seq_type=SequenceType.SEQUENCE)


def _sub_sequence_of(row: Callable[..., InputType]) -> Callable[..., InputType]:
    return functools.partial(row, seq_type=SequenceType.SUB_SEQUENCE)


dense_vector_sequence = _sequence_of(dense_vector)
dense_vector_sub_sequence = _sub_sequence_of(dense_vector)
integer_value_sequence = _sequence_of(integer_value)
integer_value_sub_sequence = _sub_sequence_of(integer_value)
sparse_binary_vector_sequence = _sequence_of(sparse_binary_vector)
sparse_binary_vector_sub_sequence = _sub_sequence_of(sparse_binary_vector)
sparse_float_vector_sequence = _sequence_of(sparse_float_vector)
sparse_float_vector_sub_sequence = _sub_sequence_of(sparse_float_vector)
integer_key_sequence = _sequence_of(integer_key)
integer_key_sub_sequence = _sub_sequence_of(integer_key)
string_key_sequence = _sequence_of(string_key)
string_key_sub_sequence = _sub_sequence_of(string_key)

dense_array = dense_slot = dense_vector
index_slot = integer_value
integer_sequence = integer_value_sequence
sparse_non_value_slot = sparse_binary_vector
sparse_value_slot = sparse_float_vector

Process = Callable[[Any, str], Iterable[Any]]


@dataclasses.dataclass(frozen=True)
class Provider:
    """What `@provider` makes of a function."""

    process: Process
    init_hook: Callable[..., object] | None
    options: dict[str, Any]
    unknown_options: list[str]


def provider(
    input_types: Sequence[InputType] | Mapping[str, InputType] | None = None,
    should_shuffle: bool | str | None = None,
    pool_size: int = -1,
    min_pool_size: int = -1,
    can_over_batch_size: bool = True,
    calc_batch_size: Callable[[list[Any]], int] | None = None,
    cache: int = CacheType.NO_CACHE,
    check: bool = False,
    check_fail_continue: bool = False,
    init_hook: Callable[..., object] | None = None,
    **others: Any,
) -> Callable[[Process], Provider]:
    """Makes a data provider of `process(settings, file_name)`, which yields a file's samples.

    `init_hook(settings, file_list=, is_train=, input_order=, **args)` runs first, and may change
    the other options, which are attributes of `settings`. docs/data.md describes them.
    """
    if callable(input_types):
        raise TypeError("@provider needs its parentheses, as in @provider(input_types=...)")
    slots = others.pop("slots", None)
    options = {
        "input_types": slots if input_types is None else input_types,
        "should_shuffle": should_shuffle,
        "pool_size": pool_size,
        "min_pool_size": min_pool_size,
        "can_over_batch_size": can_over_batch_size,
        "calc_batch_size": calc_batch_size,
        "cache": cache,
        "check": check,
        "check_fail_continue": check_fail_continue,
    }
    return lambda process: Provider(process, init_hook, options, list(others))
