"""Sets up a provider of PyDataProvider2."""

import functools
import math
import numbers
import reprlib
from collections.abc import Mapping
from typing import Any

from paddle.trainer._provider_setup import (
    Settings,
    Setup,
    SetupError,
    find_provider,
    samples_of,
    unpickle_args,
)
from paddle.trainer.PyDataProvider2 import CacheType, InputType, Provider

_LARGEST_POOL = 2**62
_SWITCHES = {
    **dict.fromkeys(("1", "t", "true", "on"), True),
    **dict.fromkeys(("0", "f", "false", "off"), False),
}


def set_up(
    module: str,
    function: str,
    pickled_args: bytes,
    files: list[str],
    inputs: list[str],
    is_train: bool,
) -> Setup:
    provider = find_provider(module, function, Provider)
    settings = Settings(file_list=list(files), input_order=list(inputs), **provider.options)
    warnings = [f"option `{name}` has no effect" for name in provider.unknown_options]
    args = unpickle_args(pickled_args)
    if provider.init_hook is not None:
        given = {"file_list": list(files), "is_train": is_train, "input_order": list(inputs)}
        provider.init_hook(settings, **(given | args))
    elif args:
        warnings.append("`args` has no effect without an init_hook")

    options = provider.options | vars(settings)
    choices = options["input_types"], provider.options["input_types"], options.get("slots")
    declared = next((types for types in choices if types is not None), None)
    skips_bad_samples = bool(options["check"] and provider.options["check_fail_continue"])
    if options["check_fail_continue"] and not skips_bad_samples:
        warnings.append(
            "check_fail_continue has no effect unless the decorator sets it, and check is on"
        )
    return Setup(
        open=functools.partial(samples_of, provider.process, settings),
        types=_types_in_order(declared, inputs),
        warnings=warnings,
        should_shuffle=_shuffle_wish(options["should_shuffle"]),
        can_over_batch_size=bool(options["can_over_batch_size"]),
        calc_batch_size=options["calc_batch_size"],
        has_named_slots=isinstance(declared, Mapping),
        takes_bare_value=True,
        pool_size=_pool_size("pool_size", options),
        min_pool_size=_pool_size("min_pool_size", options),
        caches=CacheType(options["cache"]) == CacheType.CACHE_PASS_IN_MEM,
        checks=bool(options["check"]),
        skips_bad_samples=skips_bad_samples,
    )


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
