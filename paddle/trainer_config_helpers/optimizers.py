"""How to train: `settings()` and what it takes."""

from collections.abc import Sequence
from typing import Any

from paddle.trainer.config_parser.diagnostics import expect, warn
from paddle.trainer.config_parser.options import Settings, require_settings
from paddle.trainer.config_parser.parameters import (
    default_decay_rate,
    default_gradient_clipping_threshold,
    default_momentum,
)
from paddle.trainer.config_parser.state import Fields, as_list, current

__all__ = [
    "AdaDeltaOptimizer",
    "AdaGradOptimizer",
    "AdamOptimizer",
    "AdamaxOptimizer",
    "BaseRegularization",
    "BaseSGDOptimizer",
    "DecayedAdaGradOptimizer",
    "FtrlOptimizer",
    "L2Regularization",
    "ModelAverage",
    "MomentumOptimizer",
    "Optimizer",
    "RMSPropOptimizer",
    "RowWiseAdaGradOptimizer",
    "settings",
]


class Optimizer:
    """A group of low-level settings."""

    def __init__(self, **fields: Any) -> None:
        self.fields = fields

    def apply(self) -> None:
        Settings(**self.fields)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(...)"


class BaseSGDOptimizer(Optimizer):
    """An update rule, for `learning_method`."""

    def for_one_parameter(self) -> Fields:
        """The parameter's fields. The rule's other settings are those of the whole run."""
        shared = dict(self.fields)
        own = {"learning_method": shared.pop("learning_method")}
        require_settings(shared)
        return own


class MomentumOptimizer(BaseSGDOptimizer):
    """Gradient descent, with `momentum` for the parameters made after `settings()`."""

    def __init__(self, momentum: float | None = None, sparse: bool = False) -> None:
        super().__init__(learning_method="sparse_momentum" if sparse else "momentum")
        self.momentum = momentum

    def apply(self) -> None:
        super().apply()
        default_momentum(self.momentum)

    def for_one_parameter(self) -> Fields:
        return super().for_one_parameter() | {"momentum": self.momentum or 0}


class AdaGradOptimizer(BaseSGDOptimizer):
    def __init__(self) -> None:
        super().__init__(learning_method="adagrad")


class RowWiseAdaGradOptimizer(BaseSGDOptimizer):
    """AdaGrad with one sum of squares for each row, which nearly halves a table's memory."""

    def __init__(self, epsilon: float = 1e-6) -> None:
        super().__init__(learning_method="rowwise_adagrad", ada_epsilon=epsilon)


class FtrlOptimizer(BaseSGDOptimizer):
    """FTRL-Proximal. Its alpha is the learning rate; L1 and L2 are those of each parameter."""

    def __init__(self, beta: float = 1.0) -> None:
        super().__init__(learning_method="ftrl", ftrl_beta=beta)


class DecayedAdaGradOptimizer(BaseSGDOptimizer):
    def __init__(self, rho: float = 0.95, epsilon: float = 1e-6) -> None:
        super().__init__(learning_method="decayed_adagrad", ada_rou=rho, ada_epsilon=epsilon)


class RMSPropOptimizer(BaseSGDOptimizer):
    def __init__(self, rho: float = 0.95, epsilon: float = 1e-6) -> None:
        super().__init__(learning_method="rmsprop", ada_rou=rho, ada_epsilon=epsilon)


class AdaDeltaOptimizer(BaseSGDOptimizer):
    def __init__(self, rho: float = 0.95, epsilon: float = 1e-6) -> None:
        super().__init__(learning_method="adadelta", ada_rou=rho, ada_epsilon=epsilon)


class AdamOptimizer(BaseSGDOptimizer):
    def __init__(self, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8) -> None:
        super().__init__(
            learning_method="adam", adam_beta1=beta1, adam_beta2=beta2, adam_epsilon=epsilon
        )


class AdamaxOptimizer(BaseSGDOptimizer):
    def __init__(self, beta1: float, beta2: float) -> None:
        super().__init__(learning_method="adamax", adam_beta1=beta1, adam_beta2=beta2)


class BaseRegularization(Optimizer):
    """A penalty, for `regularization`."""


class L2Regularization(BaseRegularization):
    """An L2 penalty on the parameters made after `settings()`."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def apply(self) -> None:
        default_decay_rate(self.rate)


class ModelAverage(Optimizer):
    """Tests and saves use each parameter's mean over the last `average_window` of the run."""

    def __init__(
        self,
        average_window: float,
        max_average_window: int | None = None,
        do_average_in_cpu: bool = False,
    ) -> None:
        super().__init__(
            average_window=average_window,
            max_average_window=max_average_window,
            do_average_in_cpu=do_average_in_cpu,
        )


def settings(
    batch_size: int,
    learning_rate: float = 1e-3,
    learning_rate_decay_a: float = 0.0,
    learning_rate_decay_b: float = 0.0,
    learning_rate_schedule: str = "poly",
    learning_rate_args: str = "",
    learning_method: BaseSGDOptimizer | None = None,
    regularization: BaseRegularization | Sequence[BaseRegularization] | None = None,
    is_async: bool = False,
    model_average: ModelAverage | None = None,
    gradient_clipping_threshold: float | None = None,
    *,
    weight_decay: float | None = None,
    warmup_samples: int | None = None,
    num_passes: int | None = None,
    keep_checkpoints: int | None = None,
    save_best: bool | None = None,
) -> None:
    """Says how to train. Call it before the layers: momentum and L2 reach only later parameters."""
    Settings(
        algorithm="async_sgd" if is_async else "sgd",
        batch_size=batch_size,
        learning_rate=learning_rate,
        learning_rate_decay_a=learning_rate_decay_a,
        learning_rate_decay_b=learning_rate_decay_b,
        learning_rate_schedule=learning_rate_schedule,
        learning_rate_args=learning_rate_args,
        gradient_clipping_threshold=gradient_clipping_threshold,
        weight_decay=weight_decay,
        warmup_samples=warmup_samples,
        num_passes=num_passes,
        keep_checkpoints=keep_checkpoints,
        save_best=save_best,
    )
    method = learning_method or MomentumOptimizer()
    if current().has_weighted_layers and (regularization or getattr(method, "momentum", None)):
        warn("momentum and regularization have no effect on the layers before settings()")
    expect(method, BaseSGDOptimizer, "learning_method", "one such as AdamOptimizer()").apply()
    for penalty in as_list(regularization or []):
        expect(penalty, BaseRegularization, "regularization", "L2Regularization(rate)").apply()
    if model_average is not None:
        expect(model_average, ModelAverage, "model_average", "a ModelAverage").apply()
    if gradient_clipping_threshold is not None:
        default_gradient_clipping_threshold(gradient_clipping_threshold)
