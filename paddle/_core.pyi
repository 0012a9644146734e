from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

# A message by field name. None leaves a field unset.
_Fields: TypeAlias = Mapping[str, Any]

class Error(Exception):
    """Something a user can put right."""

class Message:
    """A config message that cannot change. Its fields are attributes; repeated ones are tuples."""

    def __init__(self, type: str, fields: _Fields) -> None: ...
    def __getattr__(self, field: str) -> Any: ...
    def HasField(self, field: str) -> bool: ...
    def SerializeToString(self) -> bytes: ...

class ValueShape:
    """Channels, depth, height and width are 0 where the layer does not say."""

    @property
    def size(self) -> int: ...
    @property
    def channels(self) -> int: ...
    @property
    def depth(self) -> int: ...
    @property
    def height(self) -> int: ...
    @property
    def width(self) -> int: ...

class ModelBuilder:
    def set_model_type(self, type: str) -> None: ...
    def enter_sub_model(self, name: str) -> None: ...
    def set_parameter_defaults(self, defaults: _Fields) -> None: ...
    def set_storage_rule(self, rule: Callable[[str], _Fields] | None) -> None: ...
    def declare_parameter(self, parameter: _Fields) -> None: ...
    def add_layer(self, layer: _Fields) -> Message: ...
    def add_evaluator(self, evaluator: _Fields) -> None: ...
    def begin_group(self, group: _Fields) -> None: ...
    def add_memory(self, memory: _Fields, agent: _Fields) -> None: ...
    def set_memory_input(self, agent: str, layer: str) -> None: ...
    def end_group(self, group: _Fields) -> None: ...
    def add_input(self, layer: str) -> None: ...
    def add_output(self, layer: str) -> None: ...
    def shape_of(self, layer: str) -> ValueShape: ...
    def parameter(self, name: str) -> Message: ...
    def finish(self) -> Message: ...

def run_command(arguments: list[str], parse_config: Callable[[str, str], Message]) -> int: ...
def fit_columns(data: _Fields) -> Message: ...
def load_plugin(path: str) -> None: ...
def can_have_bias(type: str) -> bool: ...
def warn_once(text: str) -> None: ...

# What paddle/api/ stands on. Each takes a command's flags, and the function that runs a config.

_Parse: TypeAlias = Callable[[str, str], Message]
# Contiguous arrays: "values" of float32; "ids", "sequence_starts" and "subsequence_starts" of
# int64. Sparse rows also have "offsets", "columns" and a "width"; string keys have "texts".
_ArgumentParts: TypeAlias = dict[str, Any]

def train(flags: list[str], parse: _Parse, on_record: Callable[[bytes], None], /) -> int: ...

class LoadedModel:
    def __init__(self, flags: list[str], parse: _Parse, /) -> None: ...
    def reads_columns(self) -> bool: ...
    def has_ports(self) -> bool: ...
    def predict_ports(self, arrays: dict[str, Any], /) -> dict[str, Any]: ...
    def predict(self, files: list[str], format: str, /) -> dict[str, Any]: ...

class HostArray:
    """A matrix of the engine, through the buffer protocol."""

class MachineState:
    """What recurrent layers carry from one batch to the next."""

class MachineParameter:
    def is_static(self) -> bool: ...
    def grows(self) -> bool: ...
    def value(self) -> HostArray: ...
    def gradient(self) -> HostArray: ...

class Machine:
    def __init__(self, flags: list[str], parse: _Parse, /) -> None: ...
    def input_names(self) -> list[str]: ...
    def output_names(self) -> list[str]: ...
    def parameters(self) -> dict[str, MachineParameter]: ...
    def forward(self, inputs: list[_ArgumentParts], train: bool, /) -> list[_ArgumentParts]: ...
    def backward(self, grads: list[Any], callback: Callable[[str], object] | None, /) -> None: ...
    def clear_gradients(self) -> None: ...
    def layer_output(self, name: str, /) -> _ArgumentParts: ...
    def state(self) -> MachineState: ...
    def reset_state(self) -> None: ...
    def set_state(self, state: MachineState, /) -> None: ...
    def save(self, path: str, /) -> None: ...

class ProcessGroup:
    """The processes of one `mpirun`. All must make the same calls in the same order."""

    def __init__(self, timeout: float) -> None:
        """Waits for the others. One that gives no sign of life for so many seconds is an Error."""

    # These two overwrite a flat, writable array of float32.
    def sum(self, values: Any) -> None: ...
    def broadcast(self, values: Any) -> None:
        """With that of rank 0."""

    def all_gather(self, own: str) -> list[str]: ...
    def leave(self) -> None:
        """Without it, `mpirun` takes the process's end for a failure, and ends the others."""

def place_under_mpirun() -> tuple[int, int]:
    """This process's rank, and how many there are; (0, 1) without `mpirun`."""

# Eager mode. `paddle.dygraph` gives these their public names.

# What becomes a tensor where one is expected: also an array, a list or a DLPack producer.
_TensorLike: TypeAlias = Any
_Axes: TypeAlias = int | Sequence[int] | None

class Tensor:
    """Values of float32, int64 or bool, with up to 8 axes. Operators work as NumPy's do.

    The first axis may be divided into sequences. Results keep those while they keep that axis.
    Nothing ever changes memory that an array, another tensor or the tape can see: `set_value` and
    optimizers then give the tensor new memory.
    """

    # False for parameters and for what is computed from them. Set it on data to get its gradient.
    stop_gradient: bool
    name: str
    persistable: bool

    def __init__(self, value: _TensorLike, copy: bool = False) -> None:
        """Shares the memory of a writable, contiguous array of one of the three types. Any other
        floats become float32, and any other integers int64."""

    @property
    def shape(self) -> list[int]: ...
    @property
    def ndim(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def dtype(self) -> str:
        """One of "float32", "int64" and "bool"."""

    @property
    def T(self) -> Tensor: ...
    def lod(self) -> list[list[int]]:
        """The offsets of each level of sequences, outermost first. With two levels, the first
        counts sub-sequences."""

    def recursive_sequence_lengths(self) -> list[list[int]]:
        """The same as lengths."""

    def with_lengths(self, lengths: Sequence[Sequence[int]]) -> Tensor:
        """The same values in other sequences: no level, one or two. Gradients pass."""

    def numpy(self) -> Any:
        """An array of the same memory."""

    def item(self) -> Any: ...
    def set_value(self, value: _TensorLike) -> None:
        """Takes a copy of values of the same shape. The tape does not record it."""

    def detach(self) -> Tensor: ...
    def backward(self, gradient: _TensorLike | None = None) -> None:
        """Adds to the gradient of every tensor that this one came from, and frees their tape. Its
        own gradient is ones unless one is given."""

    def gradient(self) -> Any:
        """A new array, dense also for a sparse table. None until there has been a gradient."""

    @property
    def has_gradient(self) -> bool:
        """Whether one has come since it was last cleared. Optimizers skip a parameter without."""

    def set_gradient(self, value: _TensorLike) -> None: ...
    def clear_gradient(self) -> None: ...
    def astype(self, dtype: Any) -> Tensor: ...
    def reshape(self, shape: Sequence[int]) -> Tensor: ...
    def transpose(self, axes: Sequence[int]) -> Tensor: ...
    def sum(self, axis: _Axes = None, keepdims: bool = False) -> Tensor: ...
    def mean(self, axis: _Axes = None, keepdims: bool = False) -> Tensor: ...
    def max(self, axis: _Axes = None, keepdims: bool = False) -> Tensor: ...
    def min(self, axis: _Axes = None, keepdims: bool = False) -> Tensor: ...
    def argmax(self, axis: int | None = None, keepdims: bool = False) -> Tensor: ...
    def argmin(self, axis: int | None = None, keepdims: bool = False) -> Tensor: ...
    def __getitem__(self, index: Any) -> Tensor: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Tensor]: ...
    def __bool__(self) -> bool: ...
    def __float__(self) -> float: ...
    def __int__(self) -> int: ...
    def __deepcopy__(self, memo: Any) -> Tensor: ...
    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any: ...
    def __dlpack__(self, **options: Any) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    def __neg__(self) -> Tensor: ...
    def __abs__(self) -> Tensor: ...
    def __invert__(self) -> Tensor: ...
    def __add__(self, other: _TensorLike) -> Tensor: ...
    def __radd__(self, other: _TensorLike) -> Tensor: ...
    def __sub__(self, other: _TensorLike) -> Tensor: ...
    def __rsub__(self, other: _TensorLike) -> Tensor: ...
    def __mul__(self, other: _TensorLike) -> Tensor: ...
    def __rmul__(self, other: _TensorLike) -> Tensor: ...
    def __truediv__(self, other: _TensorLike) -> Tensor: ...
    def __rtruediv__(self, other: _TensorLike) -> Tensor: ...
    def __floordiv__(self, other: _TensorLike) -> Tensor: ...
    def __rfloordiv__(self, other: _TensorLike) -> Tensor: ...
    def __mod__(self, other: _TensorLike) -> Tensor: ...
    def __rmod__(self, other: _TensorLike) -> Tensor: ...
    def __pow__(self, other: _TensorLike) -> Tensor: ...
    def __rpow__(self, other: _TensorLike) -> Tensor: ...
    def __matmul__(self, other: _TensorLike) -> Tensor: ...
    def __rmatmul__(self, other: _TensorLike) -> Tensor: ...
    def __and__(self, other: _TensorLike) -> Tensor: ...
    def __rand__(self, other: _TensorLike) -> Tensor: ...
    def __or__(self, other: _TensorLike) -> Tensor: ...
    def __ror__(self, other: _TensorLike) -> Tensor: ...
    def __lt__(self, other: _TensorLike) -> Tensor: ...
    def __le__(self, other: _TensorLike) -> Tensor: ...
    def __gt__(self, other: _TensorLike) -> Tensor: ...
    def __ge__(self, other: _TensorLike) -> Tensor: ...
    def __eq__(self, other: _TensorLike) -> Tensor: ...  # type: ignore[override]
    def __ne__(self, other: _TensorLike) -> Tensor: ...  # type: ignore[override]
    def __hash__(self) -> int: ...

class Parameter(Tensor):
    """A tensor of floats that is trained. Since `==` compares values, look for one by `is`, or in
    a set or dict."""

    # The opposite of `stop_gradient`.
    trainable: bool

    def __init__(self, value: _TensorLike, attributes: _Fields = ...) -> None:
        """Copies the value. The attributes are those of a ParameterConfig, such as `name`,
        `learning_rate`, `decay_rate`, `sparse_update`, and `is_static` for one that is not trained,
        as running statistics are."""

    @property
    def attributes(self) -> Message: ...

class Operation:
    """A few short layers of a config, which a call runs as one plan and one entry of the tape.

    Make it once. It holds no weights, and plans once for each kind and width of its inputs:

        linear = Operation(
            [{"type": "fc", "size": 10, "active_type": "relu"}], [{"name": "x", "row_axes": 1}]
        )
        y = linear(x, weight, bias)

    A cost gives one column, and passes on the gradient that reaches it as any layer does. Labels,
    targets and the weights of rows get none.
    """

    def __init__(
        self,
        layers: Sequence[_Fields],
        inputs: Sequence[_Fields],
        outputs: Sequence[str] = (),
        keeps_shape: bool = False,
    ) -> None:
        """Each input becomes a data layer in front of `layers`, and has these fields:

        name: what the layers call it.
        row_axes: how many of its last axes make one row; by default all but the first. A row of
            three axes is an image, one of four a volume, and one of two an image of width 1.
        id_range: for int64, of which each value is a row. An embedding needs it.

        `outputs` name layers, or "layer:argument"; by default the last layer. An output with as
        many rows as the first input gets that input's leading axes, and then its own width or the
        axes of its image; ids get no more. With `keeps_shape` it gets that input's whole shape.
        """

    def __call__(self, *operands: _TensorLike, training: bool = True) -> Any:
        """The operands are the inputs and then the weights, in the order of their first use: each
        layer's in the order of its inputs, and then its bias. A weight is any tensor of the right
        size; if it and its config both have two axes, they must agree.

        In training, dropout draws and running statistics are replaced. Gradients flow in either
        mode. Call it in either mode too, so that a trace sees it. Returns a tensor or, for several
        outputs, a tuple.
        """

    def config_for(self, *inputs: _TensorLike) -> Message:
        """The completed ModelConfig for such inputs. Its `parameters` describe the weights."""

    @property
    def input_names(self) -> list[str]: ...

class ImportedOperator:
    """An operator of docs/import-graph.md, as the layers that a converted model has for it."""

    def __init__(
        self,
        op: str,
        inputs: Sequence[tuple[Sequence[int], bool] | int | None],
        attributes: Mapping[str, Any],
    ) -> None:
        """Each input is a tensor's shape and whether it holds ids, a length, or absent."""

    def __call__(self, operands: Sequence[Tensor]) -> list[Tensor]:
        """The operands are the inputs that are tensors."""

class Model:
    """A whole config with its parameters. A table that grows stays inside it, untrained."""

    def __init__(self, config: Message) -> None:
        """From a TrainerConfig. The parameters start as it says."""

    @staticmethod
    def open(path: str, arguments: str, parse_config: Callable[[str, str], Message]) -> Model:
        """From a config of any kind; or, with its values, from a model file, a pass folder or a
        save folder. `parse_config` runs a Python config."""

    @property
    def config(self) -> Message:
        """The TrainerConfig, with its model completed."""

    @property
    def parameters(self) -> dict[str, Parameter]:
        """By the config's names, in its order."""

    def load(self, path: str) -> list[str]:
        """Takes values from a saved model of any form, and returns the names that it lacks."""

    def save(self, path: str, settings: _Fields = ...) -> None:
        """Writes a model file. `settings` are fields of a TrainerConfig, merged into its own."""

    def save_config(self, path: str, settings: _Fields = ...) -> None:
        """Writes the config alone, as text."""

    def operation(self, outputs: Sequence[str] = ()) -> tuple[Operation, list[str]]:
        """The part that computes these layers, by default the config's outputs, and the names of
        the parameters to call it with. It has only the inputs that it needs: `input_names`."""

class Optimizer:
    """The trainer's own update rules, on eager parameters."""

    # The rate of the next step, which each parameter's own `learning_rate` multiplies.
    learning_rate: float

    def __init__(
        self, settings: _Fields, parameters: Sequence[Parameter], defaults: _Fields = ...
    ) -> None:
        """`settings` are those of an OptimizationConfig, without a schedule or averaging.
        `defaults` are attributes for the parameters that lack them, such as `momentum`."""

    def step(self) -> None:
        """Updates each trainable parameter that has a gradient. The gradients stay."""

    def clear_gradients(self) -> None: ...
    def catch_up(self) -> None:
        """Applies the decay that untouched rows of sparse tables owe. `state` does so first."""

    def state(self) -> list[dict[str, Tensor]]:
        """For each parameter: copies of its state, and in "steps" its count of steps."""

    def set_state(self, state: Sequence[Mapping[str, _TensorLike]]) -> None:
        """An Error, and no change, unless the names and sizes are those that `state` gives."""

def elementwise(function: str, *operands: _TensorLike) -> Tensor:
    """A function of the layer type `tensor_elementwise`, with NumPy's broadcasting."""

def matmul(
    x: _TensorLike, y: _TensorLike, transpose_x: bool = False, transpose_y: bool = False
) -> Tensor: ...
def concat(input: Sequence[_TensorLike], axis: int = 0) -> Tensor: ...
def softmax(x: _TensorLike, axis: int = -1) -> Tensor: ...
def set_grad_enabled(enabled: bool) -> bool:
    """For the calling thread. Returns what it was."""

def seed(value: int) -> None:
    """Restarts the stream that dropout, sampling layers and `next_seed` draw from."""

def next_seed() -> int:
    """A number from that stream, such as for `numpy.random.default_rng`."""

def trace(
    run: Callable[..., Sequence[Tensor]],
    example: Mapping[str, Tensor],
    names: Callable[[], Mapping[str, Tensor]],
) -> Model:
    """Records `run(*example.values())`. `names` then gives those of the parameters."""
