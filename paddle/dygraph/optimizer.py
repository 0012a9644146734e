"""Fluid's optimizers. Each is one of the engine's update rules, whose names begin with `fluid_`."""

from paddle import _core
from paddle._core import Parameter
from paddle.dygraph.gradient_clip import GradientClip
from paddle.dygraph.optimizer_base import Optimizer, Parameters, Rate
from paddle.dygraph.regularizer import Regularizer
from paddle.dygraph.tensor import full

__all__ = [
    "SGD", "Adadelta", "AdadeltaOptimizer", "Adagrad", "AdagradOptimizer", "Adam", "AdamOptimizer",
    "Adamax", "AdamaxOptimizer", "DecayedAdagrad", "DecayedAdagradOptimizer", "Momentum",
    "MomentumOptimizer", "Optimizer", "RMSProp", "RMSPropOptimizer", "SGDOptimizer",
]  # fmt: skip


class SGD(Optimizer):
    def __init__(
        self,
        learning_rate: Rate,
        parameter_list: Parameters = None,
        regularization: Regularizer | None = None,
        grad_clip: GradientClip | None = None,
    ) -> None:
        rule = {"learning_method": "fluid_sgd"}
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, **rule)


class Momentum(Optimizer):
    def __init__(
        self,
        learning_rate: Rate,
        momentum: float,
        parameter_list: Parameters = None,
        use_nesterov: bool = False,
        regularization: Regularizer | None = None,
        grad_clip: GradientClip | None = None,
    ) -> None:
        method = "fluid_nesterov" if use_nesterov else "fluid_momentum"
        rule = {"learning_method": method, "adam_beta1": _momentum(momentum)}
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, **rule)


class Adagrad(Optimizer):
    def __init__(
        self,
        learning_rate: Rate,
        epsilon: float = 1e-6,
        parameter_list: Parameters = None,
        regularization: Regularizer | None = None,
        grad_clip: GradientClip | None = None,
        *,
        initial_accumulator_value: float = 0.0,
    ) -> None:
        if not initial_accumulator_value >= 0:
            raise ValueError(f"initial_accumulator_value is {initial_accumulator_value}; below 0")
        self._first_sum = initial_accumulator_value
        rule = {"learning_method": "fluid_adagrad", "ada_epsilon": epsilon}
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, **rule)

    def _new_group(self, parameters: list[Parameter]) -> _core.Optimizer:
        group = super()._new_group(parameters)
        if self._first_sum > 0:
            states = group.state()
            for state in states:
                state["sum_of_squares"] = full(state["sum_of_squares"].shape, self._first_sum)
            group.set_state(states)
        return group


class DecayedAdagrad(Optimizer):
    def __init__(
        self,
        learning_rate: Rate,
        decay: float = 0.95,
        epsilon: float = 1e-6,
        parameter_list: Parameters = None,
        regularization: Regularizer | None = None,
        grad_clip: GradientClip | None = None,
    ) -> None:
        rule = dict(learning_method="fluid_decayed_adagrad", ada_rou=decay, ada_epsilon=epsilon)
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, **rule)


class RMSProp(Optimizer):
    def __init__(
        self,
        learning_rate: Rate,
        rho: float = 0.95,
        epsilon: float = 1e-6,
        momentum: float = 0.0,
        centered: bool = False,
        parameter_list: Parameters = None,
        regularization: Regularizer | None = None,
        grad_clip: GradientClip | None = None,
    ) -> None:
        rule = {
            "learning_method": "fluid_centered_rmsprop" if centered else "fluid_rmsprop",
            "ada_rou": rho,
            "ada_epsilon": epsilon,
            "adam_beta1": _momentum(momentum),
        }
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, **rule)


class Adadelta(Optimizer):
    """The rate multiplies the step. Fluid left it out, so 1 gives Fluid's numbers."""

    def __init__(
        self,
        learning_rate: Rate,
        epsilon: float = 1e-6,
        rho: float = 0.95,
        parameter_list: Parameters = None,
        regularization: Regularizer | None = None,
        grad_clip: GradientClip | None = None,
    ) -> None:
        rule = {"learning_method": "fluid_adadelta", "ada_rou": rho, "ada_epsilon": epsilon}
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, **rule)


class Adamax(Optimizer):
    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameter_list: Parameters = None,
        regularization: Regularizer | None = None,
        grad_clip: GradientClip | None = None,
    ) -> None:
        rule = _adam_rule("fluid_adamax", beta1, beta2, epsilon)
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, **rule)


class Adam(Optimizer):
    """A sparse table is always updated lazily: only in the rows that were read."""

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameter_list: Parameters = None,
        regularization: Regularizer | None = None,
        grad_clip: GradientClip | None = None,
        *,
        lazy_mode: bool | None = None,
    ) -> None:
        self._lazy_mode = lazy_mode
        rule = _adam_rule("fluid_adam", beta1, beta2, epsilon)
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, **rule)

    def _new_group(self, parameters: list[Parameter]) -> _core.Optimizer:
        for parameter in parameters if self._lazy_mode is False else ():
            if parameter.attributes.sparse_update:
                raise ValueError(f"lazy_mode is False, but '{parameter.name}' has is_sparse")
        return super()._new_group(parameters)


def _momentum(momentum: float) -> float:
    if not 0 <= momentum < 1:
        raise ValueError(f"momentum is {momentum}; expected 0 or more, and less than 1")
    return momentum


def _adam_rule(method: str, beta1: float, beta2: float, epsilon: float) -> dict[str, object]:
    return dict(learning_method=method, adam_beta1=beta1, adam_beta2=beta2, adam_epsilon=epsilon)


AdadeltaOptimizer = Adadelta
AdagradOptimizer = Adagrad
AdamOptimizer = Adam
AdamaxOptimizer = Adamax
DecayedAdagradOptimizer = DecayedAdagrad
MomentumOptimizer = Momentum
RMSPropOptimizer = RMSProp
SGDOptimizer = SGD
