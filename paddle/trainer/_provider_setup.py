"""What the binding needs in order to pull the samples of either generation of provider."""

import dataclasses
import importlib
import logging
import reprlib
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import TracebackType
from typing import Any, TypeVar

from paddle.trainer import _python2
from paddle.trainer.PyDataProvider2 import InputType, Process

T = TypeVar("T")

_PACKAGE = Path(__file__).parents[1]


class SetupError(Exception):
    """A mistake in how a provider is declared. Its message is the whole report."""


class Settings:
    """The first argument of `init_hook` and `process`, on which they may keep anything."""

    def __init__(self, **attributes: Any) -> None:
        vars(self).update(attributes, logger=_logger())


@dataclasses.dataclass
class Setup:
    """A provider whose `init_hook` has run, with its options checked."""

    open: Callable[[str], Iterator[Any]]
    types: list[InputType]
    warnings: list[str]
    should_shuffle: bool | None
    can_over_batch_size: bool
    calc_batch_size: Callable[[list[Any]], int] | None
    has_named_slots: bool = False
    takes_bare_value: bool = False
    pool_size: int | None = None  # None is no limit
    min_pool_size: int | None = None
    pool_files: int = 0
    caches: bool = False
    checks: bool = False
    skips_bad_samples: bool = False


def find_provider(module: str, function: str, kind: type[T]) -> T:
    imported = importlib.import_module(module)
    found = getattr(imported, function, None)
    if found is None:
        raise SetupError(f"{imported!r} has no '{function}'")
    if not isinstance(found, kind):
        raise SetupError(f"'{function}' is not decorated with the @provider of {kind.__module__}")
    return found


def samples_of(process: Process, settings: Settings, file: str) -> Iterator[Any]:
    samples = process(settings, file)
    if samples is None:
        raise SetupError("the function returned None; expected it to yield samples")
    return iter(samples)


def unpickle_args(pickled: bytes | str) -> dict[str, Any]:
    if not pickled:
        return {}
    try:
        args = _python2.unpickle(pickled)
    except Exception as error:
        raise SetupError(f"cannot unpickle load_data_args: {error!r}") from None
    if not isinstance(args, dict):
        raise SetupError(f"`args` is {reprlib.repr(args)}; expected a dict")
    return args


def describe(error: BaseException, trace: TracebackType | None) -> str:
    """The report of an exception, with only the user's own frames."""
    if isinstance(error, SetupError):
        return str(error)
    report = traceback.TracebackException(type(error), error, trace)
    report.stack[:] = [frame for frame in report.stack if not _is_ours(frame.filename)]
    text = "\n".join(["".join(report.format()).rstrip(), *_python2.advice_on(error)])
    return f"it raised an exception\n{text}" if report.stack else text.lstrip()


def _is_ours(file: str) -> bool:
    is_import = file == importlib.__file__ or file.startswith("<frozen importlib")
    is_generated = file == "<string>"  # a dataclass's methods
    return is_import or is_generated or Path(file).is_relative_to(_PACKAGE)


def _logger() -> logging.Logger:
    logger = logging.getLogger("paddle.provider")
    if not logger.handlers:
        logger.addHandler(logging.StreamHandler())
        logger.setLevel(logging.INFO)
        logger.propagate = False
    return logger
