"""`paddle train` as a function."""

import json
import math
import signal
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from paddle import _core
from paddle.api._calls import Path, as_the_command, words
from paddle.trainer.config_parser import parse_config

_ENDED_BY_SIGNAL = 128
_EVENT_TYPES = {"run", "batches", "training", "validation", "test", "best", "end"}


class StopTraining(Exception):
    """Raise it in a callback to end the run with a checkpoint; `train` then returns as usual."""


@dataclass(frozen=True)
class Event:
    """A record of the run, as metrics.jsonl has it."""

    type: str
    pass_id: int
    #: The batches of the pass that are done; None at its end.
    batch: int | None
    step: int
    #: "cost" and each evaluator's values, by name. Empty for an event that scores nothing.
    metrics: Mapping[str, float]
    record: Mapping[str, Any] = field(repr=False)


def _event_of(record: Mapping[str, Any]) -> Event:
    figures = {"cost": record["cost"], **record["evaluators"]} if "cost" in record else {}
    metrics = {name: math.nan if value is None else value for name, value in figures.items()}
    return Event(
        record["type"], record["pass"], record.get("batch"), record["step"], metrics, record
    )


@dataclass
class Run:
    """What `train` did."""

    #: "finished", "stopped early" or "interrupted".
    status: str = "finished"
    events: list[Event] = field(default_factory=list, repr=False)

    def history(self, metric: str = "cost", data: str = "training") -> list[float]:
        """The metric in each event of the type `data`."""
        scores = [event.metrics for event in self.events if event.type == data]
        if not any(metric in metrics for metrics in scores):
            known = sorted({f"{name!r} of {e.type!r}" for e in self.events for name in e.metrics})
            raise KeyError(f"the run has no {metric!r} of {data!r}; it has {', '.join(known)}")
        return [metrics.get(metric, math.nan) for metrics in scores]


Callback = Callable[[Event], object]


def train(
    config: Path | None = None, *, on_event: Callback | Iterable[Callback] = (), **flags: object
) -> Run:
    """Trains as `paddle train` does, with its flags as keyword arguments.

    Ctrl-C, or an exception in a callback, stops the run with a checkpoint and is then raised.
    """
    if flags.get("job", "train") != "train":
        raise _core.Error(f"job is {flags['job']!r}; paddle.train only trains")
    callbacks = [on_event] if callable(on_event) else list(on_event)
    run = Run()

    def on_record(line: bytes) -> None:
        event = _event_of(json.loads(line))
        if event.type not in _EVENT_TYPES:
            return
        run.events.append(event)
        if event.type == "end":
            run.status = event.record["status"]
        for callback in callbacks:
            callback(event)

    try:
        with as_the_command():
            status = _core.train(words({"config": config, **flags}), parse_config, on_record)
    except StopTraining:
        if run.events[-1].type != "end":
            run.status = "interrupted"
        return run
    if status > _ENDED_BY_SIGNAL:
        signal.raise_signal(status - _ENDED_BY_SIGNAL)  # now for the program's own handler
    return run
