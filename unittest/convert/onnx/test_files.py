"""Shapes of inputs, stored tensors, and what is refused."""

import numpy as np
import pytest


def test_a_fixed_batch_becomes_free(m):
    w = m.draw(6, 4)
    y = m.MatMul(m.Reshape(m.input("x", [1, 2, 3]), [1, 6]), w)
    a = m.draw(5, 2, 3)
    m.check({y: a.reshape(5, 6) @ w}, x=a)


def test_a_batch_that_the_model_counts_on_stays_fixed(m):
    a = m.draw(2, 3)
    m.check({m.Reshape(m.input("x", [2, 3]), [3, 2]): a.reshape(3, 2)}, x=a)
    assert "[2, 3]" in m.misfit(x=m.draw(4, 3))


def test_shapes_are_computed_again_for_other_lengths(m):
    x = m.input("x", ["n", "t", 4])
    y = m.Reshape(x, m.Concat(m.Shape(x, end=1), m.Mul(m.Shape(x, start=1, end=2), 2), [2], axis=0))
    for a in m.draw(2, 3, 4), m.draw(1, 5, 4):
        m.check({y: a.reshape(len(a), -1, 2)}, x=a)


def test_input_shapes_fix_only_the_lengths_that_cannot_stay_free(m):
    y = m.ReduceProd(m.input("x", ["n", "t"]), axes=[1], keepdims=0)
    assert "--input_shapes" in m.giving(y).refusal()
    assert "but for the first of each" in m.convert("--input_shapes=1x3")
    a = m.draw(4, 3)
    m.check({y: a.prod(1)}, x=a)


def test_tensors_of_every_encoding(m):
    values, x = np.array([-2, 0, 3]), m.input("x", ["n", 3])
    halves = np.float16([6e-8, -65504, 0.333])
    stored = {m.store(values.astype(kind)): values for kind in ("int8", "int32", "float64")}
    stored[m.store(np.float32(values), (4, [-2.0, 0.0, 3.0]))] = values
    stored[m.store(values, (7, values.tolist()))] = values
    stored[m.store(halves, (5, halves.view(np.uint16).tolist()))] = halves
    a = np.float32([[1e7, 1, 1]])
    m.check({m.Mul(x, m.Cast(name, to=1)): a * array for name, array in stored.items()}, x=a)


def test_parameters_are_named_after_their_modules(m, paddle):
    w = m.store(m.draw(3, 2), name="onnx::MatMul_7")
    y = m.MatMul(m.input("x", ["n", 3]), w, name="/blocks/blocks.0/fc/MatMul")
    m.giving(m.Add(y, m.store(m.draw(2), name="../dense/bias:0"))).convert()
    config = paddle.succeed("dump_config", "M.paddle").stdout
    assert "blocks.0.fc.weight" in config and "_.._dense_bias_0" in config


def test_recurrent_weights_are_put_in_order_once(m, paddle):
    halves = [m.store(m.draw(1, 3, 2), name=f"half{i}") for i in range(2)]
    inputs = m.input("x", ["t", "n", 2]), m.Concat(*halves, axis=1), m.draw(1, 6, 2)
    m.giving(m.GRU(*inputs, name="gru")).convert()
    config = paddle.succeed("dump_config", "M.paddle").stdout
    assert "gru.weight_ih" in config and "half" not in config


def test_external_data_is_copied_into_the_model(m):
    w, a, folder = m.draw(3, 2), m.draw(2, 3), m.path.parent
    (folder / "data").mkdir()
    (folder / "data/all").write_bytes(b"12345" + w.tobytes() + b"678")
    (folder / "link").symlink_to("data/all")
    y = m.MatMul(m.input("x", ["n", 3]), m.store_outside(w, location="link", offset=5, length=24))
    m.giving(y).convert()
    (folder / "data/all").unlink()
    m.check({y: a @ w}, x=a)


@pytest.mark.parametrize(
    "entries, problem",
    [
        ({"location": "../source2/w"}, "outside the model's folder"),
        ({"location": "{outside}/w"}, "outside the model's folder"),
        ({"location": "linked_file"}, "outside the model's folder"),
        ({"location": "linked_folder/w"}, "outside the model's folder"),
        ({"location": "absent"}, "cannot open"),
        ({"location": "."}, "no plain file"),
        ({"location": "w", "offset": 4}, "needs 12 bytes of 'w' from offset 4"),
        ({"location": "w", "offset": -4}, "expected a number of bytes"),
        ({"location": "w", "length": 8}, "its shape needs 12"),
    ],
)
def test_bad_external_data(m, entries, problem):
    w, folder = m.draw(3), m.path.parent
    outside = folder.with_name("source2")
    outside.mkdir()
    for place in folder, outside:
        (place / "w").write_bytes(w.tobytes())
    (folder / "linked_file").symlink_to(outside / "w")
    (folder / "linked_folder").symlink_to(outside)
    entries = entries | {"location": entries["location"].format(outside=outside)}
    m.giving(m.Add(m.input("x", [1, 3]), m.store_outside(w, **entries)))
    assert problem in m.refusal()


def test_all_unsupported_operators_are_listed_with_their_nodes(m):
    x, inner = m.input("x", [1, 3]), m.inner()
    inner.giving(inner.Det(x, name="deep"))
    m.If(True, then_branch=inner, else_branch=inner)
    m.Relu(x, domain="com.example", name="own")
    m.Add(m.Transpose(m.Cast(x, to=2)), np.uint8([200]), name="wraps")
    error = m.giving(m.NonZero(m.NonZero(x, name="one"), name="two")).refusal()
    assert "NonZero: in 'one', 'two'" in error
    assert "Det: in 'deep'" in error
    assert "com.example.Relu: in 'own'" in error
    assert "Add of integers of 8 or 16 bits: in 'wraps'" in error


@pytest.mark.parametrize(
    "make, problem",
    [
        (
            lambda m, x: m.Relu(x, name="a", limit=6),
            "node 'a' (Relu): the attribute 'limit' is not",
        ),
        (lambda m, x: m.Relu(x, x), "input 1 is not supported"),
        (lambda m, x: m.Squeeze(m.Unsqueeze(x, [0]), axes=[0]), "'axes' is not supported in opset"),
        (lambda m, x: m.Softmax(x, axis=1.0), "'axis' is FLOAT; expected INT"),
        (lambda m, x: m.RNN(x, m.draw(1, 2, 4), m.draw(1, 2, 2), clip=1.0), "'clip' is not"),
        (lambda m, x: m.MaxPool(x, kernel_shape=[2], outputs=2)[1], "output 1 of node"),
        (lambda m, x: m.Conv(x, m.draw(2, 5, 1)), "the number of channels is 3; expected 5"),
        (lambda m, x: m.Relu("nothing"), "it reads 'nothing', which is no input"),
        (lambda m, x: m.Add(x, m.store(m.draw(4), (9, b"123"))), "it has 3 bytes; [4] needs 16"),
        (lambda m, x: m.Add(x, np.complex64([1])), "the data type is COMPLEX64"),
    ],
)
def test_a_bad_node_is_named(m, make, problem):
    error = m.giving(make(m, m.input("x", [1, 3, 4]))).refusal()
    assert problem in error
    assert "model.onnx" in error


def test_one_error_lists_the_attributes_that_are_not_supported(m):
    x = m.Relu(m.Relu(m.input("x", [1, 3, 4]), name="a", limit=6), name="b", limit=6)
    x = m.Tanh(m.Gelu(x, name="c", approximate="cubic"), name="d", gain=2.0)
    error = m.giving(m.Relu(x, "nothing")).refusal()
    assert "node 'a' (Relu): the attribute 'limit' is not supported in opset 17 (and in 1" in error
    assert "node 'c' (Gelu): approximate is 'cubic'; expected one of none, tanh" in error
    assert "node 'd' (Tanh): the attribute 'gain' is not" in error


def test_an_unknown_opset(m):
    m.opset = 99
    assert "its opset is 99; expected" in m.giving(m.Relu(m.input("x", [1]))).refusal()


def test_a_function_that_calls_itself(m):
    body = m.inner()
    m.define("Again", ["a"], body.giving(body.Again("a", domain="local")))
    assert "nested more than" in m.giving(m.Again(m.input("x", [1]), domain="local")).refusal()


def test_a_truncated_file(m, paddle):
    m.giving(m.Add(m.input("x", [1, 3]), m.draw(3))).save()
    whole = m.path.read_bytes()
    for size in 0, 2, len(whole) // 2, len(whole) - 4, len(whole) - 1:
        m.path.write_bytes(whole[:size])
        assert "truncated" in paddle.fail(*m.command)
