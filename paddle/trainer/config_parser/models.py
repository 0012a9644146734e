"""The kind of model, its sub-networks and plug-ins: the low-level calls."""

import os

from paddle import _core
from paddle.trainer.config_parser.diagnostics import ConfigError, expect
from paddle.trainer.config_parser.state import ROOT_MODEL, current

__all__ = ["EnableSubmodelSuffix", "SubModelBegin", "SubModelEnd", "load_plugin", "model_type"]


def model_type(name: str) -> None:
    """Names the kind of network: "nn", "multi_nn" for sub-networks, or that of a plug-in."""
    current().builder.set_model_type(expect(name, str, "name", "a model type"))


def SubModelBegin(name: str) -> None:
    """Starts a sub-network, which has its own layers, evaluators, inputs, outputs and data."""
    state = current()
    if state.sub_model != ROOT_MODEL:
        raise ConfigError(f"sub-model {name!r} begins inside {state.sub_model!r}; end that first")
    if expect(name, str, "name", "the sub-model's name") in state.sub_models_begun:
        raise ConfigError(f"there is already a sub-model {name!r}")
    state.builder.enter_sub_model(name)
    state.sub_models_begun.add(name)
    state.sub_model = name


def SubModelEnd(name: str | None = None) -> None:
    state = current()
    if state.sub_model == ROOT_MODEL:
        raise ConfigError("SubModelEnd() has no SubModelBegin() before it")
    if name not in (None, state.sub_model):
        raise ConfigError(f"SubModelEnd() names {name!r}, expected {state.sub_model!r}")
    state.builder.enter_sub_model(ROOT_MODEL)
    state.sub_model = ROOT_MODEL


def EnableSubmodelSuffix(flag: bool = True) -> None:
    """Appends "@<sub-model>" to names, so that sub-networks can use the same ones."""
    current().suffixes_names = flag


def load_plugin(path: str | os.PathLike[str]) -> None:
    """Loads a shared library of layer, evaluator or network types."""
    _core.load_plugin(os.fspath(path))
