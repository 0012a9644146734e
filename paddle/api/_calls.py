"""What every call into the engine needs: its flags, and a setting for configs and providers."""

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping
from typing import TypeAlias

from paddle import _core
from paddle.trainer import _python2

Path: TypeAlias = str | os.PathLike[str]


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Mapping):
        return ",".join(f"{key}={_text(item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return ",".join(map(_text, value))
    return os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)


def words(flags: Mapping[str, object]) -> list[str]:
    """Keyword arguments as a command's flags. Those that name plug-ins are loaded instead."""
    given = {name: value for name, value in flags.items() if value is not None}
    plugins = given.pop("plugin", [])
    for plugin in plugins if isinstance(plugins, list | tuple) else [plugins]:
        _core.load_plugin(_text(plugin))
    return [f"--{name}={_text(value)}" for name, value in given.items()]


@contextlib.contextmanager
def as_the_command() -> Iterator[None]:
    """Configs and providers find the working directory's modules, and Python 2's names."""
    folder = os.getcwd()
    sys.path.insert(0, folder)
    try:
        with _python2.habits():
            yield
    finally:
        sys.path.remove(folder)
