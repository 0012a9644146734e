"""The time until a text config has trained its first batch, and for one row through the C API.

ninja -C build all latency_benchmark && python3 benchmark/latency.py build/bin
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

WIDTH = 64
CONFIG = """
data_config { array { layer: "x" file: "x.npy" } array { layer: "label" file: "y.npy" } }
opt_config { batch_size: 32 learning_method: "adam" learning_rate: 0.001 }
model_config {
  layers { name: "label" type: "data" size: 10 }
  layers { name: "x" type: "data" }
  layers { type: "fc" size: 128 active_type: "relu" }
  layers { type: "fc" size: 64 active_type: "relu" }
  layers { name: "guess" type: "fc" size: 10 active_type: "softmax" }
  layers { type: "cross_entropy" input: ["guess", "label"] }
}"""


def seconds_to_first_batch(paddle: Path, folder: Path) -> float:
    command = [paddle, "train", "--config=net.pbtxt", "--num_passes=1", "--log_period=1"]
    start = time.perf_counter()
    with subprocess.Popen(
        [*command, "--save_dir=out"], cwd=folder, stderr=subprocess.PIPE, text=True
    ) as child:
        assert child.stderr is not None
        times = [time.perf_counter() for line in child.stderr if " Batch=1 " in line]
    return times[0] - start


def main(binaries: Path, folder: Path) -> None:
    random = np.random.default_rng(0)
    np.save(folder / "x.npy", random.normal(size=(1000, WIDTH)).astype(np.float32))
    np.save(folder / "y.npy", random.integers(10, size=1000))
    (folder / "net.pbtxt").write_text(CONFIG)
    times = [seconds_to_first_batch(binaries / "paddle", folder) for _ in range(21)]
    print(f"first batch: median {1000 * statistics.median(times):.1f} ms")
    print("one row: ", end="", flush=True)
    subprocess.run(
        [binaries / "latency_benchmark", folder / "out/pass-00000", str(WIDTH)],
        cwd=folder,
        check=True,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]).resolve(), Path(scratch))
