"""The base of every eager model."""

import collections
import copy
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from paddle._core import Operation, Parameter, Tensor
from paddle.dygraph import job, unique_name
from paddle.dygraph.initializer import Constant, Initializer, Xavier
from paddle.dygraph.param_attr import AttrLike, as_param_attr, expect_float32, make_parameter

__all__ = ["Layer"]

# In a loaded state, this entry maps the dotted names to the parameters' own.
NAME_TABLE = "StructuredToParameterName@@"

_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])")
_Hook = Callable[..., Any]
_L = TypeVar("_L", bound="Layer | None")
_P = TypeVar("_P", bound=Parameter | None)


class HookHandle:
    def __init__(self, hooks: dict["HookHandle", _Hook], hook: _Hook) -> None:
        if not callable(hook):
            raise TypeError(f"the hook is {hook!r}; expected a function")
        self._hooks = hooks
        hooks[self] = hook

    def remove(self) -> None:
        self._hooks.pop(self, None)


def _dotted(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class Layer:
    """Holds parameters and other layers, as attributes. A subclass defines `forward`."""

    def __init__(self, name_scope: str | None = None, dtype: Any = "float32") -> None:
        if name_scope is None:
            name_scope = _WORD_START.sub("_", type(self).__name__).lower()
        self.training = True
        self._full_name = unique_name.generate(name_scope)
        self._dtype = dtype
        self._built = False
        # What these two register is an ordinary attribute too, so that reading it runs no code.
        self._parameters: dict[str, Parameter | None] = {}
        self._sub_layers: dict[str, Layer | None] = {}
        self._forward_pre_hooks: dict[HookHandle, _Hook] = {}
        self._forward_post_hooks: dict[HookHandle, _Hook] = {}

    def __deepcopy__(self, memo: dict[int, Any]) -> "Layer":
        # Operations hold no weights, so the copy shares them.
        memo |= {id(each): each for each in vars(self).values() if isinstance(each, Operation)}
        twin = memo[id(self)] = object.__new__(type(self))
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin

    def full_name(self) -> str:
        return self._full_name

    def train(self) -> None:
        self.training = True
        for layer in self._children():
            layer.train()

    def eval(self) -> None:
        self.training = False
        for layer in self._children():
            layer.eval()

    # Calling

    def __call__(self, *inputs: Any, **kwargs: Any) -> Any:
        if self._forward_pre_hooks:
            for hook in tuple(self._forward_pre_hooks.values()):  # a hook may remove itself
                if (result := hook(self, inputs)) is not None:
                    inputs = result if isinstance(result, tuple) else (result,)
        if not self._built:
            self._build_once(*inputs, **kwargs)
            job.broadcast(parameter for _, parameter in self.named_parameters())
            self._built = True
        output = self.forward(*inputs, **kwargs)
        if self._forward_post_hooks:
            for hook in tuple(self._forward_post_hooks.values()):
                if (result := hook(self, inputs, output)) is not None:
                    output = result
        return output

    def _build_once(self, *inputs: Any, **kwargs: Any) -> None:
        """The place to make parameters whose shapes depend on the first inputs."""

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define forward")

    def backward(self, *inputs: Any) -> None:
        raise ValueError("a layer has no backward; call it on the loss")

    def register_forward_pre_hook(self, hook: _Hook) -> HookHandle:
        """A result of `hook(layer, inputs)` other than None replaces the inputs."""
        return HookHandle(self._forward_pre_hooks, hook)

    def register_forward_post_hook(self, hook: _Hook) -> HookHandle:
        """A result of `hook(layer, inputs, output)` other than None replaces the output."""
        return HookHandle(self._forward_post_hooks, hook)

    # Making and registering

    def create_parameter(
        self,
        shape: Sequence[int],
        attr: AttrLike = None,
        dtype: Any = "float32",
        is_bias: bool = False,
        default_initializer: Initializer | None = None,
    ) -> Any:
        """A parameter, which assigning then registers; or None if `attr` is False."""
        if attr is False:
            return None
        expect_float32(dtype or self._dtype)
        initializer = default_initializer or (Constant() if is_bias else Xavier())
        name = self._new_name("b" if is_bias else "w")
        return make_parameter(shape, as_param_attr(attr), name, initializer)

    def create_variable(
        self, name: str | None = None, persistable: bool | None = None, dtype: Any = None
    ) -> Tensor:
        """An empty tensor, named after this layer."""
        variable = Tensor(np.zeros(0, dtype or self._dtype))
        variable.name = f"{self._full_name}.{name}" if name else self._new_name("_generated_var")
        variable.persistable = bool(persistable)
        return variable

    def add_parameter(self, name: str, parameter: _P) -> _P:
        self._expect(name, parameter, Parameter)
        self._register("_parameters", name, parameter)
        return parameter

    def add_sublayer(self, name: str, sublayer: _L) -> _L:
        self._expect(name, sublayer, Layer)
        self._register("_sub_layers", name, sublayer)
        return sublayer

    def __setattr__(self, name: str, value: Any) -> None:
        own = self.__dict__
        if isinstance(getattr(type(self), name, None), property):
            object.__setattr__(self, name, value)
        elif isinstance(value, Parameter) or name in own.get("_parameters", ()):
            self.add_parameter(name, value)
        elif isinstance(value, Layer) or name in own.get("_sub_layers", ()):
            self.add_sublayer(name, value)
        else:
            object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        for registry in ("_parameters", "_sub_layers"):
            self.__dict__.get(registry, {}).pop(name, None)

    def _new_name(self, kind: str) -> str:
        return unique_name.generate(f"{self._full_name}.{kind}")

    def _expect(self, name: str, value: object, kind: type) -> None:
        if not isinstance(name, str):
            raise TypeError(f"the name is {name!r}; expected a str")
        if value is not None and not isinstance(value, kind):
            raise TypeError(
                f"'{name}' of {type(self).__name__} is given a {type(value).__name__}; "
                f"expected a {kind.__name__} or None"
            )

    def _register(self, registry: str, name: str, value: object) -> None:
        own = self.__dict__
        if registry not in own:
            raise ValueError(f"{type(self).__name__} sets '{name}' before super().__init__()")
        own["_sub_layers" if registry == "_parameters" else "_parameters"].pop(name, None)
        own[registry][name] = own[name] = value

    # Listing

    def parameters(self, include_sublayers: bool = True) -> list[Parameter]:
        return [each for _, each in self.named_parameters(include_sublayers=include_sublayers)]

    def sublayers(self, include_sublayers: bool = True) -> list["Layer"]:
        return [each for _, each in self.named_sublayers(include_sublayers=include_sublayers)]

    def named_parameters(
        self, prefix: str = "", include_sublayers: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """A shared one comes once, under its first name."""
        seen = set()
        for path, layer in self.named_sublayers(prefix, include_sublayers, include_self=True):
            for name, parameter in layer._parameters.items():
                if parameter is not None and id(parameter) not in seen:
                    seen.add(id(parameter))
                    yield _dotted(path, name), parameter

    def named_sublayers(
        self, prefix: str = "", include_sublayers: bool = True, include_self: bool = False
    ) -> Iterator[tuple[str, "Layer"]]:
        """Each before those that it holds. A shared one comes once, under its first name."""
        if include_self:
            yield prefix, self
        if include_sublayers:
            yield from self._descendants(prefix, {id(self)})

    def _children(self) -> list["Layer"]:
        return [layer for layer in self._sub_layers.values() if layer is not None]

    def _descendants(self, prefix: str, seen: set[int]) -> Iterator[tuple[str, "Layer"]]:
        for name, layer in self._sub_layers.items():
            if layer is not None and id(layer) not in seen:
                seen.add(id(layer))
                yield _dotted(prefix, name), layer
                yield from layer._descendants(_dotted(prefix, name), seen)

    def clear_gradients(self) -> None:
        # This runs at every step, so it makes no names and no sets.
        for parameter in self._parameters.values():
            if parameter is not None and not parameter.stop_gradient:
                parameter.clear_gradient()
        for layer in self._sub_layers.values():
            if layer is not None:
                layer.clear_gradients()

    # State

    def state_dict(
        self,
        destination: dict[str, Parameter] | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
    ) -> dict[str, Parameter]:
        """The parameters themselves, by dotted name. A shared one is under each of its names."""
        state = collections.OrderedDict() if destination is None else destination
        for name, parameter in self._parameters.items():
            if parameter is not None:
                state[structured_name_prefix + name] = parameter
        for name, layer in self._sub_layers.items() if include_sublayers else ():
            if layer is not None:
                state.update(layer.state_dict(None, True, f"{structured_name_prefix}{name}."))
        return state

    def set_dict(
        self,
        state: Mapping[str, Any],
        include_sublayers: bool = True,
        use_structured_name: bool = True,
    ) -> None:
        """Takes copies of all values or, on an error, of none. Without `use_structured_name`, the
        keys are the parameters' own names."""
        own = self.state_dict(include_sublayers=include_sublayers)
        pairs = [(key if use_structured_name else each.name, each) for key, each in own.items()]
        if missing := [key for key, _ in pairs if key not in state]:
            raise RuntimeError(f"the state has no entry for {_some_of(missing)}")
        values = [np.asarray(state[key], np.float32) for key, _ in pairs]
        for (key, parameter), value in zip(pairs, values, strict=True):
            if list(value.shape) != parameter.shape:
                raise ValueError(
                    f"the state's '{key}' has the shape {list(value.shape)}; "
                    f"expected {parameter.shape}"
                )
        used = {NAME_TABLE, *(key for key, _ in pairs)}
        if unused := [key for key in state if key not in used]:
            warnings.warn(f"the layer has no use for the state's {_some_of(unused)}", stacklevel=2)
        for (_, parameter), value in zip(pairs, values, strict=True):
            parameter.set_value(value)

    def load_dict(
        self,
        state: Mapping[str, Any],
        include_sublayers: bool = True,
        use_structured_name: bool = True,
    ) -> None:
        """Another name for `set_dict`."""
        self.set_dict(state, include_sublayers, use_structured_name)


def _some_of(keys: list[str], most: int = 20) -> str:
    rest = f" and {len(keys) - most} more" if len(keys) > most else ""
    return ", ".join(map(repr, keys[:most])) + rest
