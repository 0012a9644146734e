"""Names that count up, as `linear_0` and `linear_1` do."""

import collections
import contextlib
import dataclasses
from collections.abc import Iterator

from paddle._core import Parameter

__all__ = ["generate", "guard"]


@dataclasses.dataclass
class _Scope:
    counts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    weights: dict[str, Parameter] = dataclasses.field(default_factory=dict)


_scopes = [_Scope()]


def generate(key: str) -> str:
    counts = _scopes[-1].counts
    counts[key] += 1
    return f"{key}_{counts[key] - 1}"


def weights_of_functions() -> dict[str, Parameter]:
    """Those that have no layer to hold them, and are found again by their names."""
    return _scopes[-1].weights


@contextlib.contextmanager
def guard() -> Iterator[None]:
    """Inside it, all names are free again."""
    _scopes.append(_Scope())
    try:
        yield
    finally:
        _scopes.pop()
