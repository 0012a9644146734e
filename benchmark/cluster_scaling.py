#!/usr/bin/env python3
"""Times one trainer on one core against several, each on a core of its own.

FOLDER holds `workloads.py`, a config that takes `workload=NAME`, with its data provider. Every
trainer reads all of the workload's batches, so the figure is samples a second at a fixed batch
size for each trainer. Servers, if any, share the trainers' cores.
"""

import argparse
import os
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

WARM_UP_PASSES = 2  # they load the data, plan the network and save the first checkpoint


def samples_a_second(command: list[str], folder: Path, cores: list[int], report: str) -> float:
    """By the median time between the lines that end a pass."""
    with subprocess.Popen(
        command,
        cwd=folder,
        env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"},
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    ) as child:
        assert child.stderr is not None
        lines = [(time.perf_counter(), line) for line in child.stderr]
    if child.returncode != 0:
        raise SystemExit("".join(line for _, line in lines[-20:]))
    pattern = re.compile(rf"{report}.* samples=(\d+)")
    ends = [(when, int(found[1])) for when, line in lines if (found := pattern.search(line))]
    timed = ends[WARM_UP_PASSES - 1 :]
    return statistics.median(b[1] / (b[0] - a[0]) for a, b in zip(timed, timed[1:], strict=False))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--paddle", type=Path, default=Path(__file__).parents[1] / "build/bin/paddle"
    )
    parser.add_argument("--workload", default="resnet20")
    parser.add_argument("--trainers", type=int, default=2)
    parser.add_argument("--passes", type=int, default=8, help="timed passes")
    arguments = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))[: arguments.trainers]
    if len(cores) < arguments.trainers:
        parser.error(f"{arguments.trainers} trainers need as many cores; there are {len(cores)}")

    def measure(launcher: list[str], cores: list[int], report: str) -> float:
        with tempfile.TemporaryDirectory() as saved:
            command = [str(arguments.paddle.resolve()), *launcher, "train", "--config=workloads.py"]
            command += [f"--config_args=workload={arguments.workload}", "--trainer_count=1"]
            command += [f"--num_passes={WARM_UP_PASSES + arguments.passes}", f"--save_dir={saved}"]
            command += ["--saving_period=1000", "--log_period=0", "--dot_period=0"]
            return samples_a_second(command, arguments.folder, cores, report)

    alone = measure([], cores[:1], "Pass=")
    print(f"{'job':32} {'samples/s':>10} {'speed-up':>9}")
    print(f"{'1 trainer':32} {alone:10.0f} {1:9.2f}", flush=True)
    for name, servers in (("all-reduce", 0), ("1 server", 1), ("2 servers", 2)):
        launcher = ["launch", f"--trainers={len(cores)}", f"--pservers={servers}", "--"]
        speed = measure(launcher, cores, "Job pass=")
        job = f"{len(cores)} trainers, {name}"
        print(f"{job:32} {speed:10.0f} {speed / alone:9.2f}", flush=True)


if __name__ == "__main__":
    main()
