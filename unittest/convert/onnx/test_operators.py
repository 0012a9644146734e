"""Operators against NumPy, with most care where ONNX's rule is not the engine's."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def normalised(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def windows(x, side, stride, pads, fill=0):
    padded = np.pad(x, [(0, 0), (0, 0), pads, pads], constant_values=fill)
    return sliding_window_view(padded, (side, side), (2, 3))[:, :, ::stride, ::stride]


def test_elementwise(m):
    m.opset = 20
    x, a, b = m.input("x", ["n", 5]), 3 * m.draw(4, 5), m.draw(5)
    whole, ids = m.Cast(x, to=7), a.astype(np.int64)
    expected = {
        m.Sub(b, m.Div(x, 2.0)): b - a / 2,
        m.Clip(x, "", 1.0): np.minimum(a, 1),
        m.PRelu(x, b): np.where(a > 0, a, a * b),
        m.HardSigmoid(x): np.clip(0.2 * a + 0.5, 0, 1),
        m.Celu(x, alpha=2.0): np.where(a > 0, a, 2 * np.expm1(a / 2)),
        m.Selu(x, alpha=2.0, gamma=3.0): 3 * np.where(a > 0, a, 2 * np.expm1(a)),
        m.Gelu(x, approximate="tanh"): a / 2 * (1 + np.tanh(0.7978846 * (a + 0.044715 * a**3))),
        m.Mean(x, b, x): (2 * a + b) / 3,
        m.Pow(x, 3): a**3,
        m.Where(m.Xor(m.Less(x, 1.0), m.Less(x, -1.0)), x, b): np.where(abs(a) < 1, a, b),
        m.Div(whole, -2): np.trunc(ids / -2),
        m.Mod(whole, -2): ids % -2,
        m.Mod(x, 1.5, fmod=1): np.fmod(a, 1.5),
        m.Cast(whole, to=2): ids.astype(np.uint8),
        m.IsNaN(m.Sqrt(x)): a < 0,
        m.Dropout(x, 0.5): a,
    }
    m.check(expected, x=a)


def test_shapes_and_indexing(m):
    m.opset = 19
    x, a, update = m.input("x", [2, 4, 2, 5]), m.draw(2, 4, 2, 5), m.draw(2, 2, 5)
    assigned = a.copy()
    assigned[[1, 0], [-1, 2]] = update
    first, _, last = m.Split(x, axis=3, num_outputs=3, outputs=3)
    expected = {
        m.Reshape(x, [0, -1, 0]): a.reshape(2, -1, 2),
        m.Flatten(x, axis=0): a.reshape(1, -1),
        m.Flatten(x, axis=-1): a.reshape(-1, 5),
        m.Transpose(x): a.T,
        m.Squeeze(m.Unsqueeze(x, [0, -1]), [0]): a[..., None],
        m.Tile(x, [1, 2, 1, 3]): np.tile(a, [1, 2, 1, 3]),
        m.Slice(x, [-1, 1], [-(2**63), 99], [3, 1], [-2, 2]): a[:, 1::2, :, ::-2],
        m.Concat(last, first, axis=-1): a[..., [4, 0, 1]],
        m.Pad(x, [2, -1], 7.0, [-1]): np.insert(a[..., :4], [0, 0], 7, -1),
        m.Pad(x, [1, 2], "", [1], mode="reflect"): a[:, [1, 0, 1, 2, 3, 2, 1]],
        m.Gather(x, [[-1, 0]], axis=1): a[:, [[-1, 0]]],
        m.GatherND(x, [[3, -1], [0, 0]], batch_dims=1): a[[0, 1], [3, 0], [-1, 0]],
        m.ScatterND(x, [[1, -1], [0, 2]], update): assigned,
        m.Trilu(x, 1): np.triu(a, 1),
        m.DepthToSpace(x, blocksize=2, mode="CRD"): (
            a.reshape(2, 2, 2, 2, 5).transpose(0, 3, 1, 4, 2).reshape(2, 1, 4, 10)
        ),
        m.OneHot(m.ArgMax(x, axis=1, keepdims=0), 4, [0.0, 1.0], axis=1): a == a.max(1)[:, None],
    }
    m.check(expected, x=a)


def test_reductions_and_products(m):
    m.opset = 18
    x, a, w, b = m.input("x", ["n", 3, 5]), m.draw(2, 3, 5), m.draw(4, 15), m.draw(4)
    least, places = m.TopK(x, [2], largest=0, outputs=2)
    rows = m.Flatten(x)
    expected = {
        m.ReduceMean(x, [1], keepdims=0): a.mean(1),
        m.ReduceSum(x): a.sum(keepdims=True),
        m.ReduceL1(x, noop_with_empty_axes=1): abs(a),
        m.ReduceProd(x, [1, -1], keepdims=0): a.prod((1, 2)),
        m.ReduceLogSumExp(x, [2], keepdims=0): np.log(np.exp(a).sum(2)),
        m.ArgMax(m.Sign(x), axis=2, keepdims=0, select_last_index=1): (
            4 - np.sign(a)[..., ::-1].argmax(2)
        ),
        least: np.sort(a)[..., :2],
        places: np.argsort(a)[..., :2],
        m.CumSum(x, 1, exclusive=1, reverse=1): a.sum(1, keepdims=True) - a.cumsum(1),
        m.Gemm(rows, w, b, transB=1): a.reshape(2, -1) @ w.T + b,
        m.Gemm(rows, w, b, transB=1, alpha=2.0, beta=3.0): 2 * a.reshape(2, -1) @ w.T + 3 * b,
        m.Einsum(x, x, equation="...ik,...jk->...ji"): a @ a.transpose(0, 2, 1),
        m.Einsum(x, b, equation="nik,j->kjn"): np.einsum("nik,j->kjn", a, b),
    }
    m.check(expected, x=a)


@pytest.mark.parametrize("opset, axes", [(11, (1, 2)), (13, 1)])
def test_softmax_takes_the_later_axes_too_before_opset_13(m, opset, axes):
    m.opset, a = opset, m.draw(2, 3, 4)
    m.check({m.Softmax(m.input("x", ["n", 3, 4]), axis=1): softmax(a, axes)}, x=a)


def test_windows_on_images_of_any_size(m):
    x, w, b = m.input("x", ["n", 2, "h", "w"]), m.draw(3, 2, 3, 3), m.draw(3)
    pool = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}
    names = [
        m.Conv(x, w, b, strides=[2, 2], auto_pad="SAME_LOWER"),
        m.MaxPool(x, ceil_mode=1, **pool),
        m.AveragePool(x, **pool),
        m.AveragePool(x, count_include_pad=1, **pool),
        m.GlobalMaxPool(x),
    ]
    for side in 6, 7:
        a = m.draw(2, 2, side, side)
        arrays = [
            np.einsum("nchwij,ocij->nohw", windows(a, 3, 2, (1, side % 2)), w) + b[:, None, None],
            windows(a, 3, 2, (1, 2), -np.inf).max((4, 5)),
            np.nanmean(windows(a, 3, 2, (1, 1), np.nan), (4, 5)),
            windows(a, 3, 2, (1, 1)).mean((4, 5)),
            a.max((2, 3), keepdims=True),
        ]
        m.check(dict(zip(names, arrays, strict=True)), x=a)


def test_transposed_convolutions_get_the_pads_that_their_shapes_need(m):
    x, a, w = m.input("x", ["n", 2, 4]), m.draw(1, 2, 4), m.draw(2, 3, 3)
    full = np.zeros((1, 3, 10))
    for i in range(4):
        full[..., 2 * i : 2 * i + 3] += np.einsum("nc,cok->nok", a[..., i], w)
    expected = {
        m.ConvTranspose(x, w, strides=[2], pads=[1, 0], output_padding=[1]): full[..., 1:],
        m.ConvTranspose(x, w, strides=[2], auto_pad="SAME_UPPER"): full[..., :8],
        m.ConvTranspose(x, w, strides=[2], output_shape=[6]): full[..., 2:8],
    }
    m.check(expected, x=a)


def test_norms(m):
    m.opset = 18
    x, a = m.input("x", ["n", 4, 3]), m.draw(2, 4, 3)
    scale, shift, mean = m.draw(3, 4, 1)
    variance, whole = 1 + mean**2, m.draw(4, 3)
    channels = [each[:, 0] for each in (scale, shift, mean, variance)]
    groups = normalised(a.reshape(2, 2, 6), 2) * scale[:2] + shift[:2]
    expected = {
        m.BatchNormalization(x, *channels, epsilon=0.1): (
            (a - mean) / np.sqrt(variance + 0.1) * scale + shift
        ),
        m.LayerNormalization(x, whole, axis=1): normalised(a, (1, 2)) * whole,
        m.InstanceNormalization(x, *channels[:2]): normalised(a, 2) * scale + shift,
        m.GroupNormalization(x, scale[:2, 0], shift[:2, 0], num_groups=2): groups.reshape(a.shape),
        m.LpNormalization(x, axis=1): a / np.linalg.norm(a, axis=1, keepdims=True),
    }
    m.check(expected, x=a)


def test_resize(m):
    m.opset = 19
    x, a = m.input("x", ["n", 1, 6]), m.draw(1, 1, 6)
    twice = [1.0, 1.0, 2.0]

    def linear(*inputs, rule="half_pixel", **more):
        return m.Resize(x, *inputs, mode="linear", coordinate_transformation_mode=rule, **more)

    def at(places):
        return np.interp(places, np.arange(6), a[0, 0])[None, None]

    triangle = np.maximum(0, 2 - abs(np.arange(-1, 7) - [[0.5], [2.5], [4.5]])) / 4
    expected = {
        m.Resize(x, "", twice): a.repeat(2, 2),
        linear("", [1.0, 1.0, 1.6]): at((np.arange(9) + 0.5) / 1.6 - 0.5),
        linear("", "", [4], axes=[-1], rule="align_corners"): at(np.linspace(0, 5, 4)),
        linear([0.2, 0.8], "", [3], axes=[2], rule="tf_crop_and_resize"): at([1, 2.5, 4]),
        linear("", [1.0, 1.0, 0.5], antialias=1): a[..., [0, *range(6), 5]] @ triangle.T,
    }
    m.check(expected, x=a)


def test_a_scale_is_the_fraction_that_its_float_stands_for(m):
    x, a = m.input("x", ["n", 1, 50]), m.draw(1, 1, 50)
    rules = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    m.check({m.Resize(x, "", [1.0, 1.0, 1.1], **rules): a[..., np.arange(55) * 10 // 11]}, x=a)


def lstm_step(x, h, c, r, b):
    i, o, f, g = np.split(x + r @ h + b, 4)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c


def gru_step(x, h, c, r, b):
    z, reset = np.split(sigmoid(x + r @ h + b)[: -len(h)], 2)
    return z * h + (1 - z) * np.tanh((x + r @ (reset * h) + b)[-len(h) :]), c


def late_reset_gru_step(x, h, c, r, b):
    z, reset = np.split(sigmoid(x + r @ h + b)[: -len(h)], 2)
    return z * h + (1 - z) * np.tanh(x[-len(h) :] + reset * (r @ h + b)[-len(h) :]), c


def relu_step(x, h, c, r, b):
    return np.maximum(0, x + r @ h + b), c


@pytest.mark.parametrize(
    "operator, gates, step, attributes",
    [
        ("LSTM", 4, lstm_step, {}),
        ("GRU", 3, gru_step, {}),
        ("GRU", 3, late_reset_gru_step, {"linear_before_reset": 1}),
        ("RNN", 1, relu_step, {"activations": ["Relu", "Relu"]}),
    ],
)
def test_recurrent_layers_in_both_directions(m, operator, gates, step, attributes):
    width, rows, lengths = 3, 3 * gates, np.array([2, 4], np.int32)
    w, r, b = m.draw(2, rows, 5), m.draw(2, rows, width), m.draw(2, 2 * rows)
    a, first = m.draw(4, 2, 5), m.draw(2, 2, width)
    steps, last = np.zeros((4, 2, 2, width)), np.zeros_like(first)
    for way, sample in np.ndindex(2, 2):
        h, c = first[way, sample], 0
        for t in range(lengths[sample])[:: 1 - 2 * way]:
            h, c = step(w[way] @ a[t, sample] + b[way, :rows], h, c, r[way], b[way, rows:])
            steps[t, way, sample] = last[way, sample] = h
    x, h = m.input("x", ["t", "n", 5]), m.input("h", [2, "n", width])
    inputs = x, w, r, b, m.input("lengths", ["n"], "int32"), h
    y, y_h = getattr(m, operator)(*inputs, direction="bidirectional", outputs=2, **attributes)
    m.check({y: steps, y_h: last}, x=a, h=first, lengths=lengths)


def test_a_branch_follows_the_data(m):
    x, yes, no = m.input("x", ["n", 3]), m.inner(), m.inner()
    is_positive = m.Greater(m.ReduceSum(x, keepdims=0), 0.0)
    y = m.If(is_positive, then_branch=yes.giving(yes.Exp(x)), else_branch=no.giving(no.Neg(x)))
    a = abs(m.draw(2, 3))
    m.check({y: np.exp(a)}, x=a)
    m.check({y: a}, x=-a)


def test_a_loop_ends_at_its_count_or_its_condition(m):
    body = m.inner()
    body.input("index", [], "int64"), body.input("holds", [], "bool")
    doubled = body.Mul(body.input("carried", [1, 2]), 2.0)
    body.giving(body.Less(body.ReduceMax(doubled, keepdims=0), 10.0), doubled)
    y = m.Loop(5, True, m.input("x", [1, 2]), body=body)
    m.check({y: [[16, 8]]}, x=np.float32([[2, 1]]))
    m.check({y: [[4, -32]]}, x=np.float32([[0.125, -1]]))


def test_loops_stack_and_append_their_steps(m):
    x, body, scan = m.input("x", ["n", "t"]), m.inner(), m.inner()
    column = body.Gather(x, body.input("index", [], "int64"), axis=1)
    holds = body.input("holds", [], "bool")
    body.giving(holds, body.SequenceInsert(body.input("list", []), body.Neg(column)), column)
    count = m.Gather(m.Shape(x), 1)
    listed, stacked = m.Loop(count, "", m.SequenceEmpty(), body=body, outputs=2)
    joined = m.ConcatFromSequence(listed, axis=1, new_axis=1)
    total = scan.Add(scan.input("sum", ["n"]), scan.input("next", ["n"]))
    axes = {"scan_input_axes": [1], "scan_output_axes": [1], "num_scan_inputs": 1}
    zeros = m.ConstantOfShape(m.Shape(x, end=1))
    _, sums = m.Scan(zeros, x, body=scan.giving(total, total), outputs=2, **axes)
    for a in m.draw(2, 3), m.draw(3, 5):
        m.check({joined: -a, stacked: a.T, sums: a.cumsum(1)}, x=a)


def test_a_function_is_written_out_at_each_call(m):
    body, a = m.inner(), m.draw(2, 3)
    m.define("Twice", ["a"], body.giving(body.Add("a", "a")))
    m.check({m.Twice(m.Twice(m.input("x", ["n", 3]), domain="local"), domain="local"): 4 * a}, x=a)
