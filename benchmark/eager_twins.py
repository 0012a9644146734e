"""Three small models, each written for eager mode and for PyTorch, with the same weights and data.

    python benchmark/eager_twins.py {paddle,torch} {losses,seconds} STEPS

prints, as JSON by model, the loss of each step or the median seconds of one. A process loads only
the library that it is asked for.
"""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np

BATCH, CLASSES, RATE, MOMENTUM = 16, 10, 0.05, 0.9
INPUTS = {"mlp": (32,), "cnn": (3, 12, 12), "lstm": (10, 16)}
# In our layouts, and in the order of our parameters.
WEIGHTS = {
    "mlp": [(32, 64), (64,), (64, 64), (64,), (64, CLASSES), (CLASSES,)],
    "cnn": [(8, 3, 3, 3), (8,), (8,), (8 * 6 * 6, CLASSES), (CLASSES,)],
    "lstm": [(16, 128), (128,), (32, 128), (32, CLASSES), (CLASSES,)],
}
Step = Callable[[], float]


def arrays(model: str) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """A batch, its labels, and the first weights."""
    random = np.random.default_rng(1)
    x = random.standard_normal((BATCH, *INPUTS[model]), np.float32)
    weights = [random.standard_normal(shape, np.float32) / 8 for shape in WEIGHTS[model]]
    return x, random.integers(CLASSES, size=BATCH), weights


def paddle_model(model: str):
    from paddle import dygraph as dg

    class Apply(dg.Layer):
        def __init__(self, function):
            super().__init__()
            self.forward = function

    if model == "mlp":
        layers = [dg.Linear(32, 64, act="relu"), dg.Linear(64, 64, act="tanh")]
    elif model == "cnn":
        layers = [dg.Conv2D(3, 8, 3, padding=1, bias_attr=False), dg.BatchNorm(8, act="relu")]
        layers += [dg.Pool2D(2, "max", 2), Apply(dg.flatten)]
    else:
        layers = [dg.LSTM(16, 32), Apply(lambda states: states[:, -1])]
    net = dg.Sequential(*layers, dg.Linear(*WEIGHTS[model][-2]))
    trained = [parameter for parameter in net.parameters() if parameter.trainable]
    for parameter, value in zip(trained, arrays(model)[2], strict=True):
        parameter.set_value(value)
    return net


def paddle_step(model: str) -> Step:
    from paddle import dygraph as dg

    net = paddle_model(model)
    x, label = map(dg.to_variable, arrays(model)[:2])
    optimizer = dg.Momentum(RATE, MOMENTUM, net.parameters())

    def step() -> float:
        loss = dg.mean(dg.softmax_with_cross_entropy(net(x), label))
        loss.backward()
        optimizer.minimize(loss)
        net.clear_gradients()
        return loss.item()

    return step


def torch_step(model: str) -> Step:
    import torch
    from torch import nn

    class LastState(nn.LSTM):
        def forward(self, x):
            return super().forward(x)[0][:, -1]

    x, label, weights = arrays(model)
    if model == "mlp":
        layers = [nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 64), nn.Tanh()]
    elif model == "cnn":
        layers = [nn.Conv2d(3, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8), nn.ReLU()]
        layers += [nn.MaxPool2d(2), nn.Flatten()]
    else:
        layers = [LastState(16, 32, batch_first=True)]
        layers[0].bias_hh_l0.requires_grad_(False).zero_()
        gates = np.arange(128).reshape(4, 32)[[1, 2, 0, 3]].ravel()  # its candidate comes third
        weights[:3] = [weights[i][..., gates] for i in (0, 2, 1)]
    net = nn.Sequential(*layers, nn.Linear(*WEIGHTS[model][-2]))
    trained = [parameter for parameter in net.parameters() if parameter.requires_grad]
    for parameter, value in zip(trained, weights, strict=True):
        parameter.data.copy_(torch.tensor(value.T if value.ndim == 2 else value))
    x, label = torch.tensor(x), torch.tensor(label)
    optimizer = torch.optim.SGD(trained, RATE, MOMENTUM)

    def step() -> float:
        loss = nn.functional.cross_entropy(net(x), label)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    return step


def seconds(step: Step, steps: int) -> float:
    """The median leaves out the first steps, which plan, and those that wait for a core."""
    times = []
    for _ in range(steps):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def losses(step: Step, steps: int) -> list[float]:
    return [step() for _ in range(steps)]


def in_process(python: str, library: str, measure: str, steps: int) -> dict:
    command = [python, __file__, library, measure, str(steps)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


if __name__ == "__main__":
    make = {"paddle": paddle_step, "torch": torch_step}[sys.argv[1]]
    measure = {"losses": losses, "seconds": seconds}[sys.argv[2]]
    print(json.dumps({model: measure(make(model), int(sys.argv[3])) for model in INPUTS}))
