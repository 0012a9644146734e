"""Parameters and their defaults: the low-level calls."""

from collections.abc import Callable, Sequence
from typing import Any

from paddle import _core
from paddle.trainer.config_parser.diagnostics import ConfigError, warn
from paddle.trainer.config_parser.state import Fields, as_list, current, given

__all__ = [
    "Parameter",
    "ParameterHook",
    "default_compact_func",
    "default_decay_rate",
    "default_gradient_clipping_threshold",
    "default_initial_mean",
    "default_initial_smart",
    "default_initial_std",
    "default_initial_strategy",
    "default_momentum",
    "default_num_batches_regularization",
    "default_update_hooks",
]


def with_initial_defaults(fields: Fields) -> Fields:
    """Fills the `initial_*` fields that are unset from the `default_initial_*` calls so far."""
    defaults = dict(current().initial_defaults)
    if "initial_mean" in fields or "initial_std" in fields:
        defaults["initial_smart"] = False  # or it would replace them
    return defaults | fields


def parameter_fields(
    parameter_name: str | None = None,
    update_hooks: Fields | Sequence[Fields] | None = None,
    initializer: Callable[..., object] | None = None,
    nnz: int | None = None,
    sparse: bool | None = None,
    **fields: Any,
) -> Fields:
    """The ParameterConfig that the keywords of a call ask for."""
    fields |= given(is_sparse=sparse)
    if nnz is not None and fields.get("format") in ("csr", "csc"):
        fields |= {"is_sparse": True, "size": nnz}
    elif nnz is not None or (fields.get("format") and not fields.get("is_sparse")):
        warn("a weight stays dense unless it has both nnz and a format, 'csr' or 'csc'")
    if initializer is not None:
        warn("initializer has no effect; load the values with --init_model_path instead")
    hooks = None if update_hooks is None else as_list(update_hooks)
    return given(name=parameter_name, update_hooks=hooks, **fields)


def Parameter(name: str, size: int, device: int | None, dims: Sequence[int], **fields: Any) -> None:
    """Makes a parameter that layers can then use by its name."""
    own = parameter_fields(name, size=size, device=device, dims=dims, **fields)
    current().builder.declare_parameter(with_initial_defaults(own))


def ParameterHook(type: str, sparsity_ratio: float | None = None) -> Fields:
    """An update hook. "pruning" holds the smallest `sparsity_ratio` of the values at zero."""
    return given(type=type, sparsity_ratio=sparsity_ratio)


def _set_initial_default(**field: Any) -> None:
    # Converted here only so that a mistake is reported at the line that made it.
    _core.Message("ParameterConfig", field)
    current().initial_defaults.update(field)


def _set_update_default(**field: Any) -> None:
    state = current()
    state.builder.set_parameter_defaults(state.update_defaults | field)
    state.update_defaults.update(field)


def default_compact_func(val: Callable[[str], Sequence[Any]] | None) -> None:
    """From now on `val(name)` gives each parameter's (is_sparse, format, need_compact)."""
    if val is None:
        current().builder.set_storage_rule(None)
        return
    if not callable(val):
        raise ConfigError(f"default_compact_func is given {val!r}; expected a function or None")

    def storage_of(name: str) -> Fields:
        answer = val(name)
        if not isinstance(answer, tuple | list) or len(answer) != 3:
            raise ConfigError(
                f"the default_compact_func gives {answer!r} for parameter {name!r}; expected "
                "(is_sparse, format, need_compact)"
            )
        return given(is_sparse=answer[0], format=answer[1], need_compact=answer[2])

    current().builder.set_storage_rule(storage_of)


def default_initial_mean(val: float) -> None:
    _set_initial_default(initial_mean=val)


def default_initial_std(val: float) -> None:
    _set_initial_default(initial_std=val)


def default_initial_strategy(val: int) -> None:
    _set_initial_default(initial_strategy=val)


def default_initial_smart(val: bool) -> None:
    _set_initial_default(initial_smart=val)


def default_momentum(val: float | None) -> None:
    _set_update_default(momentum=val)


def default_decay_rate(val: float | None) -> None:
    _set_update_default(decay_rate=val)


def default_num_batches_regularization(val: int | None) -> None:
    _set_update_default(num_batches_regularization=val)


def default_gradient_clipping_threshold(val: float | None) -> None:
    _set_update_default(gradient_clipping_threshold=val)


def default_update_hooks(val: Fields | Sequence[Fields] | None) -> None:
    _set_update_default(update_hooks=None if val is None else as_list(val))
