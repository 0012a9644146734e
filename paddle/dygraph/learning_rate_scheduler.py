"""Rates that change from step to step, for an optimizer's `learning_rate`."""

import bisect
import math
from collections.abc import Sequence

__all__ = [
    "CosineDecay", "ExponentialDecay", "InverseTimeDecay", "LearningRateDecay", "NaturalExpDecay",
    "NoamDecay", "PiecewiseDecay", "PolynomialDecay",
]  # fmt: skip


class LearningRateDecay:
    """A subclass's `step` gives the rate at `step_num`, which goes up by `step` at each update."""

    def __init__(self, begin: int = 0, step: int = 1) -> None:
        self.step_num = begin
        self.step_size = step

    def __call__(self) -> float:
        rate = float(self.step())
        self.step_num += self.step_size
        return rate

    def step(self) -> float:
        raise NotImplementedError(f"{type(self).__name__} does not define step")


class PiecewiseDecay(LearningRateDecay):
    """values[i] before boundaries[i], and the last value after them all."""

    def __init__(
        self, boundaries: Sequence[int], values: Sequence[float], begin: int, step: int = 1
    ) -> None:
        super().__init__(begin, step)
        if len(values) != len(boundaries) + 1 or list(boundaries) != sorted(boundaries):
            raise ValueError("expected rising boundaries, and one more value than boundaries")
        self.boundaries, self.values = boundaries, values

    def step(self) -> float:
        return self.values[bisect.bisect_right(self.boundaries, self.step_num)]


class _PeriodicDecay(LearningRateDecay):
    def __init__(
        self,
        learning_rate: float,
        decay_steps: int,
        decay_rate: float,
        staircase: bool = False,
        begin: int = 0,
        step: int = 1,
    ) -> None:
        super().__init__(begin, step)
        self.learning_rate, self.decay_rate = learning_rate, decay_rate
        self.decay_steps, self.staircase = decay_steps, staircase

    def _periods(self) -> float:
        periods = self.step_num / self.decay_steps
        return math.floor(periods) if self.staircase else periods


class ExponentialDecay(_PeriodicDecay):
    def step(self) -> float:
        return self.learning_rate * math.pow(self.decay_rate, self._periods())


class NaturalExpDecay(_PeriodicDecay):
    def step(self) -> float:
        return self.learning_rate * math.exp(-self.decay_rate * self._periods())


class InverseTimeDecay(_PeriodicDecay):
    def step(self) -> float:
        return self.learning_rate / (1 + self.decay_rate * self._periods())


class PolynomialDecay(LearningRateDecay):
    """Down to the end rate. With `cycle`, the end moves on by `decay_steps` once it is passed."""

    def __init__(
        self,
        learning_rate: float,
        decay_steps: int,
        end_learning_rate: float = 0.0001,
        power: float = 1.0,
        cycle: bool = False,
        begin: int = 0,
        step: int = 1,
    ) -> None:
        super().__init__(begin, step)
        self.learning_rate, self.end_learning_rate = learning_rate, end_learning_rate
        self.decay_steps, self.power, self.cycle = decay_steps, power, cycle

    def step(self) -> float:
        periods = self.step_num / self.decay_steps
        done = periods / max(1, math.ceil(periods)) if self.cycle else min(periods, 1)
        span = self.learning_rate - self.end_learning_rate
        return self.end_learning_rate + span * math.pow(1 - done, self.power)


class CosineDecay(LearningRateDecay):
    """Half a cosine over the epochs, constant within each."""

    def __init__(
        self, learning_rate: float, step_each_epoch: int, epochs: int, begin: int = 0, step: int = 1
    ) -> None:
        super().__init__(begin, step)
        self.learning_rate = learning_rate
        self.step_each_epoch, self.epochs = step_each_epoch, epochs

    def step(self) -> float:
        epoch = self.step_num // self.step_each_epoch
        return self.learning_rate * (1 + math.cos(math.pi * epoch / self.epochs)) / 2


class NoamDecay(LearningRateDecay):
    """Rises along a line for `warmup_steps`, and then falls as one over the step's root."""

    def __init__(
        self,
        d_model: int,
        warmup_steps: int,
        begin: int = 1,
        step: int = 1,
        *,
        learning_rate: float = 1.0,
    ) -> None:
        super().__init__(begin, step)
        self.d_model, self.warmup_steps, self.learning_rate = d_model, warmup_steps, learning_rate

    def step(self) -> float:
        later = max(self.step_num, self.warmup_steps)
        return self.learning_rate * self.step_num / math.sqrt(self.d_model * later**3)
