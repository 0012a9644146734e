"""Where a parameter's values start. Draws come from the stream that `dygraph.seed` restarts."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from paddle._core import next_seed

__all__ = [
    "MSRA", "Constant", "ConstantInitializer", "Initializer", "MSRAInitializer", "Normal",
    "NormalInitializer", "NumpyArrayInitializer", "TruncatedNormal", "TruncatedNormalInitializer",
    "Uniform", "UniformInitializer", "Xavier", "XavierInitializer",
]  # fmt: skip


class Initializer:
    def values(self, shape: Sequence[int]) -> Any:
        """An array of floats of this shape."""
        raise NotImplementedError(f"{type(self).__name__} does not define values(shape)")


def _generator(seed: int) -> np.random.Generator:
    """A seed other than 0 gives the same values each time."""
    return np.random.default_rng(seed or next_seed())


def _fans(shape: Sequence[int]) -> tuple[int, int]:
    """Of a matrix [in, out], or of filters [out, in, ...]."""
    if len(shape) <= 2:
        return (shape[0], shape[-1]) if shape else (1, 1)
    window = math.prod(shape[2:])
    return shape[1] * window, shape[0] * window


def _with_variance(variance: float, uniform: bool, seed: int) -> Initializer:
    bound = math.sqrt(3 * variance)
    return Uniform(-bound, bound, seed) if uniform else Normal(0, math.sqrt(variance), seed)


@dataclasses.dataclass
class Constant(Initializer):
    value: float = 0.0

    def values(self, shape: Sequence[int]) -> Any:
        return np.full(shape, self.value, np.float32)


@dataclasses.dataclass
class Uniform(Initializer):
    low: float = -1.0
    high: float = 1.0
    seed: int = 0

    def values(self, shape: Sequence[int]) -> Any:
        return _generator(self.seed).uniform(self.low, self.high, tuple(shape))


@dataclasses.dataclass
class Normal(Initializer):
    loc: float = 0.0
    scale: float = 1.0
    seed: int = 0

    def values(self, shape: Sequence[int]) -> Any:
        return _generator(self.seed).normal(self.loc, self.scale, tuple(shape))


class TruncatedNormal(Normal):
    """Values more than two deviations from the mean are drawn again."""

    def values(self, shape: Sequence[int]) -> Any:
        generator = _generator(self.seed)
        draws = generator.standard_normal(tuple(shape))
        while (far := np.abs(draws) > 2).any():
            draws[far] = generator.standard_normal(int(far.sum()))
        return self.loc + self.scale * draws


@dataclasses.dataclass
class Xavier(Initializer):
    """Of variance 2 / (fan_in + fan_out)."""

    uniform: bool = True
    fan_in: int | None = None
    fan_out: int | None = None
    seed: int = 0

    def values(self, shape: Sequence[int]) -> Any:
        fan_in, fan_out = _fans(shape)
        variance = 2 / ((self.fan_in or fan_in) + (self.fan_out or fan_out))
        return _with_variance(variance, self.uniform, self.seed).values(shape)


@dataclasses.dataclass
class MSRA(Initializer):
    """Of variance 2 / fan_in."""

    uniform: bool = True
    fan_in: int | None = None
    seed: int = 0

    def values(self, shape: Sequence[int]) -> Any:
        variance = 2 / (self.fan_in or _fans(shape)[0])
        return _with_variance(variance, self.uniform, self.seed).values(shape)


class NumpyArrayInitializer(Initializer):
    """These values, in the parameter's shape or flat."""

    def __init__(self, value: Any) -> None:
        self._value = np.array(value, np.float32)

    def values(self, shape: Sequence[int]) -> Any:
        given = list(self._value.shape)
        # Two matrices of one size differ by a transposition, which a reshape would hide.
        if self._value.size != math.prod(shape) or (len(given) == len(shape) and given != [*shape]):
            raise ValueError(f"the initial values have the shape {given}; expected {list(shape)}")
        return self._value.reshape(shape)


ConstantInitializer = Constant
MSRAInitializer = MSRA
NormalInitializer = Normal
TruncatedNormalInitializer = TruncatedNormal
UniformInitializer = Uniform
XavierInitializer = Xavier
