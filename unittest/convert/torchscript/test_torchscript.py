"""Converting TorchScript, on archives that the tests write as torch.jit.save does."""

import io
import struct
import textwrap
import zipfile
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent
STORAGES = {"float32": "Float", "float64": "Double", "float16": "Half", "int64": "Long"}


def drawn(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def pickled(value, storages):
    def many(items):
        return b"(" + b"".join(pickled(item, storages) for item in items)

    if isinstance(value, bytes):
        return value
    if isinstance(value, bool):
        return b"\x88" if value else b"\x89"
    if isinstance(value, int):
        return b"\x8a\x08" + struct.pack("<q", value)
    if isinstance(value, str):
        return b"X" + struct.pack("<I", len(value)) + value.encode()
    if isinstance(value, tuple):
        return many(value) + b"t"
    if isinstance(value, list):
        return b"]" + many(value) + b"e"
    if isinstance(value, dict):
        return b"c__torch__\nNet\n)\x81}" + many(sum(value.items(), ())) + b"ub"
    storages.append(value.tobytes("A"))
    strides = tuple(stride // value.itemsize for stride in value.strides)
    return tensor(len(storages) - 1, value.shape, strides, STORAGES[value.dtype.name])


def tensor(key, shape, strides, kind="Float"):
    storage = pickled(("storage", f"ctorch\n{kind}Storage\n".encode(), str(key), "cpu", 0), [])
    arguments = pickled((storage + b"Q", 0, shape, strides, True), [])
    return b"ctorch._utils\n_rebuild_tensor_v2\n" + arguments + b"R"


def archive(body, attributes=None, inputs="x: Tensor", functions="", members=None):
    weights = [name for name, x in (attributes or {}).items() if isinstance(x, np.ndarray)]
    code = f"class Net(Module):\n  __parameters__ = {weights}\n".replace("'", '"')
    code += f"  def forward(self: __torch__.Net,\n    {inputs}) -> Tensor:\n"
    code += textwrap.indent(textwrap.dedent(body).strip(), "    ") + "\n"
    storages = []
    files = {
        "code/__torch__.py": code + textwrap.dedent(functions),
        "data.pkl": b"\x80\x02" + pickled({"training": True} | (attributes or {}), storages) + b".",
        "constants.pkl": b"\x80\x02).",
    }
    files |= {f"data/{key}": data for key, data in enumerate(storages)} | (members or {})
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in files.items():
            if content is not None:
                file.writestr(f"net/{name}", content)
    return packed.getvalue()


def flags(paddle, model, shapes):
    (paddle.folder / "net.pt").write_bytes(model)
    return "convert", "--model=net.pt", f"--input_shapes={shapes}", "--output=net.paddle"


def convert(paddle, model, shapes="3x4"):
    return paddle.succeed(*flags(paddle, model, shapes)).stdout


def refusal(paddle, model, shapes="3x4"):
    message = paddle.fail(*flags(paddle, model, shapes))
    assert "net.pt" in message
    assert not (paddle.folder / "net.paddle").exists()
    return message


def assert_predicts(paddle, inputs, *expected):
    np.savez(paddle.folder / "in.npz", **inputs)
    paddle.succeed("predict", "--model=net.paddle", "--input=in.npz", "--output=out.npz")
    with np.load(paddle.folder / "out.npz") as found:
        for i, output in enumerate(expected):
            assert found[f"output{i}"].shape == np.shape(output)
            np.testing.assert_allclose(found[f"output{i}"], output, rtol=1e-4, atol=1e-5)


def assert_computes(paddle, body, function, **parts):
    """On both sides of the tests' conditions, and for another batch size."""
    convert(paddle, archive(body, **parts))
    for x in abs(drawn(3, 4)), -abs(drawn(5, 4)):
        assert_predicts(paddle, {"x": x}, *function(x.copy()))


def test_a_trace_from_pytorch_gives_its_outputs(paddle):
    convert(paddle, (HERE / "traced.pt").read_bytes(), "2x2x6x6,2x5:int64")
    with np.load(HERE / "traced.npz") as recorded:
        inputs = {name: recorded[name] for name in ("image", "ids")}
        assert_predicts(paddle, inputs, *(recorded[f"output{i}"] for i in range(4)))


@pytest.mark.parametrize("kind", ["float16", "float32", "float64"])
def test_weights_of_any_width_and_strides_keep_their_names(paddle, kind):
    weight = drawn(4, 2).astype(kind).T
    body = 'return torch.linear(x, getattr(self, "head.weight"))'
    assert_computes(paddle, body, lambda x: [x @ weight.T], attributes={"head.weight": weight})
    assert b"head.weight" in (paddle.folder / "net.paddle").read_bytes()


def test_what_constants_decide_leaves_no_layer(paddle):
    body = """
        sizes = annotate(List[int], [])
        for i in range(torch.__range_length(5, 1, -2)):
          _0 = torch.append(sizes, torch.floordiv(torch.__derive_index(i, 5, -2), 2))
        table = {"a": 1, "b2": torch.len(torch.slice(sizes, -2))}
        if torch.__contains__(["x", "y"], "z"):
          y = torch.fft_fft(x)
        else:
          y = __torch__.pool(x, torch.mul(sizes, table["a"]), )
        if self.training:
          _1 = torch.bernoulli_(y)
        else:
          pass
        if torch.ne(table[torch.format("b{}", 2)], 2):
          ops.prim.RaiseException("two sizes")
        else:
          pass
        return y
    """
    functions = """
        def pool(x: Tensor, sizes: List[int], scale: Optional[float]=None) -> Tensor:
          if torch.__is__(scale, None):
            y = torch.adaptive_avg_pool2d(x, sizes)
          else:
            y = uninitialized(Tensor)
          return y
    """
    assert "Layers: 2\n" in convert(paddle, archive(body, functions=functions), "1x2x4x3")
    x = drawn(3, 2, 4, 3)
    assert_predicts(paddle, {"x": x}, x.reshape(3, 2, 2, 6, 1).mean(3, keepdims=True)[..., 0])


def test_a_divisor_holds_for_a_window_that_overhangs(paddle):
    body = "return torch.avg_pool2d(x, [1, 2], [1, 2], [0, 0], True, True, 4)"
    convert(paddle, archive(body), "1x1x1x5")
    assert_predicts(paddle, {"x": [[[[1, 2, 3, 4, 5]]]]}, [[[[0.75, 1.75, 1.25]]]])


def test_nearest_ignores_the_scale_of_a_small_axis_that_stays_or_doubles(paddle):
    body = "return torch.upsample_nearest2d(x, None, [1.2, 2.3])"
    convert(paddle, archive(body), "1x1x3x3")
    x = drawn(2, 1, 3, 3)
    assert_predicts(paddle, {"x": x}, x.repeat(2, axis=3))


def test_a_branch_on_data_merges_tensors_numbers_and_early_exits(paddle):
    body = """
        nothing = uninitialized(Tensor)
        if bool(torch.gt(torch.sum(x), 0)):
          done, early, pair = True, torch.tanh(x), (2, x)
        else:
          done, early, pair = False, nothing, (3, torch.neg(x))
        if done:
          y = early
        else:
          y = torch.exp(x)
        return (y, torch.mul((pair)[1], (pair)[0]))
    """
    assert_computes(
        paddle, body, lambda x: (np.tanh(x), 2 * x) if x.sum() > 0 else (np.exp(x), -3 * x)
    )


def test_a_call_is_made_for_each_case_of_a_bool_that_decides_a_type(paddle):
    body = "return __torch__.shifted(x, bool(torch.gt(torch.sum(x), 0)), )"
    functions = """
        def shifted(x: Tensor, shifts: bool) -> Tensor:
          if shifts:
            shift = 0.5
          else:
            shift = None
          if torch.__is__(shift, None):
            y = x
          else:
            y = torch.add(x, shift)
          return y
    """
    assert_computes(paddle, body, lambda x: [x + (x.sum() > 0) / 2], functions=functions)


def test_deep_branches_take_no_exponential_work(paddle):
    body = "y = x"
    for level in reversed(range(24)):
        test = f"if bool(torch.lt(torch.sum(x), {level})):\n  y = torch.add(x, {level})\nelse:\n"
        body = test + textwrap.indent(body, "  ")
    assert_computes(paddle, body + "\nreturn y", lambda x: [x + max(np.ceil(x.sum()), 0)])


def test_a_loop_on_data_runs_until_its_condition_fails(paddle):
    body = """
        y, n = x, 0
        goes_on = bool(torch.gt(torch.max(torch.abs(x)), 0.1))
        while goes_on:
          y0 = torch.mul(y, 0.5)
          goes_on, y, n = bool(torch.gt(torch.max(torch.abs(y0)), 0.1)), y0, torch.add(n, 1)
        return torch.add(y, n)
    """

    def halved(x):
        steps = np.ceil(np.log2(abs(x).max() / 0.1))
        return [x / 2**steps + steps]

    assert_computes(paddle, body, halved)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_loop_fills_a_list(paddle, axis):
    body = f"""
        sums = annotate(List[Tensor], [])
        parts = torch.unbind(x, {axis})
        total = torch.zeros_like(parts[0])
        for t in range(torch.len(parts)):
          total0 = torch.add(total, parts[t])
          _0 = torch.append(sums, total0)
          total = total0
        return (torch.stack(sums, {axis}), sums[-1])
    """
    assert_computes(paddle, body, lambda x: (x.cumsum(axis), x.sum(axis)))


def test_a_loop_that_reads_its_list_is_written_out(paddle):
    body = """
        parts = [x, x]
        for t in range(3):
          _0 = torch.append(parts, torch.add(parts[-1], parts[-2]))
        return parts[-1]
    """
    assert_computes(paddle, body, lambda x: [5 * x])


def test_writes_reach_every_view_also_from_a_branch(paddle):
    body = """
        a = torch.clone(x)
        odd = torch.slice(a, 1, 1, None, 2)
        first = torch.select(torch.t(a), 0, 0)
        _0 = torch.mul_(torch.view(a, [-1]), 2)
        if bool(torch.gt(torch.sum(x), 0)):
          _1 = torch.add_(odd, 1)
        else:
          _2 = torch.fill_(first, 7)
        _3 = torch.neg_(torch.slice(a, 1, 1, 3))
        return (a, odd, first, x)
    """

    def written(x):
        a = 2 * x
        if x.sum() > 0:
            a[:, 1::2] += 1
        else:
            a[:, 0] = 7
        a[:, 1:3] *= -1
        return a, a[:, 1::2], a[:, 0], x

    assert_computes(paddle, body, written)


def test_arguments_may_be_numbers_tuples_or_left_out(paddle):
    inputs = "pair: Tuple[Tensor, Tensor], k: int, mask: Optional[Tensor]=None"
    body = "a, b, = pair\nreturn (torch.add(a, b, alpha=k), mask)"
    convert(paddle, archive(body, inputs=inputs), "2x3,2x1,1")
    a, b = drawn(2, 3), drawn(2, 1)
    assert_predicts(paddle, {"pair.0": a, "pair.1": b, "k": np.array([3])}, a + 3 * b)


def test_a_model_that_needs_its_batch_size_keeps_it(paddle):
    convert(paddle, archive("a, b, c, = torch.unbind(x)\nreturn torch.add(a, c)"))
    x = drawn(3, 4)
    assert_predicts(paddle, {"x": x}, x[0] + x[2])


def test_one_error_lists_all_that_is_unsupported(paddle):
    body = """
        a = torch.linalg_inv(x)
        if torch.eq(torch.dim(torch.relu(a)), 2):
          b = ops.torchvision.nms(a, a, 0.5)
        else:
          b = torch.round(x, decimals=2)
        return torch.add(torch.dropout(x, 0.5, True), torch.linalg_inv(b))
    """
    message = refusal(paddle, archive(body))
    place = "'forward at code/__torch__.py:{}'".format
    assert f"aten::linalg_inv: in {place(5)}, {place(10)}" in message
    assert f"torchvision::nms: in {place(7)}" in message
    assert "aten::round with the argument decimals" in message
    assert "aten::dropout that stays on" in message
    assert "relu" not in message and "aten::add" not in message


CHOSEN = "if bool(torch.gt(torch.sum(x), 0)):\n  y = {}\nelse:\n  y = {}\n".format
BAD_CODE = {
    "share its memory": CHOSEN("x", "torch.neg(x)") + "_0 = torch.relu_(y)\nreturn x",
    "a branch or a loop has chosen": CHOSEN("[x]", "[x]") + "_0 = torch.append(y, x)\nreturn x",
    "depends on the data": CHOSEN("x", "None") + "return y",
    "on a tensor that the module keeps": "return torch.add_(self.weight, 1)",
    "the attribute calls, as state": "self.calls = torch.add(self.calls, 1)\nreturn x",
    "on an expanded tensor": "return torch.relu_(torch.expand(x, [2, 3, 4]))",
    "raises an exception: 2 axes": 'ops.prim.RaiseException(torch.format("{} axes", torch.dim(x)))',
    "__torch__.py:5: aten::matmul": "return torch.matmul(x, x)",
    "__torch__.py:5: found ')'": "return torch.relu(x))",
    "the variable y has no value": "return y",
    "no code for the function __torch__.os.system": 'return __torch__.os.system("true")',
    "nested more than 200": "return " + "[" * 300,
    "nested more than 600": "return (self).forward(x, )",
    "more than 65536 bytes": 'y = "a"\nwhile True:\n  y = torch.add(y, y)',
    "more than 5000000 steps": "y = [x]\nwhile True:\n  y = torch.add(y, y)",
}


@pytest.mark.parametrize("expected", BAD_CODE)
def test_what_cannot_be_converted_is_explained(paddle, expected):
    model = archive(BAD_CODE[expected], {"weight": drawn(2), "calls": 0})
    assert expected in refusal(paddle, model)


def with_weight(weight, data=b"1234"):
    return archive("return x", {"weight": weight}, members={"data/0": data})


BAD_ARCHIVES = {
    "cut short or no zip": archive("return x")[:-30],
    "as a checkpoint from torch.save": archive("", members={"code/__torch__.py": None}),
    "data.pkl: it is cut short": archive("", members={"data.pkl": b"\x80\x02X\xff\xff\xff\x7f"}),
    "names the function os.system": with_weight(b"cos\nsystem\n" + pickled(("true",), []) + b"R"),
    "reaches outside the 1 values": with_weight(tensor(0, (2,), (1,))),
    "more values than the archive": with_weight(tensor(0, (1 << 20, 1 << 20), (0, 0))),
    "no member data/0": with_weight(tensor(0, (1,), (1,)), None),
    "no shape for the argument 'y'": archive("return x", inputs="x: Tensor, y: Tensor"),
}


@pytest.mark.parametrize("expected", BAD_ARCHIVES)
def test_a_bad_archive_is_explained(paddle, expected):
    assert expected in refusal(paddle, BAD_ARCHIVES[expected])
