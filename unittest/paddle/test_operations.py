"""The engine's layers, optimizers and models in eager mode, and traces of them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from paddle import dygraph as dg
from paddle import jit
from paddle._core import Error, Message, Model, Operation, Optimizer


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype("float32")


def weight(*shape, **attributes):
    return dg.Parameter(normal(*shape, seed=5) / 2, attributes)


def layer(type, *inputs, keeps_shape=False, **fields):
    inputs = inputs or [{"name": "x"}]
    config = {"type": type, "input": [each["name"] for each in inputs], **fields}
    return Operation([config], inputs, keeps_shape=keeps_shape)


def linear(size, **fields):
    return layer("fc", {"name": "x", "row_axes": 1}, size=size, **fields)


SOFTMAX_COST = Operation(
    [
        {"name": "p", "type": "addto", "input": ["z"], "active_type": "softmax"},
        {"type": "cross_entropy", "input": ["p", "label"]},
    ],
    [{"name": "z"}, {"name": "label"}],
)


def gradients(loss, *tensors):
    for tensor in tensors:
        tensor.clear_gradient()
    loss.backward()
    return [tensor.gradient() for tensor in tensors]


def assert_all_close(got, want):
    for one, other in zip(got, want, strict=True):
        assert_allclose(one, other, rtol=1e-4, atol=1e-5)


def test_weights_may_be_shared_and_computed():
    x, w, b = weight(2, 5, 3), weight(3, 3), weight(3)
    fc = linear(3, active_type="tanh")
    got, want = fc(fc(x, w, b), w.T * 2, b), dg.tanh(dg.tanh(x @ w + b) @ (w.T * 2) + b)
    assert_all_close([got, *gradients(got, x, w, b)], [want, *gradients(want, x, w, b)])


def test_errors_name_the_layers_and_the_shapes():
    with pytest.raises(
        Error, match=r"fc on \[2, 4\], \[3, 5\] and \[5\]: .* need float32 \[4, 5\]"
    ):
        linear(5)(normal(2, 4), weight(3, 5), weight(5))
    with pytest.raises(Error, match="given 2 tensors; expected 1 for its inputs, and then 2"):
        linear(5)(normal(2, 3), weight(3, 5))
    with pytest.raises(Error, match="has the id 7"):
        SOFTMAX_COST(normal(2, 3), [0, 7])


@pytest.mark.parametrize("factors", [0.25, normal(4, 1)])
def test_a_cost_passes_on_the_gradient_that_reaches_it(factors):
    z, labels = weight(4, 3), np.array([2, 0, 1, 2])
    got, want = SOFTMAX_COST(z, labels), -dg.log_softmax(z)[np.arange(4), labels, None]
    assert_all_close([got, *gradients(got * factors, z)], [want, *gradients(want * factors, z)])


def test_each_sequence_of_a_crf_has_its_own_factor():
    crf = layer("crf", {"name": "x"}, {"name": "tags"})
    x, w, tags = weight(5, 3), weight(5, 3, name="w"), dg.to_variable([0, 2, 1, 1, 0])

    def cost(rows, lengths):
        return crf(x[rows], tags[rows].with_lengths([lengths]), w)

    together = cost(slice(None), [2, 0, 3]) * [[2], [1], [-3]]
    apart = 2 * cost(slice(2), [2]) - 3 * cost(slice(2, None), [3])
    assert_all_close(gradients(together, x, w), gradients(apart, x, w))


def test_batch_norm_moves_its_statistics_only_in_training():
    norm, x = layer("batch_norm", keeps_shape=True), weight(4, 2, 3, 3)
    mean, variance = (dg.Parameter([fill] * 2, {"is_static": True}) for fill in (0, 4))
    weights = dg.ones([2]), mean, variance, dg.zeros([2])
    tested = norm(x, *weights, training=False)
    assert_allclose(gradients(tested, x)[0], np.full(x.shape, 0.5), rtol=1e-5)
    assert not mean.numpy().any()
    assert_allclose(norm(x, *weights).mean((0, 2, 3)), 0, atol=1e-6)
    assert_allclose(mean, 0.1 * x.numpy().mean((0, 2, 3)), rtol=1e-5)


def test_dropout_follows_the_seed_and_the_mode():
    dropout, x = layer("addto", drop_rate=0.25, keeps_shape=True), weight(50, 4)
    masks = []
    for seed in (3, 3, 4):
        dg.seed(seed)
        masks.append(gradients(dropout(x), x)[0].tolist())
    assert masks[0] == masks[1] != masks[2] != gradients(dropout(x), x)[0].tolist()
    assert (gradients(dropout(x, training=False), x)[0] == 0.75).all()


def test_images_get_their_axes_back():
    conv = layer("conv", num_filters=4, conv={"filter_size": 3})
    assert conv(normal(2, 3, 6, 5), weight(4, 3, 3, 3), weight(4)).shape == [2, 4, 4, 3]
    assert [each.size for each in conv.config_for(normal(1, 2, 3, 3)).parameters] == [72, 4]


ADAM = {"learning_method": "adam", "learning_rate": 0.1}


def test_an_optimizer_steps_and_leaves_what_can_be_seen():
    w, unused = dg.Parameter([1, 2], {"learning_rate": 2}), weight(2)
    optimizer = Optimizer({"learning_rate": 0.1}, [w, unused], {"momentum": 0.5})
    before = w.numpy()
    (w * 1).backward()
    optimizer.step()
    address = w.numpy().ctypes.data
    optimizer.learning_rate = 0.5
    optimizer.step()
    assert before.tolist() == [1, 2] and w.numpy().ctypes.data == address
    assert_allclose(w, [-0.3, 0.7], rtol=1e-5)
    assert [each["steps"].item() for each in optimizer.state()] == [2, 0]


@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_restored_optimizer_goes_on_as_the_first(is_sparse):
    lookup = layer("embedding", {"name": "ids", "id_range": 9}, size=2)

    def step(table, optimizer, ids):
        (lookup(ids, table) ** 2).sum().backward()
        assert table.gradient().any(1).sum() == len(set(ids))
        optimizer.step()
        optimizer.clear_gradients()

    table = weight(9, 2, sparse_update=is_sparse)
    first = Optimizer(ADAM, [table])
    step(table, first, [1, 1, 4])
    copy = dg.Parameter(table, {"sparse_update": is_sparse})
    second = Optimizer(ADAM, [copy])
    second.set_state(first.state())
    row = table[1].numpy()
    step(table, first, [4, 7])
    step(copy, second, [4, 7])
    assert_array_equal(copy, table)
    assert (table[1].numpy() == row).all() == is_sparse
    with pytest.raises(Error, match="the state of parameter '0' has"):
        Optimizer({"learning_rate": 1}, [copy]).set_state(first.state())


def test_ids_may_be_refilled_before_backward():
    table, ids = weight(3, 2), np.array([1])
    rows = layer("embedding", {"name": "ids", "id_range": 3}, size=2)(ids, table)
    ids[0] = 99
    assert gradients(rows, table)[0].tolist() == [[0, 0], [1, 1], [0, 0]]


def config_of(*layers, **fields):
    return Message("TrainerConfig", {"model_config": {"layers": layers, **fields}})


def run(model, *inputs, outputs=()):
    operation, names = model.operation(outputs)
    return operation(*inputs, *(model.parameters[name] for name in names), training=False)


def test_a_model_with_a_group_is_one_operation(paddle):
    path = paddle.write(
        "net.py",
        """from paddle.trainer_config_helpers import *
def step(row):
    return fc_layer([row, memory("state", 3)], 3, name="state", bias_attr=False)
outputs(last_seq(recurrent_group(step, data_layer("x", 2))))
""",
    )
    from paddle.trainer.config_parser import parse_config

    model = Model.open(str(path), "", parse_config)
    (u, v), x = model.parameters.values(), weight(3, 2)
    u.set_value(normal(2, 3))
    state = dg.zeros([1, 3])
    for row in x:
        state = dg.tanh(row[None] @ u + state @ v)
    got = run(model, x.with_lengths([[3]]))
    assert_all_close([got, *gradients(got, x, u, v)], [state, *gradients(state, x, u, v)])
    model.save(paddle.folder / "net.paddle")
    saved = Model.open(str(paddle.folder / "net.paddle"), "", parse_config)
    assert_array_equal(run(saved, x.with_lengths([[3]])), got)


def test_a_model_gives_any_layer_from_the_inputs_that_it_needs():
    model = Model(
        config_of(
            {"name": "label", "type": "data", "size": 2},
            {"name": "x", "type": "data", "size": 3},
            {"name": "hidden", "type": "fc", "size": 2, "active_type": "softmax"},
            {"type": "cross_entropy", "input": ["hidden", "label"]},
        )
    )
    hidden = run(model, normal(2, 3), outputs=["hidden"])
    assert_allclose(run(model, [1, 1], normal(2, 3)), -dg.log(hidden[:, 1:]), rtol=1e-5)
    with pytest.raises(Error, match="rows of 4 values; expected 3"):
        run(model, normal(2, 4), outputs=["hidden"])
    with pytest.raises(Error, match="hidden"):
        model.operation(["hiden"])


class Cnn:
    def __init__(self):
        self.weights = {
            "conv.weight": weight(4, 1, 3, 3),
            "conv.bias": weight(4),
            "fc.weight": weight(16, 3),
            "fc.bias": weight(3),
        }
        self.conv = layer("conv", num_filters=4, conv={"filter_size": 3})
        self.pool = layer("pool", pool={"size_x": 2, "stride": 2})

    def state_dict(self):
        return self.weights

    def __call__(self, image):
        weights = list(self.weights.values())
        pooled = self.pool(dg.relu(self.conv(image, *weights[:2])))
        return linear(3)(pooled.reshape([image.shape[0], -1]), *weights[2:])


def test_a_traced_model_is_trained_and_run_by_the_command(paddle):
    net, images, labels = Cnn(), normal(9, 1, 6, 6), np.arange(9) % 3
    model = jit.trace(net, images[:2], lambda z, y: SOFTMAX_COST(z, y).mean(), labels[:2])
    assert list(model.parameters) == list(net.weights)
    np.save(paddle.folder / "x.npy", images)
    np.save(paddle.folder / "y.npy", labels)
    arrays = [{"layer": "image", "file": "x.npy"}, {"layer": "label", "file": "y.npy"}]
    settings = {"learning_rate": 0.01, "batch_size": 9}
    model.save(
        paddle.folder / "net.paddle", {"data_config": {"array": arrays}, "opt_config": settings}
    )
    paddle.succeed("train", "--init_model_path=net.paddle", "--num_passes=1", "--save_dir=out")
    paddle.succeed(
        "predict", "--model=out/pass-00000", "--input=x.npy", "--layers=output", "--output=z.npy"
    )
    SOFTMAX_COST(net(dg.to_variable(images)), labels).backward()
    Optimizer({"learning_rate": 0.01}, list(net.weights.values())).step()
    assert_all_close([np.load(paddle.folder / "z.npy")], [net(dg.to_variable(images))])


W, V, TABLE = weight(4, 4), weight(4), weight(7, 4)
LOOKUP = layer("embedding", {"name": "ids", "id_range": 7}, size=4)


def recurrent(x):
    state = dg.zeros([x.shape[0], 4])
    for row in dg.unstack(x.transpose([1, 0, 2])):
        state = dg.tanh(row + linear(4)(state, W, V))
    return state


def padded(x):
    rows = x.reshape([-1, 4]).with_lengths([[3] * len(x)])
    return layer("recurrent")(rows, W, V).with_lengths([]).reshape([-1, 3, 4])[:, -1]


TRACED = [
    lambda x: dg.softmax(x @ x.transpose([0, 2, 1]) / 2) @ linear(4)(x, W, V),
    lambda x: dg.where(x > V, 1 - x * V, x.detach() @ W.T).max(1),
    lambda x: LOOKUP(x.argmax(2)[:, [2, 0]] + 1, TABLE).mean(1),
    lambda x: dg.concat([x, dg.log_softmax(x * V, 1)], 2)[..., ::-3],
    recurrent,
    padded,
]


@pytest.mark.parametrize("function", TRACED)
@pytest.mark.parametrize("samples", [1, 3])
def test_a_trace_serves_any_batch_with_the_same_gradients(function, samples):
    for name, each in {"w": W, "v": V, "table": TABLE}.items():
        each.name = name
    model, x = jit.trace(function, normal(samples, 3, 4)), weight(5, 3, 4)
    trained = [each for each in (W, V, TABLE) if each.name in model.parameters]
    copies = [model.parameters[each.name] for each in trained]
    got, want = run(model, x), function(x)
    for one, other in zip(
        [got.numpy(), *gradients(got**2, *copies)],
        [want.numpy(), *gradients(want**2, *trained)],
        strict=True,
    ):
        assert (one is None) == (other is None or not other.any()) or not one.any()
        if one is not None:
            assert_all_close([one.ravel()], [other.ravel()])


def test_a_trace_takes_sequences_of_ids():
    def net(words):
        return layer("max")(LOOKUP(words, TABLE) * 2)

    batch = dg.ragged([[6, 1, 2], [3], [0, 0]])
    assert_array_equal(run(jit.trace(net, dg.ragged([[1], [2, 3]])), batch), net(batch))


def test_the_command_feeds_a_trace_from_arrays_of_padded_ids(paddle):
    embedding, lstm = dg.Embedding([7, 3]), dg.LSTM(3, 4)
    words, labels = np.arange(30).reshape(6, 5) ** 2 % 7, np.arange(6) % 4

    def net(words):
        return lstm(embedding(words))[:, -1]

    np.save(paddle.folder / "x.npy", words)
    np.save(paddle.folder / "y.npy", labels)
    arrays = [{"layer": "words", "file": "x.npy"}, {"layer": "label", "file": "y.npy"}]
    settings = {"learning_rate": 0.1, "batch_size": 6}
    jit.trace(net, words[:2], lambda z, y: SOFTMAX_COST(z, y).sum(), labels[:2]).save(
        paddle.folder / "net.paddle", {"data_config": {"array": arrays}, "opt_config": settings}
    )
    paddle.succeed("train", "--init_model_path=net.paddle", "--num_passes=1", "--save_dir=out")
    predict = "predict", "--model=out/pass-00000", "--input=x.npy", "--layers=output"
    paddle.succeed(*predict, "--output=z.npy")
    SOFTMAX_COST(net(words), labels).backward()
    dg.SGD(0.1, embedding.parameters() + lstm.parameters()).step()
    assert_allclose(np.load(paddle.folder / "z.npy"), net(words), atol=1e-5)

    words[4, 2] = 7
    np.save(paddle.folder / "x.npy", words)
    assert "sample 4 (from 0): found 7" in paddle.fail(*predict)


def test_traced_labels_may_be_any_class_not_only_the_examples(paddle):
    x, labels = normal(4, 4), np.arange(4)
    np.save(paddle.folder / "x.npy", x)
    np.save(paddle.folder / "y.npy", labels)
    arrays = [{"layer": "x", "file": "x.npy"}, {"layer": "label", "file": "y.npy"}]
    settings = {"learning_rate": 0.1, "batch_size": 4}
    jit.trace(lambda x: x @ W, x[:2], lambda z, y: dg.softmax_cost(z, y).sum(), labels[:2]).save(
        paddle.folder / "net.paddle", {"data_config": {"array": arrays}, "opt_config": settings}
    )
    paddle.succeed("train", "--init_model_path=net.paddle", "--num_passes=1", "--save_dir=out")


def test_the_command_writes_a_traced_id_for_each_token(paddle):
    x = normal(6, 5, 3)
    np.save(paddle.folder / "x.npy", x)
    jit.trace(lambda x: x.argmax(-1), x[:2]).save(paddle.folder / "net.paddle")
    paddle.succeed("predict", "--model=net.paddle", "--input=x.npy", "--output=z.npy")
    assert_array_equal(np.load(paddle.folder / "z.npy"), x.argmax(-1))

    jit.trace(lambda x: x.argmax(-1) + 2**24 + 1, x[:2]).save(paddle.folder / "net.paddle")
    log = paddle.fail("predict", "--model=net.paddle", "--input=x.npy", "--output=z.npy")
    assert "to 16777216" in log


@pytest.mark.parametrize("held", [lambda z: z.sum().detach(), dg.no_grad(lambda z: (z * z).sum())])
def test_a_detached_term_of_a_loss_trains_nothing(held):
    def loss(x):
        return dg.tanh(x @ W).sum() + held(x @ W)

    model, x = jit.trace(loss, normal(2, 4)), normal(5, 4)
    got = gradients(sum(cost.sum() for cost in run(model, x)), *model.parameters.values())
    assert_all_close([got[0].reshape(W.shape)], gradients(loss(x), W))


def test_a_loss_of_tensor_functions_becomes_a_cost():
    model = jit.trace(
        lambda x: x @ W, normal(2, 4), lambda z, y: 3 * ((z - y) ** 2).mean(), normal(2, 4)
    )
    costs = [each for each in model.config.model_config.layers if each.type == "sum_cost"]
    assert [each.coeff for each in costs] == [0.75]


def test_a_trace_warns_of_what_it_freezes():
    with pytest.warns(UserWarning, match="read during a trace"):
        jit.trace(lambda x: x * 2 if x.max() > 0 else x, normal(2, 3))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: dg.stack([row * 2 for row in x]), "no loop over the batch"),
        (lambda x: x / len(x), "a constant"),
        (lambda x: x + dg.randn(x.shape), "a constant"),
        (lambda x: (x @ x.T).sum(1), "the batch along one axis"),
        (lambda x: x.sum(0), "the batch along its first axis"),
        (lambda x: x.sum() + (W * W).sum(), "decay_rate"),
        (lambda x: dg.exp(SOFTMAX_COST(x, x.argmax(1))), "can only be summed"),
    ],
)
def test_what_cannot_be_traced_is_refused(function, message):
    with pytest.raises(Error, match=f"cannot trace this: .*{message}"):
        jit.trace(function, normal(2, 3))
