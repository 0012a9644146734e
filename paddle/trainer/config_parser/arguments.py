"""The `--config_args` of a config."""

import importlib
from collections.abc import Callable
from typing import Any

from paddle import _core
from paddle.trainer.config_parser.diagnostics import ConfigError
from paddle.trainer.config_parser.state import ConfigState, current

__all__ = ["get_config_arg"]

_TRUTH = {"1": True, "true": True, "True": True, "0": False, "false": False, "False": False}
# The command passes these to every config, whether or not it reads them.
_FROM_THE_COMMAND = {
    "trainer_id",
    "local",
    "with_cost",
    "use_gpu",
    "parallel_nn",
    "use_mkldnn",
    "cudnn_version",
}


def split_arguments(text: str) -> dict[str, str]:
    arguments = {}
    for pair in filter(None, text.split(",")):
        if pair.count("=") != 1:
            raise ConfigError(f"config argument {pair!r} is not of the form name=value")
        name, value = pair.split("=")
        arguments[name] = value
    return arguments


def warn_of_unread_arguments(state: ConfigState) -> None:
    for name in sorted(state.arguments.keys() - state.arguments_read - _FROM_THE_COMMAND):
        _core.warn_once(f"config argument {name!r} has no effect: the config never reads it")


def extension_names() -> dict[str, Any]:
    """What the module that the argument `extension_module_name` names adds to a config's scope."""
    module = get_config_arg("extension_module_name", str, "")
    if not module:
        return {}
    return dict(importlib.import_module(module).get_config_funcs(current().trainer))


def get_config_arg(name: str, type: Callable[[Any], Any], default: Any = None) -> Any:
    """The config argument `name`, or else `default`, converted by `type`."""
    state = current()
    state.arguments_read.add(name)
    text = state.arguments.get(name)
    if type is bool:
        if text and text not in _TRUTH:
            raise ConfigError(f"config argument {name!r} is {text!r}, expected true or false")
        return _TRUTH[text] if text else default
    value = default if text is None else text
    try:
        return type(value)
    except (TypeError, ValueError) as error:
        found = "is not given and has no default" if value is None else f"is {value!r}: {error}"
        raise ConfigError(f"config argument {name!r} {found}") from error
