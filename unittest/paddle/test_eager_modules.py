"""Eager modules, costs and optimizers against plain formulas; and the manual's examples."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from paddle import dygraph as dg
from paddle import fluid, jit
from paddle._core import Error
from paddle.fluid import layers
from paddle.fluid.contrib import layers as contrib


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype("float32")


def close(actual, expected):
    assert list(actual.shape) == list(np.shape(expected))
    np.testing.assert_allclose(np.asarray(actual), expected, rtol=1e-4, atol=2e-5)


def randomized(layer):
    """The values that it gives the layer's parameters."""
    for seed, parameter in enumerate(layer.parameters(), 1):
        parameter.set_value(normal(*parameter.shape, seed=seed) / 2)
    return [parameter.numpy() for parameter in layer.parameters()]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


@pytest.mark.parametrize(
    ("act", "function"),
    [("tanh", np.tanh), ("softmax", softmax), ("exp", np.exp), (None, np.asarray)],
)
def test_linear(act, function):
    layer, x = dg.Linear(4, 3, act=act), normal(2, 5, 4)
    weight, bias = randomized(layer)
    close(layer(x), function(x @ weight + bias))
    layer.bias = None
    close(layer(x), function(x @ weight))
    with pytest.raises(Error, match=r"\[2, 5\]"):
        layer(normal(2, 5))


def test_conv2d_and_its_transpose():
    options = dict(filter_size=[3, 2], stride=[2, 1], padding=[1, 0], groups=2)
    conv, x = dg.Conv2D(4, 6, **options), dg.Parameter(normal(2, 4, 6, 5))
    weight, bias = randomized(conv)
    padded = np.pad(x.numpy(), [(0, 0), (0, 0), (1, 1), (0, 0)])
    windows = sliding_window_view(padded, (3, 2), (2, 3))[:, :, ::2].reshape(2, 2, 2, 3, 4, 3, 2)
    sums = np.einsum("ngcyxij,gfcij->ngfyx", windows, weight.reshape(2, 3, 2, 3, 2))
    y, gradient = conv(x), normal(2, 6, 3, 4)
    close(y, sums.reshape(2, 6, 3, 4) + bias[:, None, None])
    y.backward(gradient)
    back = dg.Conv2DTranspose(6, 4, output_size=[6, 5], bias_attr=False, **options)
    back.weight.set_value(weight)
    close(back(gradient), x.gradient())


def test_max_pool_of_whole_blocks_of_channels():
    x = dg.Parameter(normal(3, 16, 4, 6).round())  # with ties, of which the first wins
    windows = x.numpy().reshape(3, 16, 2, 2, 3, 2).swapaxes(3, 4).reshape(3, 16, 2, 3, 4)
    y, gradient = dg.Pool2D(2, "max", 2)(x), normal(3, 16, 2, 3)
    close(y, windows.max(-1))
    y.backward(gradient)
    routed = np.eye(4)[windows.argmax(-1)] * gradient[..., None]
    close(x.gradient(), routed.reshape(3, 16, 2, 3, 2, 2).swapaxes(3, 4).reshape(x.shape))


def test_pool2d():
    x = normal(2, 3, 5, 4)
    close(dg.Pool2D(2, "max", 2)(x), x[:, :, :4].reshape(2, 3, 2, 2, 2, 2).max((3, 5)))
    assert dg.Pool2D(2, "max", 2, ceil_mode=True)(x).shape == [2, 3, 3, 2]
    close(dg.Pool2D(pool_type="avg", global_pooling=True)(x), x.mean((2, 3), keepdims=True))
    for exclusive, count in [(True, 4), (False, 9)]:
        means = layers.pool2d(x, 3, "avg", pool_padding=1, exclusive=exclusive)
        close(means[:, :, 0, 0], x[:, :, :2, :2].sum((2, 3)) / count)


@pytest.mark.parametrize(
    ("shape", "layout"),
    [((6, 3), "NCHW"), ((4, 3, 5), "NCHW"), ((2, 3, 4, 5), "NCHW"), ((2, 4, 5, 3), "NHWC")],
)
def test_batch_norm(shape, layout):
    layer, x = dg.BatchNorm(3, data_layout=layout), normal(*shape) + 1
    assert list(layer.state_dict()) == ["weight", "bias", "_mean", "_variance"]
    axes = (0, 1, 2) if layout == "NHWC" else (0, *range(2, x.ndim))
    mean, variance = x.mean(axes, keepdims=True), x.var(axes, keepdims=True)
    close(layer(x), (x - mean) / np.sqrt(variance + 1e-5))
    layer.eval()
    close(layer(x), (x - 0.1 * mean) / np.sqrt(0.9 + 0.1 * variance + 1e-5))
    close(dg.BatchNorm(3, data_layout=layout, use_global_stats=True)(x), x)


def test_layer_norm():
    layer, x = dg.LayerNorm([3, 4]), normal(2, 3, 4)
    weight, bias = (each.reshape(3, 4) for each in randomized(layer))
    plain = (x - x.mean((1, 2), keepdims=True)) / np.sqrt(x.var((1, 2), keepdims=True) + 1e-5)
    close(layer(x), plain * weight + bias)
    close(dg.LayerNorm([3, 4], scale=False, shift=False)(x), plain)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_embedding(is_sparse):
    layer, ids = dg.Embedding([5, 3], is_sparse, padding_idx=-1), np.array([[1, 4], [1, 2]])
    (table,) = randomized(layer)
    rows = layer(ids)
    close(rows, table[ids] * (ids != 4)[..., None])
    rows.backward()
    dg.SGD(0.5, layer.parameters()).minimize(rows)
    close(layer.weight, table - np.array([[0], [1], [0.5], [0], [0]]))
    assert layer(dg.ragged([[1], [2, 3]])).lod() == [[0, 1, 3]]
    with pytest.raises(Error, match="5"):
        layer([5])


@pytest.mark.parametrize(
    ("kind", "kept", "in_eval"), [("downgrade_in_infer", 1, 0.75), ("upscale_in_train", 4 / 3, 1)]
)
def test_dropout(kind, kept, in_eval):
    layer, x = dg.Dropout(0.25, dropout_implementation=kind), dg.ones([40, 10, 10])
    y = layer(x).numpy()
    assert np.unique(y) == pytest.approx([0, kept]) and 0.2 < (y == 0).mean() < 0.3
    layer.eval()
    close(layer(x), x.numpy() * in_eval)
    assert "drop_rate: 0.25" in str(jit.trace(layer, x).config)


def lstm_step(x, state, weight):
    h, c = state
    a, i, f, o = np.split(x + h @ weight, 4)
    c = np.tanh(a) * sigmoid(i) + c * sigmoid(f)
    return sigmoid(o) * np.tanh(c), c


def gru_step(x, state, weight):
    h, gates, candidate = state[0], weight.ravel()[:18], weight.ravel()[18:]
    u, r = np.split(sigmoid(x[:6] + h @ gates.reshape(3, 6)), 2)
    return (1 - u) * h + u * np.tanh(x[6:] + (r * h) @ candidate.reshape(3, 3)), None


@pytest.mark.parametrize(("kind", "step"), [(dg.LSTM, lstm_step), (dg.GRU, gru_step)])
def test_recurrent_modules_on_ragged_and_padded_batches(kind, step):
    layer, x, lengths = kind(2, 3, bidirectional=True), normal(3, 4, 2), [2, 0, 4]
    weights = randomized(layer)

    def run(rows, weight_ih, bias, weight_hh):
        state = np.zeros((2, 3))
        return [(state := step(row @ weight_ih + bias, state, weight_hh))[0] for row in rows]

    expected = np.zeros((3, 4, 6))
    for i, n in [(0, 2), (2, 4)]:
        expected[i, :n, :3] = run(x[i, :n], *weights[:3])
        expected[i, :n, 3:] = run(x[i, :n][::-1], *weights[3:])[::-1]
    close(layer(x, lengths), expected)
    close(layer(x[2:]), expected[2:])
    states = layer(dg.ragged([x[i, :n] for i, n in enumerate(lengths)]))
    close(dg.sequence_last_step(states), expected[[0, 1, 2], [1, 0, 3]])
    with pytest.raises(Error, match="3 numbers from 0 to 4"):
        layer(x, [1, 2, 5])


def test_attention():
    x, query = normal(2, 3, 4), normal(2, 5)
    layer = dg.Attention(4, 5, 6)
    keys, asked, score = randomized(layer)
    shares = softmax((np.tanh(x @ keys + (query @ asked)[:, None]) @ score)[..., 0])
    close(layer(x, query), np.einsum("bt,btw->bw", shares, x))

    layer = dg.SelfAttention(4)
    weight, out, bias = randomized(layer)
    q, k, v = np.split(x @ weight + bias[:12], 3, -1)
    close(layer(x), softmax(q @ k.transpose(0, 2, 1) / 2) @ v @ out + bias[12:])


def test_crf():
    layer, x, tags = dg.CRF(3), normal(2, 3, 3), np.array([[2, 0, 0], [1, 1, 0]])
    (moves,) = randomized(layer)

    def score(rows, path):
        steps = sum(moves[2 + a, b] for a, b in itertools.pairwise(path))
        return moves[0, path[0]] + moves[1, path[-1]] + steps + rows[range(len(path)), path].sum()

    costs, best = layer(x, tags, [2, 3]), layer.decode(x, [2, 3])
    for i, n in enumerate([2, 3]):
        scores = {path: score(x[i], path) for path in itertools.product(range(3), repeat=n)}
        close(costs[i], [np.log(np.exp([*scores.values()]).sum()) - scores[tuple(tags[i, :n])]])
        assert tuple(best.numpy()[i, :n]) == max(scores, key=scores.get)


def test_costs():
    x, t, ids = normal(4, 3), softmax(normal(4, 3, seed=1)), np.array([[2], [0], [1], [0]])
    p, d = softmax(x), abs(x - t)
    picked = -np.log(np.take_along_axis(p, ids, 1))
    x, t, p = map(dg.to_variable, (x, t, p))
    close(layers.cross_entropy(p, ids), picked)
    close(layers.cross_entropy(p, ids, ignore_index=0), picked * (ids != 0))
    close(layers.softmax_with_cross_entropy(x, np.where(ids, ids, -100)), picked * (ids != 0))
    close(layers.softmax_with_cross_entropy(x.T, ids.T, axis=0), picked.T)
    close(dg.CrossEntropyLoss("sum")(x, ids[:, 0]), picked.sum(0))
    soft = -(t.numpy() * np.log(p)).sum(1, keepdims=True)
    close(layers.cross_entropy(p, t, soft_label=True), soft)
    close(layers.softmax_with_cross_entropy(x, t, soft_label=True), soft)
    close(layers.square_error_cost(x, t), d**2)
    close(dg.L1Loss()(x, t), [d.mean()])
    close(layers.huber_loss(x, t, 0.5), np.where(d < 0.5, d**2 / 2, (d - 0.25) / 2))
    close(layers.smooth_l1(x, t, sigma=2)[:, 0], np.where(d < 0.25, 2 * d**2, d - 0.125).sum(1))
    binary = np.logaddexp(0, x.numpy()) - x.numpy() * t.numpy()
    close(layers.sigmoid_cross_entropy_with_logits(x, t), binary)
    close(dg.BCELoss("none")(dg.sigmoid(x), t), binary)
    close(layers.rank_loss(t[:, :1], x[:, :1], dg.zeros([4, 1])), binary[:, :1])
    close(layers.warpctc(x[:1].with_lengths([[1]]), dg.ragged([[2]])), picked[:1])
    scores = dg.to_variable([[1.0, 1, 0], [0, 1, 2], [3, 2, 1]])
    close(layers.accuracy(scores, [0, 1, 2]), [1 / 3])
    close(layers.accuracy(scores, [1, 1, 2], k=2), [2 / 3])
    with pytest.raises(Error, match="id 3"):
        layers.cross_entropy(p, ids + 1)
    with pytest.raises(Error, match="expected the input's"):
        layers.square_error_cost(x, t[:, :1])


def test_both_sides_of_a_huber_loss_learn():
    x, y = dg.Parameter([[0.5, 3.0]]), dg.Parameter([[0.0, 1.0]])
    cost = dg.smooth_l1(x, y)
    cost.backward()
    close(cost, [[0.125 + 1.5]])
    close(x.gradient(), [[0.5, 1]])
    close(y.gradient(), [[-0.5, -1]])


@pytest.mark.parametrize(
    "cost", [dg.softmax_with_cross_entropy, dg.CrossEntropyLoss(), dg.accuracy]
)
def test_labels_with_swapped_axes_are_refused(cost):
    scores, labels = dg.to_variable(normal(2, 3, 4)), np.arange(6).reshape(2, 3) % 4
    close(cost(scores, labels.ravel()), cost(scores, labels).numpy())
    with pytest.raises(Error, match=r"axes \[3, 2\]; expected \[2, 3\]"):
        cost(scores, labels.T)


def test_a_recurrent_module_finds_its_weights_by_name():
    lstm, x = dg.LSTM(4, 4), normal(2, 3, 4)
    expected, weight = lstm(x).numpy(), lstm.weight_ih
    del lstm.weight_ih
    lstm.gain, lstm.weight_ih = dg.Parameter([1.0]), weight
    close(lstm(x), expected)


def test_functions_in_fluids_form():
    x = normal(2, 3, 4)
    close(layers.elementwise_sub(x, x[0, :, 0], axis=1, act="abs"), abs(x - x[0, :, :1]))
    close(layers.mul(dg.to_variable(x), dg.ones([12, 1])), x.reshape(2, 12).sum(1, keepdims=True))
    flat = layers.reshape(x=dg.to_variable(x), shape=[0, -1], inplace=True)
    close(layers.pow(layers.relu(x=flat), factor=2), np.maximum(x, 0).reshape(2, 12) ** 2)
    close(layers.softmax(flat.T, use_cudnn=True, axis=0), softmax(flat.numpy()).T)
    close(layers.slice(dg.to_variable(x), [2], [1], [-1]), x[:, :, 1:-1])
    close(layers.scale(layers.concat(input=[x, x])[2:], 2, 1, False), 2 * x + 2)


def fluid_change(name, s, g, t):
    """What Fluid subtracts at step t, at a rate of 0.1. `s` is the state; epsilon is 0.01."""
    if name in ("Momentum", "Nesterov"):
        s[0] = 0.8 * s[0] + g
        return 0.1 * (s[0] if name == "Momentum" else g + 0.8 * s[0])
    if name in ("Adagrad", "DecayedAdagrad"):
        s[0] = s[0] + g * g + 0.5 * (t == 1) if name == "Adagrad" else 0.95 * s[0] + 0.05 * g * g
        return 0.1 * g / (np.sqrt(s[0]) + 0.01)
    if name in ("RMSProp", "Centered"):
        s[0], s[1] = 0.95 * s[0] + 0.05 * g * g, 0.95 * s[1] + 0.05 * g * (name == "Centered")
        s[2] = 0.8 * s[2] + 0.1 * g / np.sqrt(s[0] - s[1] ** 2 + 0.01)
        return s[2]
    if name == "Adadelta":
        s[0] = 0.95 * s[0] + 0.05 * g * g
        change = np.sqrt((s[1] + 0.01) / (s[0] + 0.01)) * g
        s[1] = 0.95 * s[1] + 0.05 * change**2
        return 0.1 * change
    s[0] = 0.9 * s[0] + 0.1 * g
    if name == "Adam":
        s[1] = 0.999 * s[1] + 0.001 * g * g
        return 0.1 * np.sqrt(1 - 0.999**t) / (1 - 0.9**t) * s[0] / (np.sqrt(s[1]) + 0.01)
    s[1] = np.maximum(abs(g), 0.999 * s[1] + 0.01)
    return 0.1 / (1 - 0.9**t) * s[0] / s[1] if name == "Adamax" else 0.1 * g


OPTIMIZERS = {
    "SGD": (dg.SGD, {}),
    "Momentum": (dg.Momentum, {"momentum": 0.8}),
    "Nesterov": (dg.Momentum, {"momentum": 0.8, "use_nesterov": True}),
    "Adagrad": (dg.Adagrad, {"epsilon": 0.01, "initial_accumulator_value": 0.5}),
    "DecayedAdagrad": (dg.DecayedAdagrad, {"epsilon": 0.01}),
    "RMSProp": (dg.RMSProp, {"epsilon": 0.01, "momentum": 0.8}),
    "Centered": (dg.RMSProp, {"epsilon": 0.01, "momentum": 0.8, "centered": True}),
    "Adadelta": (dg.Adadelta, {"epsilon": 0.01}),
    "Adam": (dg.Adam, {"epsilon": 0.01}),
    "Adamax": (dg.Adamax, {"epsilon": 0.01}),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizers_follow_fluids_formulas(name):
    """One table has L1 of its own, and the other the optimizer's L2. Row 3 is never read."""
    kind, options = OPTIMIZERS[name]
    tables = dg.LayerList(
        dg.Embedding([4, 3], param_attr=own) for own in (fluid.regularizer.L1Decay(0.2), None)
    )
    expected, states = randomized(tables), np.zeros((2, 3, 4, 3))
    decay = fluid.regularizer.L2Decay(0.3)
    optimizer = kind(0.1, parameter_list=tables.parameters(), regularization=decay, **options)
    for t in range(1, 5):
        g = np.zeros((4, 3))
        g[t % 3] = normal(3, seed=t)
        for table in tables:
            table([t % 3]).backward(g[None, t % 3])
        optimizer.step()
        optimizer.clear_gradients()
        for i, term in enumerate([0.2 * np.sign(expected[0]), 0.3 * expected[1]]):
            expected[i] = expected[i] - fluid_change(name, states[i], g + term, t)
            close(tables[i].weight, expected[i])


@pytest.mark.parametrize(
    ("clip", "expected"),
    [
        (fluid.clip.GradientClipByValue(3.5), [3, -3.5]),
        (fluid.clip.GradientClipByNorm(3.5), [3, -3.5]),
        (fluid.clip.GradientClipByGlobalNorm(1), [0.6, -0.8]),
        (fluid.clip.GradientClipByGlobalNorm(1, lambda p: p.name == "a"), [1, -4]),
    ],
)
def test_clipping(clip, expected):
    a, b = (layers.create_parameter([1], "float32", name, is_bias=True) for name in "ab")
    (4 * b - 3 * a).backward()
    dg.SGD(1, [a, b], grad_clip=clip).step()
    close(dg.concat([a, b]), expected)


@pytest.mark.parametrize(
    "clip", [None, fluid.clip.GradientClipByValue(2), fluid.clip.GradientClipByGlobalNorm(2)]
)
def test_a_parameter_that_a_batch_left_out_takes_no_step(clip):
    used, left = dg.Parameter([0.0]), dg.Parameter([0.0])
    optimizer = dg.Momentum(1, 0.9, [used, left], grad_clip=clip)
    for loss in (used + left, used * 5):
        loss.backward()
        optimizer.step()
        optimizer.clear_gradients()
    close(left, [-1])


def test_rates_and_the_choice_of_parameters():
    a = layers.create_parameter([1], "float32", attr=fluid.ParamAttr(learning_rate=2), is_bias=True)
    b = layers.create_parameter([1], "float32", is_bias=True)
    optimizer = dg.SGD(dg.PiecewiseDecay([1, 2], [1, 10, 100], 0), [a, b])
    loss = -(a + b)
    loss.backward()
    optimizer.minimize(loss)
    optimizer.minimize(loss, parameter_list=[a])
    optimizer.minimize(loss, no_grad_set={a})
    assert (a.item(), b.item(), optimizer.current_step_lr()) == (22, 101, 100)
    for schedule, third in [
        (dg.ExponentialDecay(1, 4, 0.25), 0.5),
        (dg.NaturalExpDecay(1, 2, 1, staircase=True), np.exp(-1)),
        (dg.InverseTimeDecay(1, 1, 0.5), 0.5),
        (dg.PolynomialDecay(1, 4, 0, power=2), 0.25),
        (dg.CosineDecay(1, 2, 2), 0.5),
        (dg.NoamDecay(4, 4), 3 / 16),
    ]:
        assert [schedule() for _ in range(3)][2] == pytest.approx(third)


@pytest.mark.parametrize(
    "make",
    [
        lambda: dg.Linear(2, 2, act="unknown"),
        lambda: dg.Linear(2, 2, dtype="float64"),
        lambda: dg.Linear(2, 0),
        lambda: dg.Linear(2, 3, fluid.initializer.NumpyArrayInitializer(np.zeros((3, 2)))),
        lambda: dg.Conv2D(3, 4, 3, groups=2),
        lambda: dg.Conv2D(3, 4, 3, padding="SAME"),
        lambda: dg.Pool2D(),
        lambda: dg.Dropout(seed=3),
        lambda: dg.Embedding([2, 2], is_distributed=True),
        lambda: dg.Adam(parameter_list=dg.Embedding([2, 2], True).parameters(), lazy_mode=False),
        lambda: dg.SGD(0.1).step(),
    ],
)
def test_what_would_have_no_effect_is_refused(make):
    with pytest.raises(ValueError):
        make()


def test_text_matching():
    x, y, w = normal(2, 3), normal(4, 3), normal(3, 2, 3)
    left, right = dg.ragged([x]), dg.ragged([y])
    with dg.guard():
        start = fluid.initializer.NumpyArrayInitializer(w)
        images, product = contrib.match_matrix_tensor(left, right, 2, param_attr=start, name="m")
        expected = np.einsum("ia,atc,jc->tij", x, w, y)
        close(images, expected.reshape(-1, 1))
        close(product, (x @ w.reshape(3, 6)).reshape(-1, 1))
        close(contrib.match_matrix_tensor(left, right, 2, name="m")[0], images.numpy())
        mix = dg.Parameter([[1.0, 1.0]])
        sums = contrib.var_conv_2d(images, left, right, 2, 1, 1, param_attr=mix)
        words = contrib.sequence_topk_avg_pooling(sums, left, right, [1, 4], 1)
        close(words, np.stack([expected.sum(0).max(1), expected.sum(0).mean(1)], 1))
        words.backward()
        assert [each.gradient().any() for each in [mix, *contrib.parameters()]] == [True, True]


def test_fused_elemwise_activation():
    large, small = normal(2, 3, 4), normal(3)
    result = contrib.fused_elemwise_activation(small, large, "elementwise_mul,tanh", axis=1)
    close(result, small[:, None] * np.tanh(large))
    result = contrib.fused_elemwise_activation(large, large, ["scale", "elementwise_add"], scale=3)
    close(result, 6 * large)


def test_a_config_is_a_layer_that_trains_and_saves(paddle):
    config = paddle.write(
        "conf.py",
        """from paddle.trainer_config_helpers import *
settings(batch_size=4, learning_rate=0.1)
hidden = fc_layer(data_layer("x", 3), get_config_arg("width", int), name="hidden")
y = fc_layer(hidden, 1, LinearActivation(), name="y")
outputs(square_error_cost(y, data_layer("target", 1)))
""",
    )
    net, x, target = dg.ConfigLayer(config, "width=5"), normal(4, 3), normal(4, 1)
    assert net.input_names() == ["x", "target"] and "hidden" in net.layer_names
    state = {key: value.numpy() for key, value in net.state_dict().items()}
    close(net(x, outputs="hidden"), np.tanh(x @ state["_hidden.w0"] + state["_hidden.wbias"]))
    before = net(x, target=target).mean()
    before.backward()
    dg.SGD(0.05, net.parameters()).minimize(before)
    assert net(x, target).mean() < before
    net.save(paddle.folder / "net.paddle")
    close(dg.ConfigLayer(paddle.folder / "net.paddle", outputs="y")(x), net(x, outputs="y").numpy())
    with pytest.raises(TypeError, match="target"):
        net(x)


def test_a_config_layer_saves_the_parameters_that_replace_its_own(tmp_path):
    net = dg.ConfigLayer(jit.trace(dg.Linear(3, 2), normal(2, 3)))
    former = net.state_dict()["bias"]
    net.add_parameter("bias", dg.Parameter([1.0, 2.0]))
    net.save(tmp_path / "net.paddle")
    close(dg.ConfigLayer(tmp_path / "net.paddle").state_dict()["bias"], [[1, 2]])
    assert not former.numpy().any()


def test_a_save_folder_needs_a_best_model(tmp_path):
    (tmp_path / "pass-00000").mkdir()
    with pytest.raises(Error, match="a save folder that has a best.paddle"):
        dg.ConfigLayer(tmp_path)


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/eager.md").read_text()
    monkeypatch.chdir(tmp_path)
    variables = {}
    with dg.guard():
        for example in re.findall(r"```python\n(.*?)```", manual, re.DOTALL):
            exec(example, variables)
    assert variables["accuracy"].item() > 0.9
