"""What a first-generation provider imports. A new one should use PyDataProvider2."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from paddle.trainer._provider_setup import unpickle_args
from paddle.trainer.PyDataProvider2 import DataType, Process

__all__ = [
    "DenseSlot",
    "IndexSlot",
    "PoolSize",
    "SlotType",
    "SparseNonValueSlot",
    "SparseValueSlot",
    "StringSlot",
    "init_hook_wrapper",
    "provider",
]


@dataclasses.dataclass
class SlotType:
    """What each sample holds for one data layer. Rows are as in PyDataProvider2."""

    dim: int
    type: ClassVar[DataType | None] = None


class DenseSlot(SlotType):
    type = DataType.Dense


class SparseNonValueSlot(SlotType):
    type = DataType.SparseNonValue


class SparseValueSlot(SlotType):
    type = DataType.SparseValue


class IndexSlot(SlotType):
    type = DataType.Index


class StringSlot(SlotType):
    """Can be declared, but no layer takes text, so feeding one is an error."""


@dataclasses.dataclass
class PoolSize:
    """A `pool_size` that counts samples, not files."""

    pool_size: int


@dataclasses.dataclass(frozen=True)
class WrappedProvider:
    """What `@provider` makes of a function."""

    process: Process
    slots: Sequence[SlotType] | Callable[..., Sequence[SlotType]] | None
    use_seq: bool
    should_shuffle: bool
    pool_size: int | PoolSize
    can_over_batch_size: bool
    calc_batch_size: Callable[[list[Any]], int] | None
    init_hook: Callable[..., object] | None
    ignored_options: list[str]


def provider(
    slots: Sequence[SlotType] | Callable[..., Sequence[SlotType]] | None = None,
    use_seq: bool = False,
    should_shuffle: bool = True,
    pool_size: int | PoolSize = 1,
    can_over_batch_size: bool = True,
    calc_batch_size: Callable[[list[Any]], int] | None = None,
    debug: bool = False,
    init_hook: Callable[..., object] | None = None,
    profile_filename: str | None = None,
) -> Callable[[Process], WrappedProvider]:
    """Makes a data provider of `process(obj, file_name)`, which yields a file's samples.

    docs/data.md describes the options.
    """
    ignored = {"debug": debug, "profile_filename": profile_filename}
    return functools.partial(
        WrappedProvider,
        slots=slots,
        use_seq=use_seq,
        should_shuffle=should_shuffle,
        pool_size=pool_size,
        can_over_batch_size=can_over_batch_size,
        calc_batch_size=calc_batch_size,
        init_hook=init_hook,
        ignored_options=[name for name, value in ignored.items() if value],
    )


def init_hook_wrapper(func: Callable[..., object]) -> Callable[..., None]:
    """Has a hook called as `func(obj=, file_list=, **args)`, with `load_data_args` unpickled."""

    @functools.wraps(func)
    def hook(obj: object, *files: str, load_data_args: str = "") -> None:
        func(obj=obj, file_list=list(files), **unpickle_args(load_data_args))

    return hook
