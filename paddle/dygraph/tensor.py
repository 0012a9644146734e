"""Making tensors, and choosing whether the tape records what is done with them."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from paddle._core import Parameter, Tensor, next_seed, seed, set_grad_enabled
from paddle.dygraph import unique_name

__all__ = [
    "Parameter",
    "Tensor",
    "enabled",
    "from_dlpack",
    "full",
    "guard",
    "no_grad",
    "ones",
    "ragged",
    "rand",
    "randn",
    "seed",
    "to_variable",
    "zeros",
]


@contextlib.contextmanager
def guard(place: object = None) -> Iterator[None]:
    """Eager mode is always on, so this block only makes the names of layers count from 0 again."""
    if place is not None and "cpu" not in f"{type(place).__name__} {place}".lower():
        raise ValueError(f"the place is {place!r}; eager mode runs on the CPU only")
    with unique_name.guard():
        yield


def enabled() -> bool:
    return True


class _NoGrad:
    def __init__(self) -> None:
        self._before: list[bool] = []

    def __enter__(self) -> None:
        self._before.append(set_grad_enabled(False))

    def __exit__(self, *exception: object) -> None:
        set_grad_enabled(self._before.pop())

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if inspect.isgeneratorfunction(function):
            raise TypeError("no_grad cannot decorate a generator; use `with no_grad():` inside it")

        @functools.wraps(function)
        def untaped(*args: Any, **kwargs: Any) -> Any:
            with _NoGrad():
                return function(*args, **kwargs)

        return untaped


def no_grad(func: Callable[..., Any] | None = None) -> Any:
    """Keeps this thread's operations off the tape: in a `with` block, or as a decorator."""
    return _NoGrad() if func is None else _NoGrad()(func)


def to_variable(
    value: Any, name: str | None = None, zero_copy: bool | None = None, dtype: Any = None
) -> Tensor:
    """A tensor of an array, a list or a number. It shares the memory of a writable, contiguous
    array of float32, int64 or bool, unless `zero_copy` is False."""
    wants_ids = dtype is not None and np.issubdtype(dtype, np.integer)
    if wants_ids and isinstance(value, np.ndarray | list | tuple | float):
        value = np.asarray(value, np.int64)  # float32 would round ids above 2^24
    tensor = value if isinstance(value, Tensor) else Tensor(value, copy=zero_copy is False)
    if dtype is not None:
        tensor = tensor.astype(dtype)
    if name is not None:
        tensor.name = name
    return tensor


def from_dlpack(producer: Any) -> Tensor:
    """A tensor of the memory of a DLPack capsule, or of anything that has `__dlpack__`."""
    return Tensor(producer)


def ragged(sequences: Sequence[Any], levels: int = 1) -> Tensor:
    """A batch of sequences, each a list or array of rows. With 2 levels, each is a list of such."""
    if levels not in (1, 2):
        raise ValueError(f"levels is {levels!r}; expected 1 or 2")
    lengths = [[len(sequence) for sequence in sequences]]
    if levels == 2:
        sequences = [inner for outer in sequences for inner in outer]
        lengths.append([len(sequence) for sequence in sequences])
    # An empty list says nothing of the rows' width or type.
    parts = [sequence for sequence in sequences if len(sequence) > 0] or list(sequences) or [[]]
    return Tensor(np.concatenate(parts)).with_lengths(lengths)


def full(shape: Sequence[int], fill_value: float, dtype: Any = "float32") -> Tensor:
    return Tensor(np.full(shape, fill_value, dtype))


def zeros(shape: Sequence[int], dtype: Any = "float32") -> Tensor:
    return full(shape, 0, dtype)


def ones(shape: Sequence[int], dtype: Any = "float32") -> Tensor:
    return full(shape, 1, dtype)


def rand(shape: Sequence[int]) -> Tensor:
    """Uniform from 0 up to 1, from the stream that `seed` restarts."""
    return Tensor(np.random.default_rng(next_seed()).random(tuple(shape), np.float32))


def randn(shape: Sequence[int]) -> Tensor:
    """Standard normal, from the stream that `seed` restarts."""
    return Tensor(np.random.default_rng(next_seed()).standard_normal(tuple(shape), np.float32))
