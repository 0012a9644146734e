"""A config or a saved model as a layer, to fine-tune or to look into."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from paddle._core import Model, Operation
from paddle.dygraph.layers import Layer
from paddle.trainer.config_parser import parse_config

__all__ = ["ConfigLayer"]

_Outputs = str | Sequence[str]


class ConfigLayer(Layer):
    """Of a config; or, with its values, of a model file, a pass folder or a save folder.

    It computes the layers `outputs`, by default the config's, from the data layers that those need.
    Its parameters have the config's names and attributes.
    """

    def __init__(
        self, model: str | os.PathLike[str] | Model, config_args: str = "", outputs: _Outputs = ()
    ) -> None:
        super().__init__()
        if not isinstance(model, Model):
            model = Model.open(os.fspath(model), config_args, parse_config)
        self._model = model
        self._outputs = outputs
        self._parts: dict[tuple[str, ...], tuple[Operation, list[str]]] = {}
        # Not as attributes, since a config may name one "forward".
        self._parameters.update(model.parameters)
        self._part(outputs)

    @property
    def layer_names(self) -> list[str]:
        return [layer.name for layer in self._model.config.model_config.layers]

    def input_names(self, outputs: _Outputs = ()) -> list[str]:
        return self._part(outputs or self._outputs)[0].input_names

    def forward(self, *inputs: Any, outputs: _Outputs = (), **named: Any) -> Any:
        """The inputs come in the order of `input_names`, or by name. `outputs` asks for other
        layers than the usual ones. Several give a tuple."""
        operation, weights = self._part(outputs or self._outputs)
        names = operation.input_names
        if len(inputs) > len(names) or named.keys() != set(names[len(inputs) :]):
            raise TypeError(
                f"the model is given {len(inputs)} inputs and {list(named)}; expected {names}"
            )
        return operation(
            *inputs,
            *(named[name] for name in names[len(inputs) :]),
            *(self._parameters[name] for name in weights),
            training=self.training,
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a model file with the present values, as `paddle predict` takes it."""
        # The model writes its own parameters, so it borrows the values of any that replace them.
        replaced = [
            (own, own.numpy(), np.asarray(self._parameters[name]).reshape(own.shape))
            for name, own in self._model.parameters.items()
            if self._parameters[name] is not own
        ]
        try:
            for own, _, present in replaced:
                own.set_value(present)
            self._model.save(os.fspath(path))
        finally:
            for own, former, _ in replaced:
                own.set_value(former)

    def _part(self, outputs: _Outputs) -> tuple[Operation, list[str]]:
        key = (outputs,) if isinstance(outputs, str) else tuple(outputs)
        if key not in self._parts:
            self._parts[key] = self._model.operation(key)
        return self._parts[key]
