"""Reads lines of `label feature:value ...`, plain or gzipped. A label above 0 is class 1."""

import gzip
from collections.abc import Iterator
from typing import Any

from paddle.trainer.PyDataProvider2 import *


def declare_inputs(settings: Any, features: int, **_: Any) -> None:
    settings.input_types = {"x": sparse_float_vector(features + 1), "label": integer_value(2)}


def sample_of(label: str, *entries: str) -> dict[str, Any]:
    pairs = (entry.split(":") for entry in entries)
    return {"x": [(int(i), float(value)) for i, value in pairs], "label": int(float(label) > 0)}


@provider(init_hook=declare_inputs, cache=CacheType.CACHE_PASS_IN_MEM)
def process(settings: Any, path: str) -> Iterator[dict[str, Any]]:
    with gzip.open(path, "rt") if path.endswith(".gz") else open(path) as lines:
        for number, line in enumerate(lines, 1):
            if not (words := line.partition("#")[0].split()):
                continue
            try:
                sample = sample_of(*words)
            except ValueError:
                raise ValueError(f"{path}:{number}: expected `label feature:value ...`") from None
            yield sample
