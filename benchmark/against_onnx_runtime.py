#!/usr/bin/env python3
"""Imported ResNet-18 and MobileNetV2 beside ONNX Runtime, at batches of 1 and 32.

Run it with a Python that has torchvision, onnx and onnxruntime. Both sides load one ONNX file and
are called from Python, with arrays in and out. They take turns, each in a process of its own, so
that neither's idle threads disturb the other.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

MODELS = ("resnet18", "mobilenet_v2")
BATCHES = (1, 32)
WARM_UP = 3
SECONDS = 1.5

Predictor = Callable[[Any], Any]


def export(name: str, path: Path) -> None:
    import torch
    import torchvision

    torch.manual_seed(0)
    model = torchvision.models.get_model(name)
    for _ in range(20):  # gives the norms statistics, without which the outputs vanish
        model(torch.rand(2, 3, 64, 64))
    torch.onnx.export(
        model.eval(),
        (torch.rand(1, 3, 224, 224),),
        path,
        input_names=["images"],
        output_names=["scores"],
        dynamic_axes={"images": {0: "batch"}, "scores": {0: "batch"}},
        dynamo=False,
    )


def load(path: Path) -> Predictor:
    if path.suffix == ".onnx":
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = len(os.sched_getaffinity(0))
        session = onnxruntime.InferenceSession(path, options)
        return lambda images: session.run(None, {"images": images})[0]
    import paddle

    model = paddle.load(path)
    return lambda images: model.predict({"images": images})["scores"]


def time_calls(path: Path, batch: int) -> None:
    """Prints the median seconds of a call, and leaves the scores beside the model."""
    predict = load(path)
    images = np.random.default_rng(0).random((batch, 3, 224, 224), dtype=np.float32)
    for _ in range(WARM_UP):
        np.save(f"{path}.npy", predict(images))
    times: list[float] = []
    while sum(times) < SECONDS or len(times) < 3:
        start = time.perf_counter()
        predict(images)
        times.append(time.perf_counter() - start)
    print(statistics.median(times))


def compare(files: list[Path], batch: int, rounds: int, build: Path) -> list[float]:
    environment = {**os.environ, "PYTHONPATH": str(build / "python")}
    times: dict[Path, list[float]] = {file: [] for file in files}
    for file in files * rounds:
        command = [sys.executable, __file__, "--time", str(file), str(batch)]
        times[file].append(float(subprocess.check_output(command, env=environment)))
    ours, theirs = (np.load(f"{file}.npy") for file in files)
    if not np.abs(ours - theirs).max() <= 1e-4 * np.abs(theirs).max():
        sys.exit(f"the scores of {files[0].stem} differ")
    return [1000 * statistics.median(times[file]) for file in files]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--time", nargs=2, help=argparse.SUPPRESS)
    flags = parser.parse_args()
    if flags.time:
        return time_calls(Path(flags.time[0]), int(flags.time[1]))

    print(f"{'':14}{'batch':>6}{'ms':>9}{'theirs':>9}{'speed-up':>10}")
    with tempfile.TemporaryDirectory() as folder:
        for name in MODELS:
            ours, theirs = Path(folder, f"{name}.paddle"), Path(folder, f"{name}.onnx")
            export(name, theirs)
            convert = ["convert", "--from=onnx", f"--model={theirs}", f"--output={ours}"]
            subprocess.check_output([flags.build / "bin/paddle", *convert])
            for batch in BATCHES:
                we, they = compare([ours, theirs], batch, flags.rounds, flags.build)
                print(f"{name:14}{batch:6}{we:9.1f}{they:9.1f}{they / we:10.2f}", flush=True)


if __name__ == "__main__":
    main()
