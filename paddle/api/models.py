"""`paddle predict` on data in memory, which its own readers get as files in memory."""

import contextlib
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import IO, Any

import numpy as np

from paddle import _core
from paddle.api._calls import Path, as_the_command, words
from paddle.trainer.config_parser import parse_config


@contextlib.contextmanager
def _file_in_memory(name: str) -> Iterator[tuple[IO[bytes], str]]:
    """An open file and its path, which errors call `name`."""
    with open(os.memfd_create("input"), "wb") as file:
        path = f"/proc/self/fd/{file.fileno()}"
        try:
            yield file, path
        except _core.Error as error:
            raise _core.Error(re.sub(rf"{path}\b", lambda _: name, str(error))) from None


def _plain(value: Any) -> Any:
    """A cell as JSON can hold it. What NumPy and pandas call missing becomes null."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind != "M":
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return None if value != value else value
    if value is None or isinstance(value, str | int):
        return value
    text = os.fsdecode(value) if isinstance(value, bytes | os.PathLike) else str(value)
    return None if text in ("NaT", "<NA>") else text


def _rows_of(columns: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    for name, column in columns.items():
        if isinstance(column, str) or not hasattr(column, "__len__"):
            raise _core.Error(
                f"column {name!r} is {column!r:.40}; expected a list. Give one row as [row]"
            )
    if len(lengths := {len(column) for column in columns.values()}) > 1:
        raise _core.Error(f"the columns have the lengths {sorted(lengths)}; expected one")
    return (dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True))


def _are_blocks(columns: Collection[Any]) -> bool:
    """Whether all are arrays of numbers, and some have more than one for each row."""
    arrays = [c for c in columns if isinstance(c, np.ndarray) and c.dtype.kind in "biuf"]
    return len(arrays) == len(columns) and any(array.ndim > 1 for array in arrays)


def _label(name: str) -> str:
    return f"the array {name!r}" if name else "the array"


def _numbers(name: str, values: Any) -> Any:
    """An array that the engine can read where it lies."""
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise _core.Error(f"{_label(name)} holds {array.dtype}; expected numbers")
    return np.require(array, array.dtype.newbyteorder("="), ["C", "A"])


class Model:
    """A saved model that is ready to predict. Threads may share one; their calls take turns."""

    def __init__(self, path: Path, **flags: object) -> None:
        with as_the_command():
            self._model = _core.LoadedModel(words({"model": path, **flags}), parse_config)

    def predict(self, data: Any) -> dict[str, Any]:
        """The fields that `paddle predict` writes, by name: arrays of numbers, or lists.

        `data` is rows of raw columns (dicts), a dict of columns, a data frame, an array, a dict of
        arrays by data layer, or the path of a file.
        """
        if isinstance(data, str | os.PathLike):
            return self._model.predict([os.fsdecode(data)], "")
        if isinstance(data, np.ndarray):
            return self._predict_arrays({"": data})
        if not self._model.reads_columns():
            by_layer = isinstance(data, Mapping)
            return self._predict_arrays(data if by_layer else {"": data})
        if isinstance(data, Mapping) and _are_blocks(data.values()):
            return self._predict_arrays(data)
        return self._predict_rows(_rows_of(dict(data.items())) if hasattr(data, "items") else data)

    def _predict_rows(self, rows: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
        with _file_in_memory("the rows") as (file, path):
            for row in rows:
                if not isinstance(row, Mapping):
                    raise _core.Error(f"a row is {row!r:.40}; expected a dict of columns")
                file.write(json.dumps(_plain(row)).encode() + b"\n")
            file.flush()
            return self._model.predict([path], "jsonl")

    def _predict_arrays(self, arrays: Mapping[str, Any]) -> dict[str, Any]:
        arrays = {name: _numbers(name, values) for name, values in arrays.items()}
        if self._model.has_ports():
            return self._model.predict_ports(arrays)
        with contextlib.ExitStack() as stack:
            inputs = []
            for name, array in arrays.items():
                file, path = stack.enter_context(_file_in_memory(_label(name)))
                np.save(file, array)
                file.flush()
                inputs.append(f"{name}={path}" if name else path)
            return self._model.predict(inputs, "array")


def load(path: Path, **flags: object) -> Model:
    """Opens a model file, a pass folder or a save folder, with the flags of `paddle predict`."""
    return Model(path, **flags)
