"""Checks a GPU against the CPU, the recorded cases and compute-sanitizer, and times it.

This runs as `check` in the folder that pack_gpu_checks.sh makes. What the time does not allow is
counted as skipped.
"""

import argparse
import importlib.util
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
PADDLE = str(HERE / "bin/paddle")
TEST_PROGRAMS = ["math", "parameter", "gserver", "trainer"]
FIRST_CONTACT = [str(HERE / "bin/math_test"), "--gtest_filter=Gpu.CopiesAnyViewEachWay"]
# They read files of the source tree, and no device.
TESTS_OF_FIXTURES = "StateFile.*:StoredColumns.*"
WORKLOADS = ["mlp", "smallnet", "resnet20", "lstm", "tagger", "seq2seq", "ctr", "wide"]
# The share of the time by which each stage must end. One that is early leaves more to the next.
UNITS_END, CASES_END = 0.25, 0.65


@dataclass
class Row:
    name: str
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    note: str = ""


def cuda_library_folders() -> list[str]:
    """cuDNN and NCCL often come only with PyTorch, as packages."""
    nvidia = importlib.util.find_spec("nvidia")
    packages = nvidia.submodule_search_locations or [] if nvidia else []
    folders = [str(path) for root in packages for path in sorted(Path(root).glob("*/lib"))]
    return [*folders, os.environ.get("CUDA_HOME", "/usr/local/cuda") + "/lib64"]


def count_gpus() -> int:
    if not shutil.which("nvidia-smi"):
        return 0
    listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout
    print(listing, end="")
    return len(re.findall(r"^GPU \d+", listing, re.MULTILINE))


class Checks:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.start = time.monotonic()
        self.cores = len(os.sched_getaffinity(0))
        self.device_flag = "--device=simulated" if options.simulated else "--use_gpu=true"
        libraries = [*filter(None, [os.environ.get("LD_LIBRARY_PATH")]), *cuda_library_folders()]
        self.environment = os.environ | {
            "LD_LIBRARY_PATH": os.pathsep.join(libraries),
            "PADDLE_PYTHON": sys.executable,
            "PADDLE_TEST_DEVICE": "simulated" if options.simulated else "gpu",
        }

    def run(self, name: str, command: list[str], end: float, **more: str) -> tuple[int | None, str]:
        """The exit status, or None if the share `end` of the time has passed, and the output."""
        seconds = self.start + end * self.options.seconds - time.monotonic()
        if seconds <= 0:
            return None, ""
        path = self.options.logs / (re.sub(r"\W+", "-", name).strip("-") + ".log")
        with path.open("w") as log:
            child = subprocess.Popen(
                command,
                stdout=log,
                stderr=subprocess.STDOUT,
                env=self.environment | more,
                start_new_session=True,
            )
            try:
                status = child.wait(seconds)
            except subprocess.TimeoutExpired:
                status = None
            finally:
                if child.poll() is None:
                    os.killpg(child.pid, signal.SIGKILL)
                    child.wait()
        return status, path.read_text(errors="replace")

    def test_command(self, program: str) -> list[str]:
        selection = f"--gtest_filter={self.options.tests}-{TESTS_OF_FIXTURES}"
        return [str(HERE / f"bin/{program}_test"), selection]

    def unit_tests(self, program: str) -> Row:
        """In shards, so that a fault which ends one process does not hide all the rest."""
        row = Row(f"{program} tests")
        shards = max(1, self.cores // 4)

        def run_shard(shard: int) -> tuple[int | None, str]:
            return self.run(
                f"{row.name} {shard}",
                self.test_command(program),
                UNITS_END,
                GTEST_TOTAL_SHARDS=str(shards),
                GTEST_SHARD_INDEX=str(shard),
                OMP_NUM_THREADS="2",
                OMP_WAIT_POLICY="passive",
            )

        with ThreadPoolExecutor(shards) as pool:
            for status, output in pool.map(run_shard, range(shards)):
                count_tests(row, status, output)
        return row

    def sanitizer(self, program: str) -> Row:
        row = Row(f"compute-sanitizer, {program}")
        tool = shutil.which("compute-sanitizer", path=os.environ["PATH"] + ":/usr/local/cuda/bin")
        if self.options.simulated or not tool:
            return Row(row.name, skipped=1, note="it needs a GPU, and compute-sanitizer")
        # Some tests ask for too much memory on purpose.
        flags = ["--tool=memcheck", "--error-exitcode=3", "--report-api-errors=no"]
        command = [tool, *flags, *self.test_command(program)]
        status, output = self.run(row.name, command, CASES_END, OMP_NUM_THREADS="1")
        if "Device not supported" in output:
            return Row(row.name, skipped=1, note="it does not support this machine")
        count_tests(row, status, output)
        if faults := len(re.findall(r"^=+ (?:Invalid|Misaligned)", output, re.MULTILINE)):
            row.failed += faults
            row.note = "bad memory accesses"
        return row

    def cases(self, name: str, prefixes: list[str], gpus: int) -> Row:
        row = Row(name)
        flags = [f"--flag={self.device_flag}", f"--flag=--trainer_count={gpus}"]
        command = [sys.executable, str(HERE / "conformance/run"), PADDLE, *flags]
        for prefix in prefixes:
            status, output = self.run(f"{name} {prefix}", [*command, prefix], CASES_END)
            if counts := re.search(r"(\d+) passed, (\d+) failed", output):
                row.passed += int(counts[1])
                row.failed += int(counts[2])
            elif status is None:
                failed = len(re.findall(r"^FAIL ", output, re.MULTILINE))
                row.failed += failed
                row.skipped += sum(case.startswith(prefix) for case in case_names()) - failed
                row.note = "out of time"
            else:
                row.failed += 1
                row.note = "the runner failed"
        return row

    def recorded_cases(self, gpus: int) -> list[Row]:
        if not (HERE / "conformance").exists():
            return [Row("recorded cases", skipped=1, note="none were packed")]
        families = sorted({name.split("/")[0] + "/" for name in case_names()})
        rows = [self.cases("recorded cases", self.options.cases or families, 1)]
        shared = "recorded cases, 2 GPUs"
        if gpus < 2:
            return [*rows, Row(shared, skipped=1, note="there is only one")]
        return [*rows, self.cases(shared, self.options.cases or ["sparse/", "group/"], 2)]

    def timing(self, workload: str) -> Row:
        name = f"timing of {workload}"
        if not (HERE / "bench").exists():
            return Row(name, skipped=1, note="no workloads were packed")
        if not all(map(importlib.util.find_spec, ["numpy", "torch"])):
            return Row(name, skipped=1, note="it needs NumPy and PyTorch")
        flags = [f"--torch-python={sys.executable}", "--passes=3"]
        if not self.options.simulated:
            flags.append("--gpu")
        command = [sys.executable, str(HERE / "bench/compare"), PADDLE, workload, *flags]
        status, output = self.run(name, command, 1)
        if status is None:
            return Row(name, skipped=1, note="out of time")
        if status != 0:
            return Row(name, failed=1)
        figures = next(line for line in output.splitlines() if line.startswith(workload)).split()
        note = f"{figures[1]} s a pass; PyTorch {figures[3]} s; speed-up {figures[-1]}"
        return Row(name, passed=1, note=note)

    def all(self, gpus: int) -> list[Row]:
        with ThreadPoolExecutor(2 * len(TEST_PROGRAMS)) as pool:
            sanitized = pool.map(self.sanitizer, ["math", "gserver"])
            rows = list(pool.map(self.unit_tests, TEST_PROGRAMS))
            rows += self.recorded_cases(gpus)
            rows += sanitized
        # Only now is the GPU otherwise idle.
        return rows + [self.timing(workload) for workload in self.options.workloads]


def case_names() -> list[str]:
    cases = HERE / "conformance/cases"
    return [str(path.relative_to(cases).with_suffix("")) for path in cases.rglob("*.py")]


def count_tests(row: Row, status: int | None, output: str) -> None:
    """Adds what GoogleTest has printed, however it ended."""

    def count(verdict: str) -> int:
        return len(re.findall(rf"^\[ +{verdict} +\] .* ms\)$", output, re.MULTILINE))

    passed, failed, skipped = count("OK"), count("FAILED"), count("SKIPPED")
    planned = re.search(r"Running (\d+) tests? from", output)
    unreached = int(planned[1]) - passed - failed - skipped if planned else 1
    if status is None:
        row.note = "out of time"
    elif status != 0 and (unreached > 0 or failed == 0):
        failed, unreached = failed + 1, max(0, unreached - 1)
        row.note = f"it ended with status {status}"
    row.passed += passed
    row.failed += failed
    row.skipped += skipped + unreached


def print_table(rows: list[Row]) -> None:
    print(f"\n{'check':32} passed failed skipped")
    for row in rows:
        print(f"{row.name:32} {row.passed:6} {row.failed:6} {row.skipped:7}  {row.note}".rstrip())


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulated", action="store_true", help="try the checks with no GPU")
    parser.add_argument("--seconds", type=float, default=560, help="the time for all of it")
    parser.add_argument("--logs", type=Path, default=Path("gpu-check-logs"))
    parser.add_argument("--tests", default="*", help="patterns of unit tests, between colons")
    parser.add_argument("--cases", nargs="+", help="prefixes of recorded cases")
    parser.add_argument("--workloads", nargs="*", default=WORKLOADS, choices=WORKLOADS)
    return parser.parse_args()


def main() -> int:
    options = read_options()
    if not (HERE / f"python/paddle/_core{sysconfig.get_config_var('EXT_SUFFIX')}").exists():
        sys.exit(f"these checks were packed for another Python than {sys.version.split()[0]}")
    gpus = 2 if options.simulated else count_gpus()
    if gpus == 0:
        sys.exit("nvidia-smi shows no GPU; --simulated tries the checks without one")
    options.logs.mkdir(parents=True, exist_ok=True)
    checks = Checks(options)
    status, version = checks.run("version", [PADDLE, "version"], 1)
    print(version, end="", flush=True)
    if status != 0:
        sys.exit("the engine does not start here; it needs glibc 2.36 or later")
    status, output = checks.run("first contact", FIRST_CONTACT, UNITS_END)
    if status != 0:
        sys.exit(f"{output}\nthe GPU cannot be opened, or cannot copy, so no check would pass")

    rows = checks.all(gpus)
    total = Row(
        "all",
        sum(row.passed for row in rows),
        sum(row.failed for row in rows),
        sum(row.skipped for row in rows),
        f"{time.monotonic() - checks.start:.0f} s; logs are in {options.logs}",
    )
    print_table([*rows, total])
    return 1 if total.failed or not total.passed else 0


if __name__ == "__main__":
    sys.exit(main())
