#!/usr/bin/env python3
"""Time and peak memory of a ResNet-50 training step, here and in PyTorch.

Both train the same network with momentum on one made-up batch of 224 x 224 images, each in a
process of its own. PyTorch runs in both channel orders, and its best time and its least memory
count. Run it with a Python that has torch, after `cmake --build build --target step_benchmark`.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

WARM_UP = 2


def blocks() -> Iterator[tuple[int, int, int]]:
    """Each bottleneck's input channels, inner channels and stride."""
    channels = 64
    for width, count in [(64, 3), (128, 4), (256, 6), (512, 3)]:
        for index in range(count):
            yield channels, width, 2 if index == 0 and width > 64 else 1
            channels = 4 * width


def our_config(batch: int) -> str:
    layers = ['layers { name: "0" type: "data" size: 150528 height: 224 width: 224 }']

    def add(body: str, *inputs: str) -> str:
        layers.append(f'layers {{ name: "{len(layers)}" {body} input: {list(inputs)} }}')
        return str(len(layers) - 1)

    def conv_norm(x: str, filters: int, side: int, stride: int, act: str) -> str:
        window = f"filter_size: {side} stride: {stride} padding: {side // 2}"
        x = add(f'type: "conv" num_filters: {filters} bias: false conv {{ {window} }}', x)
        return add(f'type: "batch_norm" active_type: "{act}"', x)

    x = conv_norm("0", 64, 7, 2, "relu")
    x = add('type: "pool" pool { size_x: 3 stride: 2 padding: 1 ceil_mode: false }', x)
    for channels, width, stride in blocks():
        y = conv_norm(conv_norm(x, width, 1, 1, "relu"), width, 3, stride, "relu")
        y = conv_norm(y, 4 * width, 1, 1, "")
        skip = x if channels == 4 * width else conv_norm(x, 4 * width, 1, stride, "")
        x = add('type: "addto" active_type: "relu"', y, skip)
    x = add('type: "pool" pool { pool_type: "avg" size_x: 7 }', x)
    x = add('type: "fc" size: 1000 active_type: "softmax"', x)
    add('type: "cross_entropy"', x, add('type: "data" size: 1000'))
    layers.append("parameter_defaults { momentum: 0.9 }")
    settings = f'batch_size: {batch} algorithm: "sgd" learning_rate: {0.001 / batch}'
    return f"opt_config {{ {settings} }} model_config {{ {' '.join(layers)} }}"


def train_in_pytorch(batch: int, steps: int, channels_last: bool) -> None:
    import torch
    from torch import nn

    def conv_norm(channels: int, filters: int, side: int, stride: int) -> Any:
        conv = nn.Conv2d(channels, filters, side, stride, side // 2, bias=False)
        return nn.Sequential(conv, nn.BatchNorm2d(filters))

    stem = conv_norm(3, 64, 7, 2)
    body = [
        nn.ModuleList(
            [
                conv_norm(channels, width, 1, 1),
                conv_norm(width, width, 3, stride),
                conv_norm(width, 4 * width, 1, 1),
                nn.Identity()
                if channels == 4 * width
                else conv_norm(channels, 4 * width, 1, stride),
            ]
        )
        for channels, width, stride in blocks()
    ]
    head = nn.Linear(2048, 1000)
    order = torch.channels_last if channels_last else torch.contiguous_format
    model = nn.ModuleList([stem, *body, head]).to(memory_format=order)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.9)
    images = torch.rand(batch, 3, 224, 224).to(memory_format=order)
    labels = torch.zeros(batch, dtype=torch.long)

    def cost() -> Any:
        x = nn.functional.max_pool2d(stem(images).relu_(), 3, 2, 1)
        for first, second, third, skip in body:
            x = third(second(first(x).relu_()).relu_()).add_(skip(x)).relu_()
        return nn.functional.cross_entropy(head(x.mean((2, 3))), labels)

    for _ in range(steps):
        start = time.perf_counter()
        optimizer.zero_grad()
        cost().backward()
        optimizer.step()
        print(time.perf_counter() - start)


@dataclass
class Run:
    steps: list[list[float]]
    mebibytes: float

    @property
    def seconds(self) -> float:
        return statistics.median(step[0] for step in self.steps[WARM_UP:])


def measure(command: list[str], given: str = "") -> Run:
    child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    assert child.stdin and child.stdout
    with child.stdin:
        child.stdin.write(given)
    steps = [[float(word) for word in line.split()] for line in child.stdout]
    _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        sys.exit(f"{command[0]} failed")
    return Run(steps, usage.ru_maxrss / 1024)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/bin/step_benchmark")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--steps", type=int, default=3, help="timed, after two that are not")
    parser.add_argument("--peer", choices=["planar", "channels_last"], help=argparse.SUPPRESS)
    flags = parser.parse_args()
    steps = WARM_UP + flags.steps
    if flags.peer:
        return train_in_pytorch(flags.batch, steps, flags.peer == "channels_last")

    ours = measure([flags.program, str(steps)], our_config(flags.batch))
    peers = {
        order: measure([sys.executable, __file__, *sys.argv[1:], f"--peer={order}"])
        for order in ("planar", "channels_last")
    }
    for name, run in [("Paddlewheel", ours), *((f"PyTorch, {k}", v) for k, v in peers.items())]:
        print(f"{name:24} {run.seconds:6.2f} s a step {run.mebibytes:6.0f} MiB at most")
    print("Arena after each step, MiB:", *(f"{step[1] / 2**20:.1f}" for step in ours.steps))
    print(
        f"Of PyTorch's: {ours.seconds / min(run.seconds for run in peers.values()):.0%} of the"
        f" time, {ours.mebibytes / min(run.mebibytes for run in peers.values()):.0%} of the memory"
    )


if __name__ == "__main__":
    main()
