"""Sets up a first-generation provider."""

import functools
import itertools
import numbers
import reprlib
from collections.abc import Callable, Iterator
from typing import Any

from paddle.trainer._provider_setup import Settings, Setup, SetupError, find_provider, samples_of
from paddle.trainer.PyDataProvider2 import DataType, InputType, SequenceType
from paddle.trainer.PyDataProviderWrapper import PoolSize, SlotType, StringSlot, WrappedProvider

_LARGEST_POOL = 2**62
_ROW_DEPTHS = {
    DataType.Index: 0,
    DataType.Dense: 1,
    DataType.SparseNonValue: 1,
    DataType.SparseValue: 2,
}
_DEEPEST_VALUE = max(_ROW_DEPTHS.values()) + SequenceType.SUB_SEQUENCE


def set_up(
    module: str, function: str, raw_args: bytes, files: list[str], inputs: list[str], is_train: bool
) -> Setup:
    provider = find_provider(module, function, WrappedProvider)
    obj = Settings(file_list=list(files), slots=None)
    warnings = [f"option `{name}` has no effect" for name in provider.ignored_options]
    args = {"load_data_args": raw_args.decode(errors="surrogateescape")} if raw_args else {}
    if provider.init_hook is not None:
        provider.init_hook(obj, *files, **args)
    elif args and not callable(provider.slots):
        warnings.append("load_data_args has no effect without an init_hook")
    if callable(provider.slots):
        vars(obj)["slots"] = provider.slots(obj, *files, **args)
    elif provider.slots is not None:
        vars(obj)["slots"] = provider.slots

    types = _row_types(vars(obj)["slots"], inputs)
    reader = _Reader(functools.partial(samples_of, provider.process, obj))
    if provider.use_seq:
        _make_sequences(types, reader.first_sample(files))
    counts_samples = isinstance(provider.pool_size, PoolSize)
    pool = _pool_count(provider.pool_size)
    return Setup(
        open=reader.open,
        types=types,
        warnings=warnings,
        should_shuffle=bool(provider.should_shuffle),
        can_over_batch_size=bool(provider.can_over_batch_size),
        calc_batch_size=provider.calc_batch_size,
        pool_size=pool if counts_samples else None,
        pool_files=0 if counts_samples else pool,
    )


class _Reader:
    """Opens files, and can show the first sample without `process` being called once more."""

    def __init__(self, start: Callable[[str], Iterator[Any]]) -> None:
        self._start = start
        self._started: dict[str, Iterator[Any]] = {}

    def open(self, file: str) -> Iterator[Any]:
        return self._started.pop(file) if file in self._started else self._start(file)

    def first_sample(self, files: list[str]) -> Any:
        for file in dict.fromkeys(files):
            rest = self._start(file)
            head = [_listed(sample, 1 + _DEEPEST_VALUE) for sample in itertools.islice(rest, 1)]
            self._started[file] = itertools.chain(head, rest)
            if head:
                return head[0]
        return None


def _listed(value: Any, depth: int) -> Any:
    """With lists in place of iterators, which could be read only once."""
    if depth == 0 or not isinstance(value, list | tuple | Iterator):
        return value
    return [_listed(item, depth - 1) for item in value]


def _depth_of(value: Any, most: int = _DEEPEST_VALUE) -> int:
    if most > 0 and isinstance(value, list):
        return 1 + max((_depth_of(item, most - 1) for item in value), default=0)
    return getattr(value, "ndim", int(isinstance(value, range | set)))


def _make_sequences(types: list[InputType], sample: Any) -> None:
    """A sample of the wrong form is reported later, when it is fed."""
    values = sample if isinstance(sample, list) else []
    for index, slot in enumerate(types):
        depth = _depth_of(values[index]) if index < len(values) else 0
        is_nested = depth > _ROW_DEPTHS[DataType(slot.type)] + 1
        slot.seq_type = SequenceType.SUB_SEQUENCE if is_nested else SequenceType.SEQUENCE


def _row_types(slots: object, inputs: list[str]) -> list[InputType]:
    if not isinstance(slots, list | tuple) or len(slots) != len(inputs):
        raise SetupError(
            f"slots is {reprlib.repr(slots)}; expected a list of one each for {inputs}"
        )
    types = []
    for name, slot in zip(inputs, slots, strict=True):
        if isinstance(slot, StringSlot):
            raise SetupError(f"slot '{name}' is a StringSlot, but no layer takes text; feed ids")
        if not isinstance(slot, SlotType) or slot.type is None:
            raise SetupError(
                f"slot '{name}' is {reprlib.repr(slot)}; expected one like DenseSlot(10)"
            )
        types.append(InputType(slot.dim, SequenceType.NO_SEQUENCE, slot.type))
    return types


def _pool_count(size: object) -> int:
    count = size.pool_size if isinstance(size, PoolSize) else size
    if not isinstance(count, numbers.Real) or not float(count) >= 1:
        raise SetupError(f"pool_size is {size!r}; expected at least 1 file, or PoolSize(samples)")
    return int(min(float(count), _LARGEST_POOL))
