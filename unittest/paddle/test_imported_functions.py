"""The functions that run an operator of the import graph. The lowering's tests check values."""

import numpy as np
import pytest

from paddle import dygraph as dg
from paddle._core import Error

IMAGE = 2, 2, 4, 5
LABELS = np.array([2, 0])


@pytest.mark.parametrize(
    "function, shapes",
    [
        (lambda *x: dg.conv(*x, stride=2, padding="same_upper"), [IMAGE, (3, 2, 2, 2), (3,)]),
        (lambda *x: dg.conv_transpose(*x, stride=2, output_padding=1), [(2, 2, 3), (2, 1, 2)]),
        (lambda x: dg.average_pool(x, 3, 2, [1, 0, 1, 1], ceil_mode=True), [IMAGE]),
        (lambda x: dg.interpolate(x, scales=1.5, mode="linear"), [IMAGE]),
        (lambda x: dg.pad(x, [2, -1], mode="reflect"), [IMAGE]),
        (lambda x: dg.local_response_norm(x, 3, alpha=1, k=2), [IMAGE]),
        (lambda x, scale: dg.layer_norm(x, scale, axis=2), [IMAGE, (4, 5)]),
        (lambda x, a: dg.batch_norm(x, a, a, a, a, use_batch_statistics=True), [IMAGE, (2,)]),
        (lambda x: dg.topk(dg.cumsum(x), 2)[0], [(2, 3)]),
        (lambda x: dg.softmax_cost(x, LABELS), [(2, 3)]),
    ],
)
def test_gradients_agree_with_differences(function, shapes):
    random = np.random.default_rng(0)
    arrays = [random.normal(size=shape) for shape in shapes]
    operands = [dg.Parameter(array) for array in arrays]
    result = function(*operands)
    weights = random.normal(size=result.shape)
    result.backward(weights)
    steps = [1e-3 * random.normal(size=shape) for shape in shapes]

    def moved(sign):
        places = (dg.to_variable(x + sign * step) for x, step in zip(arrays, steps, strict=True))
        return (function(*places).numpy() * weights).sum()

    slope = sum((x.gradient() * step).sum() for x, step in zip(operands, steps, strict=True))
    assert slope == pytest.approx((moved(1) - moved(-1)) / 2, rel=0.01)


def test_what_does_not_fit_is_refused():
    x = dg.zeros(IMAGE)
    with pytest.raises(Error, match="conv.*the number of channels is 2; expected 3"):
        dg.conv(x, dg.zeros([1, 3, 1, 1]))
    with pytest.raises(Error, match=r"'kernel' is \[2, 2, 2\]; expected 2 values"):
        dg.max_pool(x, [2, 2, 2])
    with pytest.raises(ValueError, match="padding is 'same'"):
        dg.max_pool(x, 2, padding="same")
