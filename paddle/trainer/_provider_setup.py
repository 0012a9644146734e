"""Sets up a `@provider` for the binding, which then pulls its samples."""

import importlib
import logging
import math
import numbers
import pickle
import reprlib
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import TracebackType
from typing import Any

from paddle.trainer.PyDataProvider2 import CacheType, InputType, Provider

_PACKAGE = Path(__file__).parents[1]
_LARGEST_POOL = 2**62
_SWITCHES = {
    **dict.fromkeys(("1", "t", "true", "on"), True),
    **dict.fromkeys(("0", "f", "false", "off"), False),
}


class SetupError(Exception):
    """A mistake in how a provider is declared. Its message is the whole report."""


class Settings:
    """The first argument of `init_hook` and `process`, on which they may keep anything."""

    def __init__(self, **attributes: Any) -> None:
        vars(self).update(attributes)


class Setup:
    """A provider whose `init_hook` has run, with its options checked."""

    def __init__(
        self,
        module: str,
        function: str,
        pickled_args: bytes,
        files: list[str],
        inputs: list[str],
        is_train: bool,
    ) -> None:
        provider = _find_provider(module, function)
        self._process = provider.process
        self._settings = Settings(
            logger=_logger(), file_list=list(files), input_order=list(inputs), **provider.options
        )
        self.warnings = [f"option `{name}` has no effect" for name in provider.unknown_options]
        args = _unpickle(pickled_args)
        if provider.init_hook is not None:
            given = {"file_list": list(files), "is_train": is_train, "input_order": list(inputs)}
            provider.init_hook(self._settings, **(given | args))
        elif args:
            self.warnings.append("`args` has no effect without an init_hook")

        options = provider.options | vars(self._settings)
        choices = options["input_types"], provider.options["input_types"], options.get("slots")
        declared = next((types for types in choices if types is not None), None)
        self.has_named_slots = isinstance(declared, Mapping)
        self.types = _types_in_order(declared, inputs)
        self.should_shuffle = _shuffle_wish(options["should_shuffle"])
        self.pool_size = _pool_size("pool_size", options)
        self.min_pool_size = _pool_size("min_pool_size", options)
        self.can_over_batch_size = bool(options["can_over_batch_size"])
        self.calc_batch_size = options["calc_batch_size"]
        self.caches = CacheType(options["cache"]) == CacheType.CACHE_PASS_IN_MEM
        self.checks = bool(options["check"])
        self.skips_bad_samples = self.checks and bool(provider.options["check_fail_continue"])
        if options["check_fail_continue"] and not self.skips_bad_samples:
            self.warnings.append(
                "check_fail_continue has no effect unless the decorator sets it, and check is on"
            )

    def open(self, file: str) -> Iterator[Any]:
        samples = self._process(self._settings, file)
        if samples is None:
            raise SetupError("the function returned None; expected it to yield samples")
        return iter(samples)


def describe(error: BaseException, trace: TracebackType | None) -> str:
    """The report of an exception, with only the user's own frames."""
    if isinstance(error, SetupError):
        return str(error)
    report = traceback.TracebackException(type(error), error, trace)
    report.stack[:] = [frame for frame in report.stack if not _is_ours(frame.filename)]
    text = "".join(report.format()).rstrip()
    return f"it raised an exception\n{text}" if report.stack else text.lstrip()


def _is_ours(file: str) -> bool:
    is_import = file == importlib.__file__ or file.startswith("<frozen importlib")
    return is_import or Path(file).is_relative_to(_PACKAGE)


def _logger() -> logging.Logger:
    logger = logging.getLogger("paddle.provider")
    if not logger.handlers:
        logger.addHandler(logging.StreamHandler())
        logger.setLevel(logging.INFO)
        logger.propagate = False
    return logger


def _find_provider(module: str, function: str) -> Provider:
    imported = importlib.import_module(module)
    found = getattr(imported, function, None)
    if found is None:
        raise SetupError(f"{imported!r} has no '{function}'")
    if not isinstance(found, Provider):
        raise SetupError(f"'{function}' is not decorated with @provider(...)")
    return found


def _unpickle(pickled: bytes) -> dict[str, Any]:
    if not pickled:
        return {}
    try:
        # The encoding is that of the byte strings in a pickle by Python 2.
        args = pickle.loads(pickled, encoding="utf-8", errors="surrogateescape")
    except Exception as error:
        raise SetupError(f"cannot unpickle load_data_args: {error!r}") from None
    if not isinstance(args, dict):
        raise SetupError(f"`args` is {reprlib.repr(args)}; expected a dict")
    return args


def _types_in_order(declared: object, inputs: list[str]) -> list[InputType]:
    if isinstance(declared, Mapping):
        if missing := [name for name in inputs if name not in declared]:
            raise SetupError(f"input_types has {list(declared)}, and lacks data layers {missing}")
        types = [declared[name] for name in inputs]
    elif isinstance(declared, list | tuple):
        if len(declared) != len(inputs):
            raise SetupError(
                f"input_types lists {len(declared)}; expected a type each for {inputs}"
            )
        types = list(declared)
    else:
        raise SetupError(
            f"input_types is {reprlib.repr(declared)}; "
            "expected a list or a dict, from the decorator or its init_hook"
        )

    for name, slot in zip(inputs, types, strict=True):
        if not isinstance(slot, InputType):
            raise SetupError(
                f"slot '{name}' has type {reprlib.repr(slot)}; expected one like dense_vector(10)"
            )
    return types


def _shuffle_wish(value: object) -> bool | None:
    if value is None:
        return None
    if (word := str(value).lower()) not in _SWITCHES:
        raise SetupError(f"should_shuffle is {value!r}; expected True, False or None")
    return _SWITCHES[word]


def _pool_size(name: str, options: Mapping[str, Any]) -> int | None:
    """None stands for no limit."""
    value = options[name]
    if not isinstance(value, numbers.Real) or math.isnan(value):
        raise SetupError(f"{name} is {value!r}; expected a number, or -1 for no limit")
    return int(float(value)) if 0 <= float(value) < _LARGEST_POOL else None
