"""Paddlewheel's Python package. What needs the engine or NumPy is imported at its first use."""

import importlib
import os
from typing import TYPE_CHECKING

# As the binary sets it, before OpenMP loads: threads that spin for long starve the data loader.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")

if TYPE_CHECKING:
    from paddle._core import Error as Error
    from paddle.api.machine import Argument as Argument
    from paddle.api.machine import GradientMachine as GradientMachine
    from paddle.api.models import load as load
    from paddle.api.training import Event as Event
    from paddle.api.training import StopTraining as StopTraining
    from paddle.api.training import train as train

_MODULES = ("dygraph", "fluid", "jit")
_HOMES = {
    "Argument": "paddle.api.machine",
    "Error": "paddle._core",
    "Event": "paddle.api.training",
    "GradientMachine": "paddle.api.machine",
    "StopTraining": "paddle.api.training",
    "load": "paddle.api.models",
    "train": "paddle.api.training",
}


def __getattr__(name: str) -> object:
    if name in _MODULES:
        return importlib.import_module(f"paddle.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'paddle' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES, *_HOMES})
