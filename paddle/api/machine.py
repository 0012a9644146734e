"""A network to run by hand, forward and backward."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from paddle import _core
from paddle.api._calls import Path, as_the_command, words
from paddle.trainer.config_parser import parse_config


@dataclass
class Argument:
    """The rows of a batch, and where its sequences start, with the row count last.

    `value` is a matrix of floats, a vector of ids or keys, or for an input a SciPy sparse matrix.
    """

    value: Any
    sequence_starts: Any = None
    subsequence_starts: Any = None


def _integers(values: ArrayLike, what: str) -> NDArray[np.int64]:
    array = np.asarray(values)
    if array.size and array.dtype.kind not in "iu":
        raise _core.Error(f"{what} holds {array.dtype}; expected integers")
    return np.ascontiguousarray(array.reshape(-1), np.int64)


def _rows(values: ArrayLike) -> NDArray[np.float32]:
    array = np.ascontiguousarray(values, np.float32)
    return array.reshape(len(array), int(np.prod(array.shape[1:])))


def _value_parts(name: str, value: Any) -> dict[str, Any]:
    if hasattr(value, "tocsr"):
        sparse = value.tocsr()
        return {
            "values": _rows(sparse.data),
            "offsets": _integers(sparse.indptr, name),
            "columns": _integers(sparse.indices, name),
            "width": sparse.shape[1],
        }
    array = np.asarray(value)
    if array.dtype.kind == "U" and array.ndim == 1:
        return {"ids": np.arange(len(array), dtype=np.int64), "texts": array.tolist()}
    if array.dtype.kind not in "biuf" or array.ndim == 0:
        raise _core.Error(f"{name} is {value!r:.40}; expected an array of numbers or of keys")
    if array.dtype.kind in "iu" and array.shape[1:] in ((), (1,)):
        return {"ids": _integers(array, name)}
    return {"values": _rows(array)}


def _parts_of(layer: str, given: Any) -> dict[str, Any]:
    argument = given if isinstance(given, Argument) else Argument(given)
    parts = _value_parts(f"the input {layer!r}", argument.value)
    for level in ("sequence_starts", "subsequence_starts"):
        if (starts := getattr(argument, level)) is not None:
            parts[level] = _integers(starts, f"{level} of {layer!r}")
    return parts


def _argument_of(parts: Mapping[str, _core.HostArray]) -> Argument:
    arrays = {name: np.asarray(part) for name, part in parts.items()}
    vectors = {name: array[:, 0] for name, array in arrays.items() if name != "values"}
    return Argument(vectors.pop("ids", arrays.get("values")), **vectors)


def _expect_among(given: Mapping[str, Any], known: Sequence[str], kind: str) -> None:
    if unknown := [name for name in given if name not in known]:
        raise _core.Error(f"there is no {kind} {unknown[0]!r}; expected one of {list(known)}")


class Parameter:
    """A weight of a machine. Its arrays are the engine's own memory."""

    def __init__(self, name: str, own: _core.MachineParameter) -> None:
        self.name = name
        self.is_static = own.is_static()
        self._own = own

    @property
    def value(self) -> NDArray[np.float32]:
        """Of a table that grows, a copy that cannot be changed."""
        array: NDArray[np.float32] = np.asarray(self._own.value())
        array.flags.writeable = not self._own.grows()
        return array

    @value.setter
    def value(self, values: ArrayLike) -> None:
        self.value[...] = values

    @property
    def grad(self) -> NDArray[np.float32]:
        """The sum since `clear_gradients`. Ask again after each backward pass."""
        if self.is_static:
            raise _core.Error(f"parameter {self.name!r} is static, so it has no gradient")
        return np.asarray(self._own.gradient())

    @grad.setter
    def grad(self, values: ArrayLike) -> None:
        self.grad[...] = values


class GradientMachine:
    """The network of a config with random parameters, or that of a saved `model` with its own."""

    def __init__(
        self,
        config: Path | None = None,
        *,
        model: Path | None = None,
        config_args: str | Mapping[str, object] | None = None,
        seed: int | None = None,
        optimize: bool = True,
        trainer_count: int | None = None,
    ) -> None:
        if config is None and model is None:
            raise _core.Error("a GradientMachine needs a config, a model or both")
        flags = {"config": config, "init_model_path": model, "config_args": config_args}
        settings = {"seed": seed, "optimize": optimize, "trainer_count": trainer_count}
        with as_the_command():
            self._machine = _core.Machine(words({**flags, **settings}), parse_config)
        self.input_names = self._machine.input_names()
        self.output_names = self._machine.output_names()
        self.parameters = {
            name: Parameter(name, own) for name, own in self._machine.parameters().items()
        }

    def forward(self, inputs: Mapping[str, Any], train: bool = False) -> dict[str, Argument]:
        """Takes an array or an Argument for each input. Only a training pass has a backward."""
        _expect_among(inputs, self.input_names, "input")
        if absent := [name for name in self.input_names if name not in inputs]:
            raise _core.Error(f"the input {absent[0]!r} is missing; expected {self.input_names}")
        batch = [_parts_of(name, inputs[name]) for name in self.input_names]
        outputs = map(_argument_of, self._machine.forward(batch, train))
        return dict(zip(self.output_names, outputs, strict=True))

    def backward(
        self,
        callback: Callable[[Parameter], object] | None = None,
        output_grads: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        """Adds to the gradients, from the costs and from `output_grads`.

        `callback` gets each trained parameter as soon as its last use is done, and may change it.
        """
        given = output_grads or {}
        _expect_among(given, self.output_names, "output")
        gradients = [_rows(given[name]) if name in given else None for name in self.output_names]
        by_name = None if callback is None else lambda name: callback(self.parameters[name])
        self._machine.backward(gradients, by_name)

    def clear_gradients(self) -> None:
        self._machine.clear_gradients()

    def layer_output(self, name: str) -> Argument:
        """Any layer's output in the last forward pass."""
        return _argument_of(self._machine.layer_output(name))

    def reset_state(self) -> None:
        """From now on recurrent layers go on from batch to batch. The next starts afresh."""
        self._machine.reset_state()

    def get_state(self) -> _core.MachineState:
        return self._machine.state()

    def set_state(self, state: _core.MachineState) -> None:
        self._machine.set_state(state)

    def save(self, path: Path) -> None:
        """Writes a model file."""
        self._machine.save(os.fsdecode(path))
