"""The eager `recurrent` against plain formulas."""

import numpy as np
import pytest

from paddle import dygraph as dg
from paddle._core import Error

GATES = {"tanh": 1, "relu": 1, "lstm": 4, "gru": 3, "gru_reset_first": 3}


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype("float32")


def close(actual, expected):
    assert list(actual.shape) == list(np.shape(expected))
    np.testing.assert_allclose(np.asarray(actual), expected, rtol=1e-4, atol=2e-5)


def plain_step(cell, x, weight, bias, h, c):
    """In eager operations, so that it has gradients too."""
    product = h @ weight + bias
    if cell == "lstm":
        i, f, g, o = dg.split(x + product, 4)
        c = dg.sigmoid(f) * c + dg.sigmoid(i) * dg.tanh(g)
        return dg.sigmoid(o) * dg.tanh(c), c
    if GATES[cell] == 1:
        return getattr(dg, cell)(x + product), c
    r, z, _ = dg.split(dg.sigmoid(x + product), 3)
    fed = r * dg.split(product, 3)[2] if cell == "gru" else dg.split(r * h @ weight + bias, 3)[2]
    return (1 - z) * dg.tanh(dg.split(x, 3)[2] + fed) + z * h, c


def plain_recurrent(x, weight, bias, h, c, lengths, cell, is_reverse):
    each = [None] * len(x)
    for step in range(len(x))[:: -1 if is_reverse else 1]:
        goes = dg.to_variable((step < lengths)[:, None].astype("float32"))
        next_h, next_c = plain_step(cell, x[step], weight, bias, h, c)
        each[step], h = goes * next_h, goes * next_h + (1 - goes) * h
        c = None if c is None else goes * next_c + (1 - goes) * c
    return (dg.stack(each), h) if c is None else (dg.stack(each), h, c)


@pytest.mark.parametrize("is_reverse", [False, True])
@pytest.mark.parametrize("cell", GATES)
def test_recurrent_and_its_gradients(cell, is_reverse):
    steps, batch, width = 6, 64, 75  # enough for several lanes
    columns = GATES[cell] * width
    lengths = np.arange(batch) * 3 % (steps + 1)
    arrays = [normal(steps, batch, columns), normal(width, columns) / 10, normal(columns)]
    arrays += [normal(batch, width, seed=seed) for seed in range(2 if cell == "lstm" else 1)]
    results = []
    for function in dg.recurrent, plain_recurrent:
        operands = [dg.to_variable(array.copy()) for array in arrays]
        for operand in operands:
            operand.stop_gradient = False
        outputs = function(*[*operands, None][:5], lengths, cell=cell, is_reverse=is_reverse)
        sum((y * normal(*y.shape, seed=i)).mean() for i, y in enumerate(outputs)).backward()
        results.append([*(y.numpy() for y in outputs), *(100 * x.gradient() for x in operands)])
    for actual, expected in zip(*results, strict=True):
        close(actual, expected)


def test_an_lstm_can_remember_for_long():
    x = np.tile(np.float32([-200, 200, 0, 200]), (2000, 1, 1))
    _, _, c = dg.recurrent(x, dg.zeros([1, 4]), c=dg.ones([1, 1]))
    close(c, [[1]])


def test_recurrent_refuses_what_does_not_fit():
    x, weight = normal(2, 3, 8), dg.zeros([2, 8])
    with pytest.raises(Error, match=r"the dims of x are \[2, -1, 8\]; expected \[-1, -1, 6\]"):
        dg.recurrent(x, weight, cell="gru")
    with pytest.raises(Error, match=r"input 2 has 8 values; expected \[3, 2\]"):
        dg.recurrent(x, weight, h=normal(4, 2))
    with pytest.raises(Error, match="sample 1 of the batch has the length 3; expected 0 to 2"):
        dg.recurrent(x, weight, lengths=[2, 3, 0])
