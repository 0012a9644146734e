"""Errors and warnings that point at the user's own line."""

import os
import sys
from types import FrameType
from typing import TypeVar

import paddle
from paddle import _core
from paddle.trainer._python2 import advice_on

ConfigError = _core.Error

T = TypeVar("T")

# "<" starts the names of frozen modules, such as the import machinery.
_NOT_THE_USERS = ("<", *(os.path.dirname(str(module.__file__)) + os.sep for module in (paddle, os)))
_MOST_CALLERS_SHOWN = 8


def _is_users(file: str) -> bool:
    return not file.startswith(_NOT_THE_USERS)


def warn(text: str) -> None:
    """Logs a warning about the line of the config that is running."""
    frame: FrameType | None = sys._getframe()
    while frame and not _is_users(frame.f_code.co_filename):
        frame = frame.f_back
    _core.warn_once(f"{frame.f_code.co_filename}:{frame.f_lineno}: {text}" if frame else text)


def expect(value: object, kind: type[T], argument: str, expected: str) -> T:
    """Returns `value`, which must be a `kind`; `expected` says that in the user's words."""
    if isinstance(value, kind):
        return value
    if isinstance(value, type) and issubclass(value, kind):
        raise ConfigError(f"{argument} is the class {value.__name__}; write {value.__name__}()")
    raise ConfigError(f"{argument} is {value!r:.80}, expected {expected}")


def describe(error: BaseException, config: str) -> str:
    """The report of an error that came out of `config`, innermost line first."""
    import traceback  # slow to import, and most runs have no use for it

    frames = traceback.extract_tb(error.__traceback__)
    places = [(at.filename, at.lineno, at.line) for at in frames if _is_users(at.filename)]
    what = str(error) if isinstance(error, ConfigError) else f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError) and error.filename and _is_users(error.filename):
        places.append((error.filename, error.lineno, error.text))
        what = f"{type(error).__name__}: {error.msg}"
    report = []
    for depth, (file, line, source) in enumerate(places[::-1][: 1 + _MOST_CALLERS_SHOWN]):
        report.append(f"called from {file}:{line}" if depth else f"{file}:{line}: {what}")
        if source:
            report.append(f"    {source.strip():.200}")
    return "\n".join((report or [f"{config}: {what}"]) + advice_on(error))
