"""What every optimizer does around the engine's update rule."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from paddle import _core
from paddle._core import Parameter, Tensor
from paddle.dygraph.gradient_clip import GradientClip
from paddle.dygraph.learning_rate_scheduler import LearningRateDecay
from paddle.dygraph.regularizer import Regularizer, attributes_for

__all__ = ["Optimizer"]

Rate = float | LearningRateDecay
Parameters = Iterable[Parameter] | None

# Every optimizer's state has this entry, and no layer's has.
SCHEDULE_STEP = "@schedule_step"


class Optimizer:
    """`settings` are those of a config's `opt_config`, such as its `learning_method`."""

    def __init__(
        self,
        learning_rate: Rate,
        parameter_list: Parameters = None,
        regularization: Regularizer | None = None,
        grad_clip: GradientClip | None = None,
        **settings: Any,
    ) -> None:
        if grad_clip is not None and not isinstance(grad_clip, GradientClip):
            raise TypeError(f"grad_clip is {grad_clip!r}; expected one of fluid.clip's classes")
        self._schedule: LearningRateDecay | None = None
        if isinstance(learning_rate, LearningRateDecay):
            self._schedule, learning_rate = learning_rate, learning_rate.step()
        self._rate = float(learning_rate)
        self._settings = settings
        self._defaults = attributes_for(regularization)
        self._clip = grad_clip
        self._parameter_list: list[Parameter] = []
        # One for those that it is made with, and one for any that a `minimize` brings.
        self._groups: list[_core.Optimizer] = []
        self._has_stepped = False
        if parameter_list is not None:
            self._adopt(parameter_list)

    def _adopt(self, parameters: Iterable[Parameter]) -> None:
        known = {id(parameter) for parameter in self._parameter_list}
        new = list({id(each): each for each in parameters if id(each) not in known}.values())
        for each in new:
            if not isinstance(each, Parameter):
                raise TypeError(f"parameter_list has a {type(each).__name__}; expected Parameters")
        if new:
            self._groups.append(self._new_group(new))
            self._parameter_list += new

    def _new_group(self, parameters: list[Parameter]) -> _core.Optimizer:
        rate = 1 if self._schedule else self._rate  # a schedule may start at 0
        return _core.Optimizer(self._settings | {"learning_rate": rate}, parameters, self._defaults)

    def minimize(
        self,
        loss: Tensor,
        startup_program: None = None,
        parameter_list: Parameters = None,
        no_grad_set: Iterable[Parameter | str] | None = None,
    ) -> None:
        """After `loss.backward()`, a `step`: of those parameters, and not of those in the set."""
        if startup_program is not None:
            raise ValueError("startup_program is given; eager mode has no programs")
        if parameter_list is None and no_grad_set is None:
            return self.step()
        chosen = self._parameter_list if parameter_list is None else list(parameter_list)
        self._adopt(chosen)
        barred = {each if isinstance(each, str) else id(each) for each in no_grad_set or ()}
        moving = {id(each) for each in chosen if each.name not in barred} - barred
        resting = [p for p in self._parameter_list if p.trainable and id(p) not in moving]
        try:
            for parameter in resting:
                parameter.trainable = False
            self.step()
        finally:
            for parameter in resting:
                parameter.trainable = True

    def step(self) -> None:
        """Updates each trainable parameter that has a gradient. The gradients stay."""
        if not self._has_stepped:
            self._check_first_step()
        if self._clip is not None:
            self._clip(self._parameter_list)
        if self._schedule is not None:
            self._rate = self._schedule()
        for group in self._groups:
            group.learning_rate = self._rate
            group.step()

    def _check_first_step(self) -> None:
        if not self._parameter_list:
            raise ValueError("the optimizer has no parameters; give it a parameter_list")
        if all(parameter.gradient() is None for parameter in self._parameter_list):
            warnings.warn("no parameter has a gradient; call loss.backward() first", stacklevel=4)
        self._has_stepped = True

    def clear_gradients(self) -> None:
        for group in self._groups:
            group.clear_gradients()

    def current_step_lr(self) -> float:
        """The rate of the latest step or, before any, of the first."""
        return self._rate

    def set_lr(self, value: float) -> None:
        if self._schedule is not None:
            raise RuntimeError("the optimizer's rate comes from a schedule")
        for group in self._groups:
            group.learning_rate = value
        self._rate = float(value)

    def state_dict(self) -> dict[str, Tensor]:
        """Copies, such as "0.velocity", by the parameters' positions; and the schedule's step."""
        states = [state for group in self._groups for state in group.state()]
        named = {f"{i}.{key}": value for i, own in enumerate(states) for key, value in own.items()}
        return named | {SCHEDULE_STEP: Tensor([self._schedule.step_num if self._schedule else 0])}

    def set_dict(self, state: Mapping[str, Any]) -> None:
        """Takes all of another's `state_dict` or, on an error, none of it."""
        own = self.state_dict()
        if odd := sorted(own.keys() ^ state.keys()):
            raise RuntimeError(
                f"the state {'lacks' if odd[0] in own else 'has an unknown'} '{odd[0]}'; "
                "expected that of an optimizer of this kind, with as many parameters"
            )
        values = {key: np.asarray(state[key], tensor.dtype) for key, tensor in own.items()}
        for key, value in values.items():
            if list(value.shape) != own[key].shape:
                raise ValueError(
                    f"the state's '{key}' has the shape {list(value.shape)}; "
                    f"expected {own[key].shape}"
                )
        numbers = iter(range(len(self._parameter_list)))
        for group in self._groups:
            parts = zip(group.state(), numbers, strict=False)
            group.set_state([{key: values[f"{i}.{key}"] for key in keys} for keys, i in parts])
        if self._schedule is not None:
            self._schedule.step_num = int(values[SCHEDULE_STEP][0])
