"""Trains an eager MLP, CNN and LSTM beside their PyTorch twins, from the same weights.

PYTHONPATH=build/python python scripts/check_eager_against_pytorch.py PYTHON_WITH_TORCH
"""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "benchmark"))
from eager_twins import in_process

STEPS, TOLERANCE = 20, 1e-4


def main(torch_python: str) -> int:
    ours = in_process(sys.executable, "paddle", "losses", STEPS)
    theirs = in_process(torch_python, "torch", "losses", STEPS)
    differences = []
    for model, losses in ours.items():
        differences.append(np.abs(np.subtract(losses, theirs[model])).max())
        print(f"{model}: {losses[0]:.4f} to {losses[-1]:.4f}, within {differences[-1]:.1e}")
    return 0 if all(difference < TOLERANCE for difference in differences) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
