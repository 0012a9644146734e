"""What the checks of imported models share: a model's folder holds runs of its source."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np

TOLERANCE = 1e-4
Arrays = dict[str, np.ndarray]


class Refusal(Exception):
    """The command ended with an error message of its own."""


def save_runs(folder: Path, runs: Sequence[tuple[Arrays, Arrays]]) -> None:
    for run, (inputs, outputs) in enumerate(runs):
        np.savez(folder / f"in{run}.npz", **inputs)
        np.savez(folder / f"expected{run}.npz", **outputs)


def is_recorded(folder: Path) -> bool:
    return (folder / "expected0.npz").exists()


def call(paddle: Path, folder: Path, *arguments: str) -> str:
    done = subprocess.run([paddle, *arguments], cwd=folder, capture_output=True, text=True)
    if done.returncode == 1:
        raise Refusal(done.stderr.strip())
    done.check_returncode()
    return done.stdout


def difference(found: np.ndarray, expected: np.ndarray) -> float:
    """Relative to the largest finite value; infinite unless the shapes and the others agree."""
    finite = np.isfinite(expected)
    if found.shape != expected.shape or not np.array_equal(
        found[~finite], expected[~finite], equal_nan=True
    ):
        return np.inf
    wanted = expected[finite].astype(float)
    error = np.nan_to_num(abs(found[finite] - wanted), nan=np.inf).max(initial=0)
    return float(error / (abs(wanted).max(initial=0) or 1))


def largest_difference(paddle: Path, folder: Path, model: str, *flags: str) -> float:
    """Converts a model to M.paddle, and predicts every run."""
    call(paddle, folder, "convert", f"--model={model}", "--output=M.paddle", *flags)
    largest = 0.0
    for inputs in sorted(folder.glob("in*.npz")):
        call(paddle, folder, "predict", "--model=M.paddle", f"--input={inputs}", "--output=out.npz")
        found = np.load(folder / "out.npz")
        for name, expected in np.load(folder / inputs.name.replace("in", "expected")).items():
            largest = max(largest, difference(found[name], expected))
    return largest
