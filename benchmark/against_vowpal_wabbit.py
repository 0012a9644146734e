#!/usr/bin/env python3
"""Trains hashed logistic regression from one text file, with Paddlewheel and with Vowpal Wabbit.

Each reads the same file of made-up clicks once, through its own reader, and is timed as a whole
process. Both models are then scored on a held-out file. Paddlewheel also trains on a tenth of the
rows, to show how its memory grows. It needs NumPy, GNU time, and pip's vowpalwabbit in
--vw_python.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

BITS = 20
HELD_OUT_ROWS = 100_000
ROWS_AT_ONCE = 20_000
# For each namespace, how many values each of its fields has.
FIELDS = {
    "user": [200_000, 5_000, 300, 50, 24, 7, 3],
    "ad": [50_000, 8_000, 1_000, 200, 30, 10],
    "site": [20_000, 2_000, 400, 100, 25, 12, 5],
}

CONFIG = """
data_config {{
  file_names: "{data}"
  slot {{ type: "features" column: "features" hash: {size} }}
  slot {{ type: "binary" column: "label" size: 1 }}
}}
opt_config {{ batch_size: 1024 learning_method: "adagrad" learning_rate: 0.08 }}
model_config {{
  layers {{
    name: "click" type: "fc" size: 1 active_type: "sigmoid"
    inputs {{ input_layer_name: "features" input_parameter_name: "weights" }}
  }}
  layers {{ type: "soft_binary_class_cross_entropy" input: ["click", "label"] }}
  parameters {{ name: "weights" initial_std: 0 sparse_update: true }}
}}
"""

# Given a file, the workspace runs Vowpal Wabbit's own reader and driver over it.
RUN_VW = "import sys, vowpalwabbit; vowpalwabbit.Workspace(arg_list=sys.argv[1:]).finish()"


@dataclass
class Run:
    seconds: float
    cpu_seconds: float
    megabytes: float


def write_clicks(path: Path, rows: int, seed: int) -> NDArray[np.bool_]:
    """Values have Zipf's law and a hidden weight each, which are the same for every seed."""
    world = np.random.default_rng(0)
    sizes = [size for fields in FIELDS.values() for size in fields]
    weights = [world.normal(0, 0.3, size) for size in sizes]
    names = [np.char.mod("%08x", world.integers(1 << 32, size=size)) for size in sizes]
    pattern = "%d" + "".join(
        f" |{space}" + "".join(f" {chr(ord('a') + i)}=%s" for i in range(len(fields)))
        for space, fields in FIELDS.items()
    )
    random = np.random.default_rng(seed)
    clicks = []
    with path.open("w") as file:
        for done in range(0, rows, ROWS_AT_ONCE):
            count = min(ROWS_AT_ONCE, rows - done)
            ids = [((size + 1) ** random.random(count)).astype(int) - 1 for size in sizes]
            score = sum(weight[i] for weight, i in zip(weights, ids, strict=True)) - 1.5
            clicks.append(random.random(count) < 1 / (1 + np.exp(-score)))
            cells = [name[i].tolist() for name, i in zip(names, ids, strict=True)]
            labels = np.where(clicks[-1], 1, -1).tolist()
            file.writelines(pattern % row + "\n" for row in zip(labels, *cells, strict=True))
    return np.concatenate(clicks)


def run(command: list[str]) -> Run:
    """GNU time gives the peak memory: a child of this process would count this one's too."""
    with tempfile.NamedTemporaryFile("r") as usage:
        start = time.perf_counter()
        done = subprocess.run(
            ["time", "--format=%U %S %M", f"--output={usage.name}", *command],
            capture_output=True,
            text=True,
        )
        seconds = time.perf_counter() - start
        if done.returncode != 0:
            sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
        user, system, kibibytes = map(float, usage.read().split())
    return Run(seconds, user + system, kibibytes / 1024)


class Paddlewheel:
    name = "Paddlewheel"

    def __init__(self, command: list[str], flags: list[str], folder: Path) -> None:
        self.command, self.flags, self.folder = command, flags, folder

    def train(self, data: Path) -> Run:
        config = self.folder / "clicks.prototxt"
        config.write_text(CONFIG.format(data=data, size=1 << BITS))
        self.saved = Path(tempfile.mkdtemp(dir=self.folder))
        flags = [f"--config={config}", f"--save_dir={self.saved}", "--num_passes=1"]
        return run([*self.command, "train", *flags, *self.flags])

    def predict(self, data: Path) -> NDArray[np.float64]:
        scores = self.folder / "scores.npy"
        flags = [f"--model={self.saved}/best.paddle", f"--input={data}", f"--output={scores}"]
        run([*self.command, "predict", *flags, "--layers=click", *self.flags])
        return np.asarray(np.load(scores).ravel(), dtype=np.float64)


class VowpalWabbit:
    name = "Vowpal Wabbit"

    def __init__(self, python: str, rate: float, folder: Path) -> None:
        self.command = [python, "-c", RUN_VW, "--quiet", "--loss_function=logistic"]
        self.rate, self.folder = rate, folder

    def train(self, data: Path) -> Run:
        flags = ["-b", str(BITS), "-l", str(self.rate), "-f", f"{self.folder}/vw.model"]
        return run([*self.command, "-d", str(data), *flags])

    def predict(self, data: Path) -> NDArray[np.float64]:
        scores = self.folder / "scores.txt"
        flags = ["-t", "-i", f"{self.folder}/vw.model", "-p", str(scores)]
        run([*self.command, "-d", str(data), *flags])
        return np.asarray(1 / (1 + np.exp(-np.loadtxt(scores))), dtype=np.float64)


def compare(options: argparse.Namespace, folder: Path) -> None:
    data, tenth, held_out = (folder / f"{name}.vw" for name in ("train", "tenth", "held_out"))
    write_clicks(data, options.rows, seed=1)
    write_clicks(tenth, options.rows // 10, seed=1)
    clicks = write_clicks(held_out, HELD_OUT_ROWS, seed=2)
    ours = Paddlewheel([options.paddle], [f"--trainer_count={options.threads}"], folder)
    theirs = VowpalWabbit(options.vw_python, options.vw_rate, folder)

    small = ours.train(tenth)
    turns = [(ours.train(data), theirs.train(data)) for _ in range(options.repeats)]
    cores = len(os.sched_getaffinity(0))
    print(f"{options.rows:,} rows, {data.stat().st_size / 2**20:,.0f} MiB, {cores} cores\n")
    print("| Trainer | Seconds | CPU seconds | Rows a second | Held-out log loss | Peak MiB |")
    print("|---|---|---|---|---|---|")
    medians = []
    trainers: list[Paddlewheel | VowpalWabbit] = [ours, theirs]
    for side, trainer in enumerate(trainers):
        runs = [turn[side] for turn in turns]
        medians.append(statistics.median(one.seconds for one in runs))
        chances = trainer.predict(held_out)
        loss = -np.log(np.where(clicks, chances, 1 - chances)).mean()
        print(
            f"| {trainer.name} | {medians[-1]:.2f} "
            f"| {statistics.median(one.cpu_seconds for one in runs):.2f} "
            f"| {options.rows / medians[-1]:,.0f} | {loss:.4f} "
            f"| {max(one.megabytes for one in runs):.0f} |"
        )
    print(f"\nPaddlewheel trains {medians[1] / medians[0]:.2f} times as many rows a second.")
    print(f"On a tenth of the rows its peak memory is {small.megabytes:.0f} MiB.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="?", default=5_000_000)
    parser.add_argument("--paddle", default=str(Path(__file__).parents[1] / "build/bin/paddle"))
    parser.add_argument("--vw_python", default=sys.executable, help="a Python with vowpalwabbit")
    parser.add_argument("--vw_rate", type=float, default=0.5, help="its learning rate")
    # The readers have threads of their own, and so small a model needs no second one.
    parser.add_argument("--threads", type=int, default=1, help="Paddlewheel's --trainer_count")
    parser.add_argument("--repeats", type=int, default=3, help="the times are medians of so many")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        compare(options, Path(folder))


if __name__ == "__main__":
    main()
