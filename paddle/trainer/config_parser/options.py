"""How to train: the low-level settings."""

import logging
from typing import Any

from paddle import _core
from paddle.trainer.config_parser.diagnostics import ConfigError, warn
from paddle.trainer.config_parser.state import Fields, current, given

__all__ = ["Settings", "cluster_config", "logger"]

# Old configs log through this name.
logger = logging.getLogger("paddle.config")
logger.addHandler(logging.StreamHandler())
logger.setLevel(logging.INFO)
logger.propagate = False


def Settings(
    *,
    save_dir: str | None = None,
    init_model_path: str | None = None,
    start_pass: int | None = None,
    num_passes: int | None = None,
    keep_checkpoints: int | None = None,
    save_best: bool | None = None,
    usage_ratio: float | None = None,
    **optimization: Any,
) -> None:
    """Sets fields of OptimizationConfig, and where models are saved and loaded."""
    trainer = given(save_dir=save_dir, init_model_path=init_model_path, start_pass=start_pass)
    trainer |= given(num_passes=num_passes, keep_checkpoints=keep_checkpoints, save_best=save_best)
    # Converted here only so that a mistake is reported at the line that made it.
    _core.Message("TrainerConfig", {**trainer, "opt_config": optimization})
    if usage_ratio not in (None, 1):
        warn("usage_ratio has no effect")
    state = current()
    _check_agreement(state.required_settings, optimization)
    state.trainer.update(trainer)
    state.optimization.update(given(**optimization))


def require_settings(optimization: Fields) -> None:
    """As `Settings`, but no call before or after may give these other values."""
    _check_agreement(current().optimization, optimization)
    Settings(**optimization)
    current().required_settings.update(optimization)


def _check_agreement(earlier: Fields, later: Fields) -> None:
    for name, value in given(**later).items():
        if earlier.get(name, value) != value:
            raise ConfigError(
                f"{name} is given as {earlier[name]} and as {value}; expected one value, which "
                "settings() and each parameter's own learning_method share"
            )


def cluster_config(**_: Any) -> None:
    warn("cluster_config() has no effect")
