"""Attributes of parameters and layers."""

from collections.abc import Callable, Sequence

from paddle.trainer.config_parser.diagnostics import ConfigError, expect, warn
from paddle.trainer.config_parser.parameters import (
    ParameterHook,
    parameter_fields,
    with_initial_defaults,
)
from paddle.trainer.config_parser.state import Fields, given
from paddle.trainer_config_helpers.optimizers import BaseSGDOptimizer

__all__ = [
    "ExtraAttr",
    "ExtraLayerAttribute",
    "HookAttr",
    "HookAttribute",
    "ParamAttr",
    "ParameterAttribute",
    "Port",
]

_NORMAL, _UNIFORM = 0, 1
_PORT_TYPES = ["float32", "int64", "bool"]


class ParameterAttribute:
    """How a parameter starts and how it is updated. Those that have one `name` are one parameter.

    Values are drawn from a normal distribution, or uniformly between `initial_min` and
    `initial_max`. Given neither, the deviation follows from the parameter's shape.
    `learning_rate` multiplies the global rate; the other settings replace the global ones.
    `min_count`, `max_megabytes` and `unseen` are for the table of a `key_layer`.
    """

    def __init__(
        self,
        name: str | None = None,
        is_static: bool = False,
        initial_std: float | None = None,
        initial_mean: float | None = None,
        initial_max: float | None = None,
        initial_min: float | None = None,
        l1_rate: float | None = None,
        l2_rate: float | None = None,
        learning_rate: float | None = None,
        momentum: float | None = None,
        gradient_clipping_threshold: float | None = None,
        sparse_update: bool = False,
        update_hooks: Fields | Sequence[Fields] | None = None,
        initializer: Callable[..., object] | None = None,
        *,
        weight_decay: float | None = None,
        learning_method: BaseSGDOptimizer | str | None = None,
        min_count: int | None = None,
        max_megabytes: float | None = None,
        unseen: str | None = None,
    ) -> None:
        update = given(
            decay_rate_l1=l1_rate,
            decay_rate=l2_rate,
            learning_rate=learning_rate,
            momentum=momentum,
            gradient_clipping_threshold=gradient_clipping_threshold,
            weight_decay=weight_decay,
        )
        if isinstance(learning_method, str):
            update["learning_method"] = learning_method
        elif learning_method is not None:
            wanted = "a name, or one such as FtrlOptimizer()"
            method = expect(learning_method, BaseSGDOptimizer, "learning_method", wanted)
            update = method.for_one_parameter() | update
        if is_static:
            if any(update.values()):
                warn("a static parameter is never updated, so its update settings have no effect")
            update = {"is_static": True}
        if sparse_update:
            if is_static:
                raise ConfigError("a parameter cannot have both is_static and sparse_update")
            update.update(sparse_update=True, sparse_remote_update=True)
        if growth := given(min_count=min_count, max_megabytes=max_megabytes, unseen=unseen):
            update["growth"] = growth
        self.fields = parameter_fields(name, update_hooks, initializer, **update)
        self.distribution = _distribution(initial_mean, initial_std, initial_min, initial_max)

    def __repr__(self) -> str:
        return f"ParamAttr({self.fields | self.distribution})"


def _distribution(
    mean: float | None, std: float | None, low: float | None, high: float | None
) -> Fields:
    if mean is not None or std is not None:
        if low is not None or high is not None:
            warn("initial_min and initial_max have no effect beside initial_mean or initial_std")
        return given(initial_mean=mean, initial_std=std, initial_strategy=_NORMAL)
    if low is None and high is None:
        return {}
    if low is None or high is None or low >= high:
        raise ConfigError(
            f"initial_min is {low} and initial_max is {high}; expected both, the first below the "
            "second"
        )
    middle, reach = (high + low) / 2, (high - low) / 2
    return {"initial_mean": middle, "initial_std": reach, "initial_strategy": _UNIFORM}


def weight_fields(attr: ParameterAttribute | None) -> Fields:
    """The ParameterConfig for a `param_attr` argument."""
    attr = expect(attr or ParameterAttribute(), ParameterAttribute, "param_attr", "a ParamAttr")
    return attr.fields | with_initial_defaults(attr.distribution or {"initial_smart": True})


def starting_by_layers_rule(attr: ParameterAttribute | None) -> Fields:
    """The same, but unless it says how the weight starts, the layer's type does."""
    attr = expect(attr or ParameterAttribute(), ParameterAttribute, "param_attr", "a ParamAttr")
    return weight_fields(attr) if attr.distribution else attr.fields


def bias_fields(attr: ParameterAttribute | bool | None) -> Fields:
    """The LayerConfig fields for a `bias_attr` argument; None is no bias."""
    if attr in (None, False, True):
        return {"bias": bool(attr)}
    attr = expect(attr, ParameterAttribute, "bias_attr", "True, False or a ParamAttr")
    for field in ("sparse_update", "update_hooks"):
        if field in attr.fields:
            raise ConfigError(f"bias_attr has {field}, which is only for weights")
    return {"bias": True, "bias_attr": weight_fields(attr)}


def Port(name: str, dims: Sequence[int], type: str = "float32") -> Fields:
    """The array that `predict` reads for a data layer, or writes for another. -1 is any length."""
    if type not in _PORT_TYPES:
        raise ConfigError(f"type is {type!r}, expected one of {_PORT_TYPES}")
    return given(name=name, dims=dims, type=_PORT_TYPES.index(type) or None)


class ExtraLayerAttribute:
    """What follows a layer's activation: dropout, clipping of its gradient, and a `Port`."""

    def __init__(
        self,
        error_clipping_threshold: float | None = None,
        drop_rate: float | None = None,
        device: int | None = None,
        *,
        port: Fields | None = None,
    ) -> None:
        self.fields = given(
            error_clipping_threshold=error_clipping_threshold,
            drop_rate=drop_rate,
            device=device,
            port=port,
        )

    def __repr__(self) -> str:
        return f"ExtraAttr({self.fields})"


ParamAttr = ParameterAttribute
ExtraAttr = ExtraLayerAttribute
HookAttr = HookAttribute = ParameterHook
