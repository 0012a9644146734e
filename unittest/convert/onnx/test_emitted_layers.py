"""The eager class that `--emit=layer` writes gives what the converted model does."""

import ast
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

from paddle import dygraph as dg
from paddle import jit, load


class Emitted:
    def __init__(self, m, *outputs):
        m.giving(*outputs).convert()
        self.folder = m.paddle.folder
        m.paddle.succeed("convert", "--model=M.paddle", "--emit=layer", "--output=net")
        self.code = (self.folder / "net/model.py").read_text()
        self.layer = runpy.run_path(str(self.folder / "net/model.py"))["load"]()
        self.converted = load(self.folder / "M.paddle")

    def check(self, *inputs):
        expected = self.converted.predict(dict(zip(self.layer.input_names, inputs, strict=True)))
        results = self.layer(*map(dg.to_variable, inputs))
        results = results if isinstance(results, tuple) else [results]
        for place, (name, result) in enumerate(zip(self.layer.output_names, results, strict=True)):
            found, wanted = result.numpy(), expected[name]
            assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype), f"output {place}"
            np.testing.assert_allclose(found, wanted, 1e-4, 1e-5, err_msg=f"output {place}")


def residual_net(m):
    def stored(module, **shapes):
        return [m.store(m.draw(*dims) ** 2, name=f"{module}.{key}") for key, dims in shapes.items()]

    x = m.input("image", ["n", 3, 8, 8])
    x = m.Conv(x, *stored("stem", weight=[4, 3, 3, 3]), pads=[1, 1, 1, 1], strides=[2, 2])
    norm = stored("norm", weight=[4], bias=[4], running_mean=[4], running_var=[4])
    x = m.Relu(m.BatchNormalization(x, *norm, name="/norm/BatchNormalization"))
    x = m.Add(x, m.Tanh(m.Conv(x, *stored("block.0", weight=[4, 2, 1, 1], bias=[4]), group=2)))
    x = m.Flatten(m.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2]))
    return m.Gemm(x, *stored("head", weight=[5, 16], bias=[5]), transB=1)


RESIDUAL_NET = """
    def __init__(self):
        super().__init__()
        self.stem = dg.Conv2D(3, 4, 3, stride=2, padding=1, bias_attr=False)
        self.norm = dg.BatchNorm(4)
        self.block_0 = dg.Conv2D(4, 4, 1, groups=2)
        self.head = dg.Linear(16, 5)

    def forward(self, image):
        x = dg.relu(self.norm(self.stem(image)))
        x = x + dg.tanh(self.block_0(x))
        x = dg.flatten(dg.max_pool(x, 2, stride=2))
        return self.head(x)
"""


def test_a_net_reads_as_if_written_by_hand_and_can_be_tuned(m):
    net = Emitted(m, residual_net(m))
    assert RESIDUAL_NET in net.code
    images = m.draw(3, 3, 8, 8)
    net.check(images)

    layer, x = net.layer, dg.to_variable(images)
    layer.head, stem = dg.Linear(16, 2), layer.stem.weight.numpy().copy()
    layer.train()
    layer(x).mean().backward()
    dg.SGD(0.1, layer.parameters()).step()
    assert not np.array_equal(layer.stem.weight.numpy(), stem)

    layer.eval()
    jit.trace(layer, x).save(net.folder / "tuned.paddle")
    tuned = dg.ConfigLayer(net.folder / "tuned.paddle")
    tuned.eval()
    np.testing.assert_allclose(tuned(x[:2]).numpy(), layer(x[:2]).numpy(), 1e-4, 1e-4)


def test_the_manual_tunes_a_new_head(m, monkeypatch):
    manual = (Path(__file__).parents[3] / "docs/converting.md").read_text()
    example = re.search(r"## Fine-tuning as code.*?```python\n(.*?)```", manual, re.DOTALL)[1]
    x = m.input("x", ["n", 2])
    for name, dims in ("body", [2, 512]), ("fc", [512, 9]):
        x = m.MatMul(x, m.store(m.draw(*dims), name=f"{name}.weight"))
    net = Emitted(m, x)
    (net.folder / "net").rename(net.folder / "resnet")
    monkeypatch.syspath_prepend(net.folder)
    points, labels = np.float32([[1, 0], [0, 1], [-1, -1]]), np.arange(3)
    names = {"batches": [(points, labels)] * 20}
    exec(example, names)
    assert names["model"](points).numpy().argmax(1).tolist() == [0, 1, 2]
    np.testing.assert_equal(names["model"].body.weight.numpy(), net.layer.body.weight.numpy())


def test_arithmetic_keeps_its_order(m):
    m.opset = 20
    x, y = m.input("x", ["n", 5]), m.input("y", [5])
    whole, rows = m.Cast(m.Mul(x, 4.0), to=7), m.Gather(m.Shape(x), 0)
    functions = ["Erf", "Gelu", "Mish", "HardSwish", "Elu", "Softplus", "Round", "Sin", "Selu"]
    net = Emitted(
        m,
        m.Sub(x, m.Sub(y, m.Div(x, m.Mul(y, 1e20)))),
        m.Pow(m.Neg(m.Add(x, y)), 2.0),
        m.Neg(m.Pow(m.Abs(x), -0.5)),
        m.Where(m.And(m.Not(m.Less(x, y)), m.Or(m.Less(x, 1.0), m.Equal(whole, 5))), x, -np.inf),
        m.Div(whole, -3),
        m.Mod(m.Add(whole, np.arange(5) * 2**40), m.Add(rows, 1)),
        m.Div(x, m.Sqrt(m.Cast(m.Max(m.Sub(7, rows), 1), to=1))),
        m.Greater(rows, 2),
        m.PRelu(m.Clip(x, -1.0, 1.0), m.draw(5)),
        m.Mul(x, m.draw(1).reshape([])),
        *(getattr(m, function)(x) for function in functions),
    )
    for count in 1, 3:
        net.check(m.draw(count, 5), m.draw(5))


def test_shapes_follow_the_input(m):
    m.opset = 19
    x, ids = m.input("x", ["n", "t", 4]), m.input("ids", ["n", 2], "int64")
    steps, table = m.Shape(x, start=1, end=2), m.store(m.draw(3, 4))
    net = Emitted(
        m,
        m.Reshape(x, m.Concat([-1], m.Mul(steps, 2), axis=0)),
        m.Slice(x, [1], m.Sub(steps, 1), [1]),
        m.Slice(x, [-1], [-(2**63)], [2], [-2]),
        m.Flatten(m.Transpose(x), axis=2),
        m.Expand(m.Unsqueeze(ids, [0]), m.Concat(steps, [1, 1], axis=0)),
        m.ConstantOfShape(steps),
        m.Range(0, m.Squeeze(steps, [0]), 1),
        m.Pad(x, [1, 2], "", [1], mode="reflect"),
        m.Pad(m.Neg(ids), [1, 0], 7, [1]),
        m.Gather(table, ids),
        m.Gather(table, m.Sub(ids, 2)),
        m.GatherElements(x, m.Unsqueeze(ids, [2]), axis=1),
        *m.TopK(x, [2], axis=1, outputs=2),
        m.CumSum(x, 1),
        m.ArgMin(x, axis=1),
        m.ReduceMax(x, [0, 2], keepdims=0),
        m.LogSoftmax(m.MatMul(x, m.Transpose(x, perm=[0, 2, 1])), axis=1),
        m.LayerNormalization(x, m.draw(4), m.draw(4)),
        m.LayerNormalization(x, m.draw(4)),
    )
    for count, length in (2, 3), (1, 5):
        net.check(m.draw(count, length, 4), m.random.integers(3, size=(count, 2)))


def test_images_of_any_size(m):
    m.opset = 19
    x, line = m.input("x", ["n", 2, "h", "w"]), m.input("line", ["n", 2, 6])
    pool = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 1]}
    w, statistic = m.store(m.draw(2, 2, 3, 3)), m.Exp(m.ReduceMean(line, [0, 2], keepdims=0))
    net = Emitted(
        m,
        m.Conv(m.Conv(x, w, dilations=[2, 1], pads=[2, 1, 2, 1]), w),
        m.Conv(x, w, m.draw(2), strides=[2, 2], auto_pad="SAME_LOWER"),
        m.Conv(line, m.draw(4, 1, 3), m.draw(4), group=2, pads=[2, 0]),
        m.ConvTranspose(x, m.draw(2, 3, 2, 2), m.draw(3), strides=[2, 1]),
        m.ConvTranspose(x, w, strides=[2, 2], pads=[1, 1, 1, 1], output_padding=[1, 0]),
        m.MaxPool(x, ceil_mode=1, **pool),
        m.AveragePool(x, count_include_pad=1, **pool),
        m.AveragePool(line, kernel_shape=[2], dilations=[2]),
        m.GlobalAveragePool(x),
        m.Resize(x, "", [1.0, 1.0, 1.5, 2.0], nearest_mode="floor"),
        m.Resize(x, "", "", [4, 9], axes=[2, 3], mode="cubic", cubic_coeff_a=-0.5),
        m.LRN(x, size=3, alpha=0.5, bias=2.0),
        m.InstanceNormalization(x, m.draw(2), m.draw(2)),
        m.BatchNormalization(line, m.draw(2), m.draw(2), statistic, statistic),
    )
    for count, height in (2, 6), (1, 7):
        net.check(m.draw(count, 2, height, 5), m.draw(count, 2, 6))


@pytest.mark.parametrize("operator, gates", [("LSTM", 4), ("GRU", 3)])
def test_recurrent_layers(m, operator, gates):
    x, lengths = m.input("x", ["t", "n", 5]), m.input("lengths", ["n"], "int32")
    weights = m.draw(2, 3 * gates, 5), m.draw(2, 3 * gates, 3), m.draw(2, 6 * gates)
    options = {"hidden_size": 3, "direction": "bidirectional", "outputs": 2}
    net = Emitted(m, *getattr(m, operator)(x, *weights, lengths, **options))
    net.check(m.draw(4, 2, 5), np.array([2, 4]))


def test_branches_and_loops_are_pythons_own(m):
    x, body = m.input("x", ["n", 2]), m.inner()
    step = body.Cast(body.input("index", [], "int64"), to=1)
    body.input("holds", [], "bool")
    a, b, yes, no = body.input("a", ["n", 2]), body.input("b", ["n", 2]), m.inner(), m.inner()
    yes.giving(yes.Add(a, step))
    no.giving(no.MatMul(no.Abs(a), abs(m.draw(2, 2)) + 1))
    grown = body.If(body.Less(step, 2.0), then_branch=yes, else_branch=no)
    total = body.ReduceSum(grown, keepdims=0)
    body.giving(body.Less(total, 50.0), b, grown, total)  # a and b change places
    counted = m.Loop(m.input("count", [], "int64"), True, x, m.Neg(x), body=body, outputs=3)
    net = Emitted(
        m,
        *counted,
        *m.Loop("", m.Less(m.ReduceMax(x, keepdims=0), 9.0), x, x, body=body, outputs=3),
    )
    statements = {type(node) for node in ast.walk(ast.parse(net.code))}
    assert {ast.If, ast.For, ast.While} <= statements
    for count, scale, rows in (0, 1, 3), (3, 1, 1), (99, 1, 3), (2, 100, 3), (99, 0.001, 3000):
        net.check(scale * abs(m.draw(rows, 2)), np.array(count))


def test_names_stay_text(m):
    odd = [
        'a"); print("b',
        "two\nlines\\",
        "größe \u202e",
        "{}",
        "(" * 90,
        "class",
        "self",
        "dg",
        "3",
    ]
    x = m.Sum(*(m.input(name, ["n", 2]) for name in odd))
    for name in [*odd, *(name for name in dir(dg.Layer()) if name[0] != "_"), "input_names"]:
        x = m.Tanh(m.MatMul(x, m.store(m.draw(2, 2), name=f"{name}.weight"), name=name))
    net = Emitted(m, x)
    assert net.layer.input_names == odd
    assert not {name for name, _ in net.layer.named_sublayers()} & {*dir(dg.Layer())}
    assert "print" not in {getattr(node, "id", "") for node in ast.walk(ast.parse(net.code))}
    net.check(*(m.draw(3, 2) for _ in odd))
