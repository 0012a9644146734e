"""libpaddle_capi.so, through ctypes. scripts/check_install.sh uses it from C."""

import ctypes
import subprocess
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_char_p, c_int, c_uint64, c_void_p
from pathlib import Path

import numpy as np
import pytest

from paddle import Argument, GradientMachine, load

NULLPTR, OUT_OF_RANGE, PROTOBUF_ERROR, NOT_SUPPORTED, UNDEFINED = 1, 2, 3, 4, -1
CLASSIFIER = """
layers { name: "x" type: "data" size: 3 }
layers { name: "label" type: "data" size: 2 }
layers { name: "hidden" type: "fc" size: 4 input: "x" active_type: "tanh" }
layers { name: "guess" type: "fc" size: 2 active_type: "softmax" }
layers { type: "cross_entropy" input: ["guess", "label"] }
"""
X = np.float32([[1, 0, 2], [0, -1, 0]])


class Api:
    """Calls `paddle_<name>`. Integers go as uint64_t, and arrays as pointers."""

    def __init__(self, command):
        self.command = command
        self.library = ctypes.CDLL(Path(command.binary).parents[1] / "lib/libpaddle_capi.so")
        self.library.paddle_last_error.restype = c_char_p

    def call(self, name, *arguments, result=c_int):
        def convert(value):
            if isinstance(value, np.ndarray):
                return value.ctypes.data_as(c_void_p)
            if isinstance(value, str | Path):
                return str(value).encode()
            return c_uint64(value) if isinstance(value, int) else value

        function = ctypes.CFUNCTYPE(result)((f"paddle_{name}", self.library))
        return function(*map(convert, arguments))

    def ok(self, name, *arguments):
        assert self.call(name, *arguments) == 0, self.error()

    def error(self):
        return self.library.paddle_last_error().decode()

    def create(self, name, *arguments):
        return c_void_p(self.call(name, *arguments, result=c_void_p))

    def vector(self, values):
        return self.create("ivector_create", np.int32(values), len(values), True, False)

    def inputs(self, value, *levels):
        arguments = self.create("arguments_create_none")
        self.ok("arguments_resize", arguments, 1)
        if isinstance(value, list):
            self.ok("arguments_set_ids", arguments, 0, self.vector(value))
        elif isinstance(value, np.ndarray):
            matrix = self.create("matrix_create", *value.shape, False)
            self.ok("matrix_set_value", matrix, value)
            self.ok("arguments_set_value", arguments, 0, matrix)
            self.ok("matrix_destroy", matrix)
        else:
            self.ok("arguments_set_value", arguments, 0, value)
        for level, starts in enumerate(levels):
            self.ok("arguments_set_sequence_start_pos", arguments, 0, level, self.vector(starts))
        return arguments

    def values(self, arguments, slot=0):
        matrix, height, width = self.create("matrix_create_none"), c_uint64(), c_uint64()
        self.ok("arguments_get_value", arguments, slot, matrix)
        self.ok("matrix_get_shape", matrix, byref(height), byref(width))
        values = np.empty((height.value, width.value), np.float32)
        self.ok("matrix_get_value", matrix, values)
        return values

    def integers(self, getter, *arguments):
        vector, size = self.create("ivector_create_none"), c_uint64()
        values = ctypes.POINTER(c_int)()
        self.ok(getter, *arguments, vector)
        self.ok("ivector_get_size", vector, byref(size))
        self.ok("ivector_get", vector, byref(values))
        return values[: size.value]

    def forward(self, machine, inputs):
        outputs = self.create("arguments_create_none")
        self.ok("gradient_machine_forward", machine, inputs, outputs, False)
        return outputs

    def predict(self, machine, *inputs):
        return self.values(self.forward(machine, self.inputs(*inputs)))

    def refusal(self, machine, inputs):
        outputs = self.create("arguments_create_none")
        assert self.call("gradient_machine_forward", machine, inputs, outputs, False) == UNDEFINED
        return self.error()

    def save(self, layers, name="net"):
        """A machine of Python's with random parameters, and its model file."""
        config = self.command.write(f"{name}.pbtxt", f"model_config {{ {layers} }}")
        twin = GradientMachine(config, trainer_count=1)
        twin.save(path := config.with_suffix(".paddle"))
        return twin, path

    def open(self, path, layers=None):
        machine = c_void_p()
        self.ok("gradient_machine_create_from_path", byref(machine), path, layers)
        return machine

    def share(self, origin, config=None):
        machine = c_void_p()
        size = len(config or b"")
        self.ok("gradient_machine_create_shared_param", origin, config, size, byref(machine))
        return machine

    def binary_config(self, name):
        command = [self.command.binary, "dump_config", self.command.folder / name, "--binary"]
        return subprocess.run(command, capture_output=True, check=True).stdout


@pytest.fixture
def c(paddle):
    return Api(paddle)


def test_a_converted_model_gives_its_output_ports(c):
    path = Path(__file__).parents[1] / "convert/converted_v1.paddle"
    images = np.linspace(-1, 1, 64, dtype=np.float32).reshape(2, 2, 4, 4)
    machine = c.open(path)
    expected = load(path).predict(images)["out/scores"]
    np.testing.assert_allclose(c.predict(machine, images.reshape(2, 32)), expected, rtol=1e-5)
    wider = c.inputs(images.reshape(1, 64))
    c.ok("arguments_set_frame_shape", wider, 0, 4, 8)
    assert "has a port, which fixes its shape" in c.refusal(machine, wider)


def test_a_pass_folder_needs_no_data_files_for_its_sizes(c, paddle):
    np.save(paddle.folder / "x.npy", X)
    np.save(paddle.folder / "y.npy", [0, 1])
    arrays = 'array { layer: "x" file: "x.npy" } array { layer: "label" file: "y.npy" }'
    layers = CLASSIFIER.replace(" size: 3", "")
    config = f"data_config {{ {arrays} }} opt_config {{ batch_size: 2 learning_rate: 0.1 }}"
    paddle.write("net.pbtxt", f"{config} model_config {{ {layers} }}")
    paddle.succeed("train", "--config=net.pbtxt", "--save_dir=out", "--num_passes=1")
    folder = paddle.folder / "out/pass-00000"
    flags = "--input=x.npy", "--layers=guess", "--output=z.npy"
    paddle.succeed("predict", f"--model={folder}", *flags)
    (paddle.folder / "x.npy").unlink()
    assert c.predict(c.open(folder), X) == pytest.approx(np.load(paddle.folder / "z.npy"))

    (folder / "trainer.state").unlink()
    assert c.call("gradient_machine_create_from_path", byref(c_void_p()), folder, None) == UNDEFINED
    assert "only for the size of data layer 'x'; write that into the config" in c.error()


def test_a_model_gives_its_predictions_and_layers(c):
    twin, path = c.save(CLASSIFIER)
    twin.forward({"x": X, "label": [0, 1]})
    machine, name = c.open(path), c_char_p()
    c.ok("gradient_machine_get_output_name", machine, 0, byref(name))
    assert name.value == b"guess"
    assert c.call("gradient_machine_get_input_name", machine, 1, byref(name)) == OUT_OF_RANGE

    outputs = c.forward(machine, c.inputs(X))
    c.ok("gradient_machine_get_layer_output", machine, "hidden", outputs)
    assert c.values(outputs, 0) == pytest.approx(twin.layer_output("guess").value)
    assert c.values(outputs, 1) == pytest.approx(twin.layer_output("hidden").value)
    assert c.predict(machine, X[:0]).shape == (0, 2)

    sparse = c.create("matrix_create_sparse", 2, 3, 3, False, False)
    entries = np.int32([0, 2, 3]), 3, np.int32([0, 2, 1]), 3, np.float32([1, 2, -1]), 3
    c.ok("matrix_sparse_copy_from", sparse, *entries)
    assert c.predict(machine, sparse) == pytest.approx(c.values(outputs))


def test_the_stored_forms(c, paddle):
    layers = 'layers { name: "x" type: "data" size: 3 } layers { name: "y" type: "fc" size: 2 }'
    twin, path = c.save(layers)
    expected = twin.forward({"x": X})["y"].value
    paddle.succeed(
        "merge_model", "--config_file=net.pbtxt", f"--model_dir={path}", "--model_file=merged",
        "--legacy_format",
    )  # fmt: skip
    machine = c_void_p()
    for content in (path.read_bytes(), (paddle.folder / "merged").read_bytes()):
        create = "gradient_machine_create_for_inference_with_parameters"
        c.ok(create, byref(machine), content, len(content))
        assert c.predict(machine, X) == pytest.approx(expected)
        assert c.call(create, byref(machine), content, len(content) // 2) != 0
        assert machine.value is None

    config = c.binary_config("net.pbtxt")
    c.ok("gradient_machine_create_for_inference", byref(machine), config, len(config))
    other = c.share(machine, config)
    assert not c.predict(other, X).any()
    c.ok("gradient_machine_load_parameter_from_disk", machine, path)
    c.ok("gradient_machine_destroy", machine)
    assert c.predict(other, X) == pytest.approx(expected)
    c.ok("gradient_machine_randomize_param", other)
    assert c.predict(other, X).all()

    c.save(layers.replace("size: 2", "size: 5"), "wider")
    config = c.binary_config("wider.pbtxt")
    create = "gradient_machine_create_shared_param"
    assert c.call(create, other, config, len(config), byref(machine)) == UNDEFINED
    assert "has 15 values" in c.error()


def test_a_load_that_fails_changes_nothing(c):
    machine = c.open(c.save(CLASSIFIER)[1])
    before = c.predict(machine, X)
    other, path = c.save(CLASSIFIER.replace("guess", "renamed"), "other")
    for parameter in other.parameters.values():
        parameter.value += 1
    other.save(path)
    assert c.call("gradient_machine_load_parameter_from_disk", machine, path) == UNDEFINED
    assert "has no values for parameter" in c.error()
    assert c.predict(machine, X).tolist() == before.tolist()


def test_sequences_of_ids(c):
    twin, path = c.save("""
        layers { name: "words" type: "data" size: 5 }
        layers { name: "vectors" type: "embedding" size: 3 }
        layers { name: "best" type: "maxid" }""")
    machine = c.open(path, "best")
    outputs = c.forward(machine, c.inputs([4, 0, 2], [0, 1, 3]))
    expected = twin.forward({"words": Argument([4, 0, 2], [0, 1, 3])})["best"].value
    assert c.integers("arguments_get_ids", outputs, 0) == expected.tolist()
    assert c.integers("arguments_get_sequence_start_pos", outputs, 0, 0) == [0, 1, 3]

    assert "the id 5" in c.refusal(machine, c.inputs([5]))
    assert "sequences cover 4" in c.refusal(machine, c.inputs([1, 2], [0, 4]))
    assert "never decrease" in c.refusal(machine, c.inputs([1, 2], [0, 3, 2]))
    assert "inside a sub-sequence" in c.refusal(machine, c.inputs([1, 2], [0, 1, 2], [0, 2]))


def test_threads_share_a_table_that_grows(c):
    twin, path = c.save("""
        layers { name: "user" type: "data" holds_keys: true }
        layers { name: "vector" type: "embedding" size: 3 }
        layers { name: "y" type: "fc" size: 2 }""")
    twin.forward({"user": [10, 20, 30, 40]}, train=True)
    expected = twin.layer_output("vector").value
    twin.save(path)
    origin = c.open(path, "y")

    def serve(row):
        machine = c.share(origin)
        for _ in range(20):
            outputs = c.forward(machine, c.inputs([10 * row + 10]))
            c.ok("gradient_machine_get_layer_output", machine, "vector", outputs)
            assert c.values(outputs, 1)[0].tolist() == expected[row].tolist()

    list(ThreadPoolExecutor(4).map(serve, range(4)))


def images(height, width, end):
    return f"""
        layers {{ name: "x" type: "data" size: {2 * height * width}
                 height: {height} width: {width} }}
        layers {{ name: "a" type: "exconv" num_filters: 2 conv {{ filter_size: 3 padding: 1 }}
                 shared_biases: true }}
        layers {{ name: "b" type: "addto" input: ["x", "a"] active_type: "relu" }}
        layers {{ name: "p" type: "pool" pool {{ size_x: 2 stride: 2 ceil_mode: false }} }}
        {end}
        layers {{ name: "y" type: "fc" size: 2 }}"""


def test_frames_of_another_shape(c):
    whole = 'layers { name: "all" type: "pool" pool { adaptive: true output_x: 1 } }'
    machine = c.open(c.save(images(5, 5, whole))[1], "y")
    for height, width in [(7, 9), (5, 5), (4, 6), (7, 9)]:
        x = np.random.default_rng(0).random((2, 2 * height * width), np.float32)
        twin, _ = c.save(images(height, width, whole), "twin")
        inputs = c.inputs(x)
        c.ok("arguments_set_frame_shape", inputs, 0, height, width)
        found = c.values(c.forward(machine, inputs))
        assert found == pytest.approx(twin.forward({"x": x})["y"].value, rel=1e-4)

    fixed = c.open(c.save(images(5, 5, ""), "fixed")[1], "y")
    assert "cannot take frames of 7 x 9: layer 'y'" in c.refusal(fixed, inputs)

    flat = 'layers { type: "slope_intercept" slope: 2 } ' + whole.replace("1 }", "1 channels: 2 }")
    guessing = c.open(c.save(images(5, 5, flat), "flat")[1], "y")
    inputs = c.inputs(np.ones((1, 2 * 4 * 16), np.float32))
    c.ok("arguments_set_frame_shape", inputs, 0, 8, 8)
    assert c.values(c.forward(guessing, inputs)).shape == (1, 2)
    c.ok("arguments_set_frame_shape", inputs, 0, 4, 16)
    assert "cannot take frames of 4 x 16: layer 'all'" in c.refusal(guessing, inputs)


def test_vectors_borrow_or_copy(c):
    array = np.int32([1, 2])
    arguments = c.inputs([0])
    borrowed = c.create("ivector_create", array, 2, False, False)
    c.ok("arguments_set_ids", arguments, 0, borrowed)
    array[0] = 7
    assert c.integers("arguments_get_ids", arguments, 0) == [7, 2]
    c.ok("ivector_resize", borrowed, 3)
    array[0] = 8
    assert c.integers("arguments_get_ids", arguments, 0) == [7, 2, 0]


def test_bad_calls_give_a_status_and_a_message(c):
    machine, made = c.open(c.save(CLASSIFIER)[1]), c_void_p()
    matrix, gone = c.create("matrix_create", 2, 3, False), c.create("matrix_create_none")
    sparse = c.create("matrix_create_sparse", 1, 3, 1, True, False)
    arguments, empty = c.inputs(X), c.create("matrix_create_none")
    c.ok("matrix_destroy", gone)
    one = np.int32([0, 1]), 2
    for status, words, *call in [
        (NULLPTR, "destroyed", "matrix_destroy", gone),
        (NULLPTR, "another kind", "matrix_set_value", arguments, X),
        (NULLPTR, "values is NULL", "matrix_set_value", matrix, None),
        (NULLPTR, "empty handle", "matrix_get_value", empty, X),
        (NULLPTR, "machine is NULL", "gradient_machine_forward", None, arguments, arguments, 0),
        (OUT_OF_RANGE, "no row 2", "matrix_set_row", matrix, 2, X),
        (OUT_OF_RANGE, "no slot 1", "arguments_set_value", arguments, 1, matrix),
        (OUT_OF_RANGE, "at most", "arguments_resize", arguments, 2**63),
        (OUT_OF_RANGE, "level is 2", "arguments_get_sequence_start_pos", arguments, 0, 2, None),
        (OUT_OF_RANGE, "0 x 3", "arguments_set_frame_shape", arguments, 0, 0, 3),
        (OUT_OF_RANGE, "is 3", "matrix_sparse_copy_from", sparse, *one, np.int32([3]), 1, None, 0),
        (OUT_OF_RANGE, "offsets", "matrix_sparse_copy_from", sparse, *one, None, 0, None, 0),
        (NOT_SUPPORTED, "is sparse", "matrix_get_value", sparse, X),
        (PROTOBUF_ERROR, "damaged", "gradient_machine_create_for_inference", byref(made), b"x", 1),
        (UNDEFINED, "not exist", "gradient_machine_load_parameter_from_disk", machine, "absent"),
        (UNDEFINED, "forward pass", "gradient_machine_get_layer_output", machine, "x", arguments),
        (UNDEFINED, "unknown flag", "init", 1, (c_char_p * 1)(b"--absent=1")),
    ]:
        assert c.call(*call) == status, call
        assert c.error().startswith(f"paddle_{call[0]}: ") and words in c.error()

    assert c.create("matrix_create", 2**40, 2**40, False).value is None
    assert "rows of 2 values; expected 3" in c.refusal(machine, c.inputs(X[:, :2].copy()))
    assert "0 inputs" in c.refusal(machine, c.create("arguments_create_none"))
    assert ThreadPoolExecutor(1).submit(c.error).result() == ""
    c.ok("init", 1, (c_char_p * 1)(b"--use_gpu=False"))
    assert c.predict(machine, X).shape == (2, 2)
