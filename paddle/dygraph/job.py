"""This process's part in a data-parallel job, whose processes `mpirun` has started."""

import atexit
import sys
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np

from paddle._core import Error, Parameter, ProcessGroup, place_under_mpirun

_group: ProcessGroup | None = None
_broadcast: weakref.WeakValueDictionary[int, Parameter] = weakref.WeakValueDictionary()


def join(timeout: float) -> None:
    """Waits for the other processes, if there are any and this one has not joined them yet."""
    global _group
    if _group is None and place_under_mpirun()[1] > 1:
        _group = ProcessGroup(timeout)
        atexit.register(_leave, _group)


def _leave(group: ProcessGroup) -> None:
    # After an uncaught exception, not leaving makes mpirun end the others at once.
    if not hasattr(sys, "last_value"):
        _agree(group, "ends")
        group.leave()


def _agree(group: ProcessGroup, action: str) -> None:
    """Processes that have drifted apart would otherwise wait for each other for ever."""
    actions = group.all_gather(action)
    for rank, own in enumerate(actions):
        if own != actions[0]:
            raise Error(f"process {rank} {own}, while process 0 {actions[0]}")


def broadcast(parameters: Iterable[Parameter]) -> None:
    """Gives all processes rank 0's values, of those parameters that have not had them yet."""
    if _group is None:
        return
    new = [parameter for parameter in parameters if id(parameter) not in _broadcast]
    if not new:
        return
    _agree(_group, f"shares parameters of {[parameter.shape for parameter in new]}")
    for parameter in new:
        values = parameter.numpy().flatten()
        _group.broadcast(values)
        parameter.set_value(values.reshape(parameter.shape))
        _broadcast[id(parameter)] = parameter


def sum_gradients(parameters: list[Parameter]) -> None:
    """In one message. A parameter that has a gradient in no process still has none."""
    if _group is None:
        return
    gradients = [each.gradient() if each.has_gradient else None for each in parameters]
    parts: list[Any] = [[gradient is not None for gradient in gradients]]
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parts.append(np.zeros(parameter.size) if gradient is None else gradient.ravel())
    message = np.concatenate(parts, dtype=np.float32)
    _agree(_group, f"sums {message.size - len(parameters)} values of gradients")
    _group.sum(message)
    holders, *sums = np.split(message, np.cumsum([len(part) for part in parts[:-1]]))
    for parameter, count, total in zip(parameters, holders, sums, strict=True):
        if count > 0:
            parameter.set_gradient(total.reshape(parameter.shape))
