"""Runs config files."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from paddle import _core
from paddle.trainer import _python2
from paddle.trainer.config_parser import vocabulary
from paddle.trainer.config_parser.arguments import (
    extension_names,
    split_arguments,
    warn_of_unread_arguments,
)
from paddle.trainer.config_parser.diagnostics import ConfigError, describe
from paddle.trainer.config_parser.state import ConfigState, current, running

_MOST_NESTED_FILES = 64


def parse_config(
    trainer_config: str | os.PathLike[str] | Callable[[], object], config_arg_str: str = ""
) -> _core.Message:
    """Runs a config file or function with its "k=v,k=v" arguments, and returns the TrainerConfig.

    Whatever goes wrong is raised as a ConfigError that names the user's file and line.
    """
    try:
        state = ConfigState(split_arguments(config_arg_str or ""))
        with running(state), _python2.habits():
            if callable(trainer_config):
                trainer_config()
            else:
                _run_file(os.fspath(trainer_config), {})
        warn_of_unread_arguments(state)
        return state.finish()
    except (Exception, SystemExit) as error:
        raise ConfigError(describe(error, str(trainer_config))) from error


def Import(config_file: str | os.PathLike[str], local_args: Mapping[str, Any] = {}) -> None:
    """Runs another config, named from this one's folder, with `local_args` as its variables."""
    state = current()
    folder = os.path.dirname(state.running_files[-1]) if state.running_files else ""
    path = os.path.join(folder, config_file)
    if not os.path.isabs(config_file) and path not in state.trainer["config_files"]:
        state.trainer["config_files"].append(path)
    _run_file(path, local_args)


def _run_file(path: str, variables: Mapping[str, Any]) -> None:
    files = current().running_files
    if len(files) == _MOST_NESTED_FILES:
        raise ConfigError(f"configs import each other more than {_MOST_NESTED_FILES} deep")
    with open(path, "rb") as file:
        code = compile(file.read(), path, "exec", dont_inherit=True)
    scope = {name: getattr(vocabulary, name) for name in vocabulary.__all__} | extension_names()
    files.append(path)
    try:
        exec(code, {**scope, "Import": Import, "__file__": path, **variables})
    finally:
        files.pop()
