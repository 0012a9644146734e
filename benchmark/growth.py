"""How a whole `paddle train` grows with ten times the rows, layers, length, vocabulary or slots.

python3 benchmark/growth.py build/bin/paddle [CASE...]

It counts CPU time on one thread, which other programs and the disk disturb least.
"""

import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

HEAD = """
  layers { name: "guess" type: "fc" active_type: "softmax" }
  layers { type: "cross_entropy" input: ["guess", "label"] }"""
MEAN = 'layers { type: "embedding" size: 32 input: "text" } layers { type: "average" }'
LSTM = """
  layers { type: "embedding" size: 32 input: "text" }
  layers { type: "fc" size: 256 } layers { type: "lstmemory" } layers { type: "seqlastins" }"""
GROUP = """
  layers { name: "words" type: "embedding" size: 32 input: "text" }
  layers { name: "state" type: "fc" size: 32 input: ["word", "before"] active_type: "tanh" }
  layers { type: "seqlastins" input: "states" }
  sub_models {
    name: "loop" layer_names: "state"
    in_links { layer_name: "words" link_name: "word" }
    memories { layer_name: "state" link_name: "before" }
    out_links { layer_name: "state" link_name: "states" }
  }"""


def residual_blocks(count: int) -> str:
    text = MEAN + 'layers { name: "sum0" type: "fc" size: 16 }'
    for i in range(count):
        text += f"""
          layers {{ name: "fc{i}" type: "fc" size: 16 param_attr {{ initial_std: 0.001 }} }}
          layers {{ name: "sum{i + 1}" type: "addto" input: ["fc{i}", "sum{i}"]
                    active_type: "tanh" }}"""
    return text


def write_config(folder: Path, slots: str, layers: str) -> None:
    (folder / "net.pbtxt").write_text(f"""
        data_config {{ file_names: "rows.csv" cache: false {slots} slot {{ type: "label" }} }}
        opt_config {{ batch_size: 128 learning_method: "adagrad" learning_rate: 0.01 }}
        model_config {{ parameter_defaults {{ initial_std: 0.05 }} {layers} {HEAD} }}""")


def write_job(
    folder: Path, layers: str = MEAN, rows: int = 256, length: int = 10, words: int = 1000
) -> None:
    draws = random.Random(1)
    with (folder / "rows.csv").open("w") as file:
        file.write("text,label\n")
        for row in range(rows):
            text = " ".join(f"w{draws.randrange(words)}" for _ in range(length))
            file.write(f"{text},{'ab'[row % 2]}\n")
    write_config(folder, 'slot { type: "words" max_size: 1000000 }', layers)


def write_slots(folder: Path, count: int) -> None:
    """A table of categories, each with an embedding."""
    columns = [f"c{i}" for i in range(count)]
    rows = [[f"v{i * row % 5}" for i in range(count)] + ["ab"[row % 2]] for row in range(256)]
    lines = (",".join(cells) + "\n" for cells in [[*columns, "label"], *rows])
    (folder / "rows.csv").write_text("".join(lines))
    slots = "".join(f'slot {{ type: "category" column: "{name}" }}\n' for name in columns)
    layers = "".join(
        f'layers {{ name: "e{name}" type: "embedding" size: 4 input: "{name}" }}\n'
        for name in columns
    )
    parts = " ".join(f'input: "e{name}"' for name in columns)
    write_config(folder, slots, f'{layers} layers {{ type: "concat" {parts} }}')


# Each writes a job of the given scale, 1 or 10.
CASES: dict[str, Callable[[Path, int], None]] = {
    "rows": lambda folder, scale: write_job(folder, rows=100_000 * scale),
    "layers": lambda folder, scale: write_job(folder, residual_blocks(300 * scale)),
    "length_lstm": lambda folder, scale: write_job(folder, LSTM, length=300 * scale),
    "length_group": lambda folder, scale: write_job(folder, GROUP, length=300 * scale),
    "vocabulary": lambda folder, scale: write_job(
        folder, rows=20_000, length=50, words=50_000 * scale
    ),
    "slots": lambda folder, scale: write_slots(folder, 300 * scale),
}


def measure(paddle: Path, case: str, scale: int) -> tuple[float, float]:
    """The least CPU seconds of three runs, and the peak MiB."""
    with tempfile.TemporaryDirectory() as folder:
        CASES[case](Path(folder), scale)
        runs = []
        for run in range(3):
            command = [paddle, "train", "--config=net.pbtxt", "--num_passes=1", "--minloglevel=1"]
            child = subprocess.Popen(
                [*command, f"--save_dir=out{run}", "--dot_period=0", "--trainer_count=1"],
                cwd=folder,
            )
            _, status, usage = os.wait4(child.pid, 0)
            if status != 0:
                sys.exit(f"{case} failed at the scale {scale}")
            runs.append((usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024))
    return min(runs)


if __name__ == "__main__":
    print(f"{'':14}{'seconds':>8}{'10x':>8}{'ratio':>7}{'MiB':>8}{'10x':>8}{'ratio':>7}")
    for name in sys.argv[2:] or CASES:
        small, large = (measure(Path(sys.argv[1]).resolve(), name, scale) for scale in (1, 10))
        print(
            f"{name:14}{small[0]:8.2f}{large[0]:8.2f}{large[0] / small[0]:7.1f}"
            f"{small[1]:8.0f}{large[1]:8.0f}{large[1] / small[1]:7.1f}",
            flush=True,
        )
