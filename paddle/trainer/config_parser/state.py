"""What the running config has said so far."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from typing import Any

from paddle import _core
from paddle.trainer.config_parser.diagnostics import ConfigError

# A config message by field name. None leaves a field unset.
Fields = dict[str, Any]


ROOT_MODEL = "root"


class OpenGroup:
    """A recurrent group whose step is being written."""

    def __init__(
        self, name: str, full_name: str, out_links: list[str], generator: Fields | None
    ) -> None:
        self.name = name
        self.full_name = full_name
        self.out_links = out_links
        self.generator = generator
        # The layer objects outside it that it reads: its inputs and boot layers.
        self.sources: list[Any] = []


class ConfigState:
    def __init__(self, arguments: dict[str, str]) -> None:
        self.arguments = arguments
        self.arguments_read: set[str] = set()
        # The config file and those that it is importing, outermost first.
        self.running_files: list[str] = []

        self.builder = _core.ModelBuilder()
        self.sub_model = ROOT_MODEL
        self.sub_models_begun = {ROOT_MODEL}
        self.suffixes_names = False
        self.groups: list[OpenGroup] = []  # outermost first
        # The sub-models whose inputs have been listed.
        self.have_inputs: set[str] = set()
        self.first_layer: _core.Message | None = None
        self.has_weighted_layers = False
        self.names_made: Counter[str] = Counter()
        self.default_device: int | None = None
        # The builder applies these to every parameter.
        self.update_defaults: Fields = {}
        # These apply only where no layer or attribute has a rule of its own.
        self.initial_defaults: Fields = {
            "initial_mean": 0.0,
            "initial_std": 0.01,
            "initial_strategy": 0,
            "initial_smart": False,
        }

        self.trainer: Fields = {"config_files": []}
        self.optimization: Fields = {
            "algorithm": "async_sgd",
            "batch_size": 1,
            "learning_method": "momentum",
            "learning_rate": 1.0,
            "learning_rate_schedule": "poly",
        }
        # Those of them that a parameter's own learning method has given.
        self.required_settings: Fields = {}

    def full_name(self, name: str) -> str:
        """A layer's or evaluator's name, with the suffix of its group, or its sub-model's if on."""
        return self._name_inside(self.groups, name)

    def outer_name(self, name: str) -> str:
        """The full name of a layer just outside the innermost group."""
        return self._name_inside(self.groups[:-1], name)

    def _name_inside(self, groups: list[OpenGroup], name: str) -> str:
        if groups:
            suffix = f"@{groups[-1].full_name}"
            return name if name.endswith(suffix) else name + suffix
        if self.suffixes_names and self.sub_model != ROOT_MODEL and "@" not in name:
            return f"{name}@{self.sub_model}"
        return name

    def add_layer(self, fields: Fields) -> _core.Message:
        if not fields["inputs"] and fields["type"] not in ("data", "agent"):
            # The builder would connect it to the layer before, as a text config expects.
            raise ConfigError(f"layer {fields['name']!r} has no inputs")
        inputs = [
            {**item, "input_layer_name": self.full_name(item["input_layer_name"])}
            for item in fields["inputs"]
        ]
        fields = {**fields, "name": self.full_name(fields["name"]), "inputs": inputs}
        added = self.builder.add_layer(given(device=self.default_device) | given(**fields))
        self.first_layer = self.first_layer or added
        self.has_weighted_layers |= any(item.input_parameter_name for item in added.inputs)
        return added

    def finish(self) -> _core.Message:
        if self.sub_model != ROOT_MODEL:
            raise ConfigError(f"sub-model {self.sub_model!r} has no SubModelEnd()")
        model = self.builder.finish()
        if any(parameter.sparse_remote_update for parameter in model.parameters):
            self.optimization["use_sparse_remote_updater"] = True
        whole = {**self.trainer, "model_config": model, "opt_config": self.optimization}
        return _core.Message("TrainerConfig", whole)


_running: list[ConfigState] = []


def current() -> ConfigState:
    if not _running:
        raise ConfigError("no config is running; pass the file or function to parse_config()")
    return _running[-1]


@contextlib.contextmanager
def running(state: ConfigState) -> Iterator[None]:
    _running.append(state)
    try:
        yield
    finally:
        _running.pop()


def given(**fields: Any) -> Fields:
    """The fields that are not None."""
    return {name: value for name, value in fields.items() if value is not None}


def as_list(items: object) -> list[Any]:
    """For the many arguments that take one item or several. In Python 2 `map` gave a list."""
    return list(items) if isinstance(items, list | tuple | Iterator) else [items]
