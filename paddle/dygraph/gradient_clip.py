"""Limits on gradients, for an optimizer's `grad_clip`. They act before its regularization."""

import dataclasses
from collections.abc import Callable, Sequence

from paddle._core import Parameter, Tensor
from paddle.dygraph.tensor_functions import clip, maximum, sqrt, square

__all__ = ["GradientClipByGlobalNorm", "GradientClipByNorm", "GradientClipByValue"]

_Choice = Callable[[Parameter], bool] | None


class GradientClip:
    need_clip: _Choice

    def __call__(self, parameters: Sequence[Parameter]) -> None:
        chosen = [
            (parameter, Tensor(parameter.gradient()))
            for parameter in parameters
            if parameter.trainable and parameter.has_gradient
            if self.need_clip is None or self.need_clip(parameter)
        ]
        clipped = self._clipped([gradient for _, gradient in chosen]) if chosen else []
        for (parameter, gradient), new in zip(chosen, clipped, strict=True):
            if new is not gradient:  # left alone, a sparse table's gradient stays sparse
                parameter.set_gradient(new)

    def _clipped(self, gradients: list[Tensor]) -> list[Tensor]:
        raise NotImplementedError


@dataclasses.dataclass
class GradientClipByValue(GradientClip):
    """Each value, to between `min` (by default -`max`) and `max`."""

    max: float
    min: float | None = None
    need_clip: _Choice = None

    def __post_init__(self) -> None:
        self._low = -self.max if self.min is None else self.min
        if not self._low <= self.max:
            raise ValueError(f"min is {self._low}; expected at most max, {self.max}")

    def _clipped(self, gradients: list[Tensor]) -> list[Tensor]:
        return [clip(gradient, self._low, self.max) for gradient in gradients]


@dataclasses.dataclass
class GradientClipByGlobalNorm(GradientClip):
    """All gradients by one factor, so that together they are no longer than `clip_norm`."""

    clip_norm: float
    need_clip: _Choice = None

    def __post_init__(self) -> None:
        if not self.clip_norm > 0:
            raise ValueError(f"clip_norm is {self.clip_norm}; expected more than 0")

    def _clipped(self, gradients: list[Tensor]) -> list[Tensor]:
        first, *others = [square(gradient).sum() for gradient in gradients]
        factor = float(self.clip_norm / maximum(sqrt(sum(others, first)), self.clip_norm))
        return gradients if factor == 1 else [gradient * factor for gradient in gradients]


class GradientClipByNorm(GradientClipByGlobalNorm):
    """Each gradient by itself."""

    def _clipped(self, gradients: list[Tensor]) -> list[Tensor]:
        together = super()._clipped
        return [together([gradient])[0] for gradient in gradients]
