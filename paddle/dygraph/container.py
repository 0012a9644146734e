"""Layers that only hold others, or parameters, in order."""

from collections.abc import Iterable, Iterator
from typing import Any

from paddle._core import Parameter
from paddle.dygraph.layers import Layer

__all__ = ["LayerList", "ParameterList", "Sequential"]


def _key_at(keys: Iterable[str], index: int) -> str:
    listed = list(keys)
    if not -len(listed) <= index < len(listed):
        raise IndexError(f"the index is {index}, in a list of {len(listed)}")
    return listed[index]


class Sequential(Layer):
    """Calls layers one after another. Each is given by itself, or as a pair (name, layer)."""

    def __init__(self, *layers: Layer | tuple[str, Layer]) -> None:
        super().__init__()
        for index, entry in enumerate(layers):
            name, layer = entry if isinstance(entry, tuple | list) else (str(index), entry)
            if name in self._sub_layers:
                raise ValueError(f"two layers are named '{name}'")
            self.add_sublayer(name, layer)

    def _key(self, key: int | str) -> str:
        """A number is a layer's name if there is one, as in Fluid, and otherwise its position."""
        if isinstance(key, str) or str(key) in self._sub_layers:
            return str(key)
        return _key_at(self._sub_layers, key)

    def __getitem__(self, key: int | str) -> Any:
        return self._sub_layers[self._key(key)]

    def __setitem__(self, key: int | str, layer: Layer) -> None:
        self.add_sublayer(str(key) if key == len(self) else self._key(key), layer)

    def __delitem__(self, key: int | str) -> None:
        delattr(self, self._key(key))

    def __len__(self) -> int:
        return len(self._sub_layers)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._children())

    def forward(self, input: Any) -> Any:
        for layer in self._sub_layers.values():
            if layer is not None:
                input = layer(input)
        return input


class LayerList(Layer):
    """A list whose layers are registered, under their positions."""

    def __init__(self, sublayers: Iterable[Layer] | None = None) -> None:
        super().__init__()
        self.extend(sublayers or ())

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return LayerList(list(self)[index])
        return self._sub_layers.get(str(index)) or self._sub_layers[self._key(index)]

    def __setitem__(self, index: int, sublayer: Layer) -> None:
        self.add_sublayer(self._key(index), sublayer)

    def __delitem__(self, index: int | slice) -> None:
        layers = list(self)
        del layers[index]
        self._replace_all(layers)

    def __len__(self) -> int:
        return len(self._sub_layers)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._sub_layers.values())

    def append(self, sublayer: Layer) -> "LayerList":
        self.add_sublayer(str(len(self)), sublayer)
        return self

    def extend(self, sublayers: Iterable[Layer]) -> "LayerList":
        for sublayer in list(sublayers):
            self.append(sublayer)
        return self

    def insert(self, index: int, sublayer: Layer) -> None:
        self._expect(str(index), sublayer, Layer)
        layers = list(self)
        layers.insert(index, sublayer)
        self._replace_all(layers)

    def _key(self, index: int) -> str:
        return _key_at(self._sub_layers, index)

    def _replace_all(self, layers: list[Layer]) -> None:
        for name in list(self._sub_layers):
            delattr(self, name)
        self.extend(layers)


class ParameterList(Layer):
    """A list whose parameters are registered, under their positions."""

    def __init__(self, parameters: Iterable[Parameter] | None = None) -> None:
        super().__init__()
        for parameter in parameters or ():
            self.append(parameter)

    def __getitem__(self, index: int) -> Any:
        return self._parameters[_key_at(self._parameters, index)]

    def __setitem__(self, index: int, parameter: Parameter) -> None:
        self.add_parameter(_key_at(self._parameters, index), parameter)

    def __len__(self) -> int:
        return len(self._parameters)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._parameters.values())

    def append(self, parameter: Parameter) -> "ParameterList":
        self.add_parameter(str(len(self)), parameter)
        return self
