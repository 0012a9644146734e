"""Eager tensors against NumPy, and their gradients against differences."""

import copy
import operator
import pickle
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from paddle import dygraph as dg
from paddle._core import Error


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype("float32")


def leaf(array):
    tensor = dg.to_variable(array)
    tensor.stop_gradient = False
    return tensor


def check(function, *arrays, reference=None):
    """The same values as NumPy's, and the gradients of those in double precision."""
    reference = reference or function
    tensors = [leaf(array) for array in arrays]
    result = function(*tensors)
    exact = [np.array(array, "float64") for array in arrays]
    want = np.array(reference(*exact))
    assert result.shape == list(want.shape)
    assert_allclose(result.numpy(), want, rtol=2e-5, atol=2e-5)
    weights = normal(*want.shape, seed=9)
    result.backward(weights)
    for tensor, array in zip(tensors, exact, strict=True):
        slopes = np.zeros_like(array)
        for place in np.ndindex(array.shape):
            array[place] += 1e-6
            slopes[place] = np.sum((reference(*exact) - want) * weights) / 1e-6
            array[place] -= 1e-6
        if array.size > 0 and want.size > 0:
            assert_allclose(tensor.gradient(), slopes, rtol=1e-3, atol=1e-3)


PAIRS = [
    ((3, 4), (3, 4)), ((3, 4), (4,)), ((3, 1), (3, 4)), ((1, 4), (3, 4)), ((3, 1), (4,)), ((), ()),
    ((2, 3, 4), (3, 1)), ((2, 3, 4), (2, 1, 4)), ((2, 3, 4), ()), ((0, 4), (4,)), ((2, 0), (2, 1)),
]  # fmt: skip


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "pow", "mod"])
def test_arithmetic_broadcasts(name):
    for first, second in PAIRS:
        check(getattr(operator, name), abs(normal(*first)) + 1, abs(normal(*second, seed=1)) + 1)


def test_numbers_and_arrays_go_on_either_side():
    check(
        lambda x: (2 - x) * 3.5 / (1 + x**2) + 2**x - np.float32(3) * x + np.ones(3) * x, normal(3)
    )
    check(lambda x: x * x + x, normal(2, 3))
    check(lambda x: (-x) ** 3, normal(4))


@pytest.mark.parametrize("name", ["add", "sub", "mul", "floordiv", "mod", "lt", "eq", "ge", "ne"])
def test_integers_stay_exact(name):
    a, b = np.array([[2**60 + 1, -7, 7], [0, 5, -5]]), np.array([2, 2, -5])
    got, want = (getattr(operator, name)(x, b) for x in (dg.to_variable(a), a))
    assert got.dtype == str(want.dtype)
    assert_array_equal(got.numpy(), want)


def test_types_mix_as_in_numpy():
    ids, x = dg.to_variable([1, 2, 3]), dg.to_variable([0.5, 2, -3.9])
    assert (ids / 2).numpy().tolist() == [0.5, 1, 1.5]
    assert (ids * 0.5).dtype == (ids + x).dtype == "float32"
    assert x.astype("int32").numpy().tolist() == [0, 2, -3]
    mask = (x > 0) & ~(ids == 1)
    assert mask.numpy().tolist() == [False, True, False]
    assert (mask.sum().item(), mask.max().item(), mask[1].dtype) == (1, True, "bool")
    assert dg.where(mask, ids, 0).numpy().tolist() == [0, 2, 0]
    assert dg.where(mask, 1, x).numpy().tolist() == pytest.approx([0.5, 1, -3.9])


UNARY = {
    "exp": np.exp, "log": np.log, "sqrt": np.sqrt, "tanh": np.tanh, "sin": np.sin, "cos": np.cos,
    "abs": np.abs, "square": np.square, "reciprocal": np.reciprocal, "floor": np.floor,
    "ceil": np.ceil, "round": np.round, "sign": np.sign, "softplus": lambda x: np.log1p(np.exp(x)),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)), "relu": lambda x: np.maximum(x, 0),
}  # fmt: skip


def test_unary_functions():
    for name, reference in UNARY.items():
        x = abs(normal(2, 3)) + 0.2 if name in ("log", "sqrt") else normal(2, 3)
        check(getattr(dg, name), x, reference=reference)
    check(lambda x: dg.clip(x, -0.5, 0.7), normal(9), reference=lambda x: x.clip(-0.5, 0.7))
    check(dg.maximum, normal(2, 3), normal(3), reference=np.maximum)
    assert np.isnan(dg.maximum(1.0, float("nan")).item())


@pytest.mark.parametrize("name", ["sum", "mean", "max", "min"])
def test_reductions(name):
    for axis in [None, 0, 1, -1, (0, 2), (1, 2), ()]:
        for keep in (False, True):
            check(operator.methodcaller(name, axis, keepdims=keep), normal(2, 3, 4))
    check(operator.methodcaller(name), normal())
    ids = np.arange(6).reshape(2, 3) - 2
    assert_array_equal(getattr(dg.to_variable(ids), name)(0).numpy(), getattr(ids, name)(0))


def test_places_of_extremes():
    x = normal(3, 4, 5)
    for axis in (None, 0, 1, -1):
        assert_array_equal(dg.to_variable(x).argmax(axis).numpy(), x.argmax(axis))
        assert_array_equal(dg.to_variable(x).argmin(axis).numpy(), x.argmin(axis))
    assert dg.to_variable([1.0, float("nan"), 3.0]).argmax().item() == 1


def test_matrix_products():
    for left, right in [
        ((3, 4), (4, 2)), ((4,), (4, 2)), ((3, 4), (4,)), ((4,), (4,)), ((2, 3, 4), (4, 5)),
        ((3, 4), (2, 4, 5)), ((2, 1, 3, 4), (3, 4, 2)), ((3, 0), (0, 2)), ((0, 3, 4), (0, 4, 2)),
    ]:  # fmt: skip
        check(operator.matmul, normal(*left), normal(*right, seed=1))
    check(lambda x: x @ x.T, normal(3, 4))
    check(
        lambda x, y: dg.matmul(x, y, True, True),
        normal(2, 4, 3),
        normal(5, 4),
        reference=lambda x, y: x.swapaxes(1, 2) @ y.T,
    )


def test_indexing():
    ids, s = np.array([2, 0, -1, 2]), np.s_
    for index in [
        1, -1, s[1:], s[::-1], s[:, 1], s[..., ::2], s[None, 1, :, None], s[5:], s[:, 3:0:-2, -9:9],
        s[1, 2, 3], s[...], ids, s[:, ids], s[..., ids.reshape(2, 2)], s[ids, ids], s[ids, :, ids],
        s[0, :, ids], s[1:, ids, 2], [], normal(3, 4) > 0, s[:, np.int64(1)],
    ]:  # fmt: skip
        check(operator.itemgetter(index), normal(3, 4, 5))
        whole = np.arange(60).reshape(3, 4, 5)
        assert_array_equal(dg.to_variable(whole)[index].numpy(), whole[index])
    assert [row.item() for row in dg.to_variable([4, 5])] == [4, 5]


def test_rearranging():
    x, y = normal(2, 3, 4), normal(2, 1, 4)
    check(lambda x: x.transpose([1, 2, 0]).reshape([-1, 6]), x)
    check(lambda x, y: dg.concat([x, y, x], 1), x, y, reference=lambda x, y: np.hstack([x, y, x]))
    check(lambda x: dg.stack([x, 2 * x], -1), x, reference=lambda x: np.stack([x, 2 * x], -1))
    check(lambda x: dg.split(x, [1, -1])[1], x, reference=lambda x: x[..., 1:])
    check(lambda x: dg.expand(x, [2, 3, 1]), y, reference=lambda x: np.tile(x, [2, 3, 1]))
    check(lambda x: dg.unsqueeze(dg.squeeze(x), 0), y, reference=lambda x: x.reshape(1, 2, 4))
    assert dg.reshape(leaf(x), [0, -1]).shape == dg.flatten(leaf(x)).shape == [2, 12]
    assert dg.mean(leaf(x)).shape == dg.reduce_sum(leaf(x)).shape == [1]


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_softmax(axis):
    def softmax(x):
        return np.exp(x) / np.exp(x).sum(axis, keepdims=True)

    check(lambda x: dg.softmax(x, axis), normal(2, 3, 4), reference=softmax)
    check(
        lambda x: dg.log_softmax(x, axis), normal(2, 3, 4), reference=lambda x: np.log(softmax(x))
    )


@pytest.mark.parametrize(
    ("action", "kind", "message"),
    [
        (lambda x: x + x.T, Error, r"add of \[2, 3\] and \[3, 2\]: the lengths 2 and 3"),
        (lambda x: x @ x, Error, r"matmul of \[2, 3\] and \[2, 3\]: .* 3 columns and .* 2 rows"),
        (lambda x: x.reshape([4, -1]), Error, r"6 values do not make the shape \[4, -1\]"),
        (lambda x: x.reshape([1] * 8 + [6]), Error, "up to 8 lengths"),
        (lambda x: x.sum(2), Error, "the axis is 2; expected -2 to 1"),
        (lambda x: x.transpose([0, 0]), Error, "axis 0 is given twice"),
        (lambda x: x[:0].max(), Error, "no values"),
        (lambda x: dg.concat([x, x.T]), Error, "differ in more than axis 0"),
        (lambda x: dg.split(x, 2), Error, "does not split"),
        (lambda x: x[2], IndexError, "the index 2 is outside axis 0"),
        (lambda x: x[[0, 7]], IndexError, "7"),
        (lambda x: x[0, 0, 0], IndexError, "for 3 axes"),
        (lambda x: x[[0.5]], IndexError, "integers"),
        (lambda x: x.with_lengths([[1, 2]]), Error, "add up to 3"),
        (lambda x: x.set_value(np.zeros(6)), Error, r"is float32 \[6\]; expected float32 \[2, 3\]"),
        (lambda x: x.backward(), Error, "stop_gradient"),
        (bool, ValueError, "single value"),
        (lambda x: dg.to_variable(["a"]), TypeError, "expected numbers"),
    ],
)
def test_errors_name_the_operation_and_the_shapes(action, kind, message):
    with pytest.raises(kind, match=message):
        action(dg.to_variable(normal(2, 3)))


def test_memory_is_shared_with_numpy_and_through_dlpack():
    array = normal(2, 3)
    tensor = dg.to_variable(array)
    for other in [
        tensor.numpy(),
        np.asarray(memoryview(tensor)),
        np.from_dlpack(tensor),
        dg.from_dlpack(array.__dlpack__()).numpy(),
        tensor.reshape([6]).numpy(),
    ]:
        assert np.shares_memory(other, array)
    assert not np.shares_memory(dg.to_variable(array, zero_copy=False).numpy(), array)
    for odd in (array.T, array[:, ::2], array.astype(">f8"), np.arange(4, dtype="uint8")):
        assert_array_equal(dg.to_variable(odd).numpy(), odd)


def test_what_can_be_seen_never_changes():
    array = normal(4)
    x = leaf(array.copy())
    seen, loss = x.numpy(), (dg.relu(x * 1) + x * x).sum()
    x.set_value(np.zeros(4))
    loss.backward()
    assert_array_equal(seen, array)
    assert_allclose(x.gradient(), 2 * array + (array > 0), rtol=1e-6)


def test_a_deep_copy_is_a_parameter_of_its_own():
    first = dg.Parameter([1.5], {"name": "w", "is_static": True})
    second = copy.deepcopy(first)
    first.numpy()[0] = 0
    assert (type(second), second.name, second.trainable) == (dg.Parameter, "w", False)
    assert f"{second:.2f}" == "1.50"


def test_gradients_add_up_until_they_are_cleared():
    x = leaf([1.0, 2.0])
    assert x.gradient() is None
    middle = x * 3
    (middle * middle).backward()
    (x + x.detach() * x).sum().backward()
    assert (middle.gradient().tolist(), x.gradient().tolist()) == ([6, 12], [20, 39])
    with pytest.raises(Error, match="earlier backward has freed"):
        (x + middle).backward()
    assert x.gradient().tolist() == [20, 39]
    assert x.has_gradient
    x.clear_gradient()
    assert x.gradient().tolist() == [0, 0] and not x.has_gradient


@pytest.mark.parametrize(
    ("name", "ours"),
    [("requires_grad", "stop_gradient"), ("grad", "clear_gradient"), ("data", "set_value")],
)
def test_pytorchs_attributes_are_refused(name, ours):
    with pytest.raises(AttributeError, match=ours):
        setattr(dg.Parameter([1.0]), name, False)
    assert not hasattr(dg.Parameter([1.0]), name)


@pytest.mark.parametrize("protocol", [0, 2, pickle.HIGHEST_PROTOCOL])
def test_pickling_is_refused(protocol):
    with pytest.raises(TypeError, match="save_dygraph"):
        pickle.dumps(dg.Linear(1, 1).state_dict(), protocol)


def test_a_cast_is_a_tensor_of_its_own():
    weight = dg.Parameter([1.0])
    dg.cast(weight, "float32").stop_gradient = True
    dg.cast(weight, "float32").backward()
    assert weight.gradient().tolist() == [1]


def test_large_ids_that_come_as_doubles_stay_exact():
    assert dg.to_variable(np.array([2.0**24 + 1]), dtype="int64").item() == 2**24 + 1


def test_no_grad_is_for_one_thread_and_nests():
    x, seen = leaf([1.0]), []
    with dg.guard(), dg.no_grad():
        assert dg.no_grad(lambda: x * 2)().stop_gradient and (x * 2).stop_gradient
        other = threading.Thread(target=lambda: seen.append((x * 2).stop_gradient))
        other.start()
        other.join()
    assert seen == [False] and not (x * 2).stop_gradient


def test_a_long_tape_needs_no_stack():
    x = leaf([0.0])

    def chain(goes_backward):
        y = x
        for _ in range(20_000):
            y = -y
        if goes_backward:
            y.backward()

    usual = threading.stack_size(256 << 10)
    for goes_backward in (False, True):
        thread = threading.Thread(target=chain, args=[goes_backward])
        thread.start()
        thread.join()
    threading.stack_size(usual)
    assert x.gradient().tolist() == [1]


def test_sequences_stay_while_the_first_axis_does():
    x = dg.ragged([normal(2, 3), [], normal(1, 3)])
    assert x.lod() == [[0, 2, 2, 3]]
    for kept in (1 + x, x.sum(1), x[:, 1:], x @ normal(3, 2), dg.softmax(x), dg.concat([x, x], 1)):
        assert kept.recursive_sequence_lengths() == [[2, 0, 1]]
    assert x.sum(0).lod() == x[1:].lod() == x.T.lod() == []
    nested = dg.ragged([[[1, 2], []], [], [[3]]], levels=2)
    assert (nested.dtype, nested.lod()) == ("int64", [[0, 2, 2, 3], [0, 2, 2, 3]])
