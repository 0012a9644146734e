"""Writes ONNX files without the onnx package. The numbers are those of the fields in onnx.proto."""

import itertools
import struct

import numpy as np
import pytest

TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6, "int64": 7, "bool": 9}
TYPES |= {"float16": 10, "float64": 11, "complex64": 14}


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number >> 7)


def message(*fields):
    return b"".join(field(number, value) for number, value in fields)


def field(number, value):
    if isinstance(value, list):
        return b"".join(field(number, each) for each in value)
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, float):
        return varint(number << 3 | 5) + struct.pack("<f", value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def as_array(values):
    """Python's own floats become float32."""
    array = np.asarray(values)
    is_plain = not isinstance(values, np.ndarray) and array.dtype == np.float64
    return array.astype(np.float32) if is_plain else array


def attribute(name, value):
    if isinstance(value, Graph):
        return message((1, name), (20, 5), (6, value.encoded()))
    if isinstance(value, np.ndarray):
        return message((1, name), (20, 4), (5, tensor("", value, (9, value.tobytes()))))
    is_list = isinstance(value, list)
    kind, number = {float: (1, 2), int: (2, 3), str: (3, 4)}[type(value[0] if is_list else value)]
    return message((1, name), (20, kind + 5 * is_list), (number + 5 * is_list, value))


def tensor(name, array, *data):
    return message((1, list(array.shape)), (2, TYPES[array.dtype.name]), (8, name), *data)


class Graph:
    """`graph.Relu(x)` adds a node and gives its output. An input that is no name is stored."""

    def __init__(self, numbers):
        self.numbers = numbers
        self.nodes, self.stored, self.inputs, self.outputs = [], [], [], []

    def inner(self):
        return Graph(self.numbers)

    def input(self, name, dims, dtype="float32"):
        shape = message(*((1, field(2 if isinstance(dim, str) else 1, dim)) for dim in dims))
        self.inputs.append(
            message((1, name), (2, field(1, message((1, TYPES[dtype]), (2, shape)))))
        )
        return name

    def store(self, values, *data, name=None):
        """`data` are fields in the place of the raw bytes."""
        name, array = name or f"stored{next(self.numbers)}", as_array(values)
        self.stored.append(tensor(name, array, *(data or [(9, array.tobytes())])))
        return name

    def store_outside(self, values, **entries):
        pairs = [message((1, key), (2, str(value))) for key, value in entries.items()]
        return self.store(values, (13, pairs), (14, 1))

    def __getattr__(self, operator):
        def add(*inputs, outputs=1, name="", domain="", **attributes):
            inputs = [x if isinstance(x, str) else self.store(x) for x in inputs]
            names = outputs
            if isinstance(outputs, int):
                names = [f"value{next(self.numbers)}" for _ in range(outputs)]
            attributes = list(itertools.starmap(attribute, attributes.items()))
            self.nodes.append(
                message(
                    (1, inputs), (2, names), (3, name), (4, operator), (5, attributes), (7, domain)
                )
            )
            return names[0] if len(names) == 1 else names

        return add

    def giving(self, *names):
        self.outputs = list(names)
        return self

    def encoded(self):
        outputs = [field(1, name) for name in self.outputs]
        return message((1, self.nodes), (5, self.stored), (11, self.inputs), (12, outputs))


class Model(Graph):
    def __init__(self, paddle):
        super().__init__(itertools.count())
        self.paddle, self.opset, self.functions = paddle, 17, []
        self.path = paddle.folder / "source/model.onnx"
        self.path.parent.mkdir()
        self.command = "convert", "--from=onnx", f"--model={self.path}", "--output=M.paddle"
        self.random = np.random.default_rng(0)

    def draw(self, *shape):
        return self.random.normal(size=shape).astype(np.float32)

    def define(self, name, inputs, body):
        fields = (1, name), (4, inputs), (5, body.outputs), (7, body.nodes), (10, "local")
        self.functions.append(message(*fields))

    def save(self):
        opset = field(2, self.opset)
        self.path.write_bytes(
            message((1, 8), (7, self.encoded()), (8, opset), (25, self.functions))
        )

    def convert(self, *flags):
        self.save()
        return self.paddle.succeed(*self.command, *flags).stderr

    def refusal(self, *flags):
        self.save()
        error = self.paddle.fail(*self.command, *flags)
        assert not (self.paddle.folder / "M.paddle").exists()
        return error

    def predict(self, runner, inputs):
        np.savez(self.paddle.folder / "in.npz", **inputs)
        return runner("predict", "--model=M.paddle", "--input=in.npz", "--output=out.npz")

    def check(self, expected, **inputs):
        """`expected` maps values to their arrays. The first call converts the model for them."""
        if not self.outputs:
            self.giving(*expected).convert()
        self.predict(self.paddle.succeed, inputs)
        with np.load(self.paddle.folder / "out.npz") as found:
            for place, (name, array) in enumerate(expected.items()):
                assert found[name].shape == np.shape(array), f"output {place}"
                np.testing.assert_allclose(
                    found[name], array, 1e-4, 1e-5, err_msg=f"output {place}"
                )

    def misfit(self, **inputs):
        return self.predict(self.paddle.fail, inputs)


@pytest.fixture
def m(paddle):
    return Model(paddle)
