"""Times a small eager step beside PyTorch's, and a traced model beside the same as a config.

    PYTHONPATH=build/python python benchmark/eager_step.py build/bin/paddle PYTHON_WITH_TORCH

Everything runs on one thread.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from eager_twins import in_process

from paddle import dygraph as dg
from paddle import jit

SAMPLES, BATCH = 4096, 64
CONFIG = f"""
data_config {{
  array {{ layer: "input" file: "x.npy" }}
  array {{ layer: "label" file: "label.npy" }}
}}
opt_config {{ batch_size: {BATCH} learning_rate: 1e-4 }}
model_config {{
  layers {{ name: "input" type: "data" size: 768 height: 16 width: 16 }}
  layers {{ name: "label" type: "data" size: 10 }}
  layers {{
    type: "conv" input: "input" num_filters: 16 conv {{ filter_size: 3 padding: 1 }} bias: false
  }}
  layers {{ type: "batch_norm" active_type: "relu" }}
  layers {{ type: "pool" pool {{ size_x: 2 stride: 2 }} }}
  layers {{ type: "fc" size: 128 active_type: "relu" }}
  layers {{ name: "scores" type: "fc" size: 10 active_type: "softmax" }}
  layers {{ type: "cross_entropy" input: ["scores", "label"] }}
}}
"""


def compare_steps(torch_python: str, steps: int) -> None:
    ours = in_process(sys.executable, "paddle", "seconds", steps)
    theirs = in_process(torch_python, "torch", "seconds", steps)
    for model, seconds in ours.items():
        print(
            f"{model}: {seconds * 1e6:.0f} us a step, and PyTorch {theirs[model] * 1e6:.0f} us: "
            f"{theirs[model] / seconds:.2f} times as fast"
        )


def write_models(folder: Path) -> None:
    class Net(dg.Layer):
        def __init__(self) -> None:
            super().__init__()
            conv = dg.Conv2D(3, 16, 3, padding=1, bias_attr=False)
            self.body = dg.Sequential(conv, dg.BatchNorm(16, "relu"), dg.Pool2D(2, "max", 2))
            self.head = dg.Sequential(dg.Linear(1024, 128, act="relu"), dg.Linear(128, 10))

        def forward(self, input: dg.Tensor, label: dg.Tensor) -> dg.Tensor:
            scores = self.head(dg.flatten(self.body(input)))
            return dg.mean(dg.softmax_with_cross_entropy(scores, label))

    x, label = dg.randn([SAMPLES, 3, 16, 16]).numpy(), np.arange(SAMPLES) % 10
    np.save(folder / "x.npy", x)
    np.save(folder / "label.npy", label)
    arrays = [{"layer": "input", "file": "x.npy"}, {"layer": "label", "file": "label.npy"}]
    jit.trace(Net(), (x[:2], label[:2])).save_config(
        str(folder / "traced.conf"),
        {
            "data_config": {"array": arrays},
            "opt_config": {"batch_size": BATCH, "learning_rate": 1e-4},
        },
    )
    (folder / "written.conf").write_text(CONFIG)


def training_seconds(binary: Path, config: Path, passes: int) -> float:
    """Of CPU time."""
    flags = [f"--config={config}", f"--num_passes={passes}", "--trainer_count=1"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run([binary, "train", *flags], cwd=config.parent, capture_output=True)
    if done.returncode != 0:
        sys.exit(done.stderr.decode())
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def compare_trace(binary: Path, passes: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_models(Path(folder))
        configs = [Path(folder, name) for name in ("traced.conf", "written.conf")]
        runs = [[training_seconds(binary, config, passes) for config in configs] for _ in range(3)]
    traced, written = np.min(runs, axis=0)
    print(f"traced: {traced:.2f} s, and its config {written:.2f} s: {written / traced:.2f} as fast")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paddle", type=Path)
    parser.add_argument("torch_python")
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--passes", type=int, default=10)
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    compare_steps(options.torch_python, options.steps)
    compare_trace(options.paddle.resolve(), options.passes)


if __name__ == "__main__":
    main()
