"""Compares converted TorchScript with PyTorch, on the modules in torchscript_cases.txt.

    check_torchscript.py PADDLE FOLDER [PREFIX...]

It needs torch for the cases that FOLDER does not hold yet.
"""

import importlib
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

INPUTS = "xyz"
RUNS = 4
TOLERANCE = 1e-4
MODULE = """import math
import torch
from torch import nn
from torch.nn import functional as F

class Case(nn.Module):
    def __init__(self):
        super().__init__()
        {constructor}

    def forward(self, {inputs}):
        {body}
"""


@dataclass
class Case:
    name: str
    shapes: list[str]
    marks: list[str]
    lines: list[str]


def cases() -> Iterator[Case]:
    for text in Path(__file__).with_name("torchscript_cases.txt").read_text().split("\n== ")[1:]:
        head, *lines = text.strip().splitlines()
        name, *words = head.split()
        shapes = [word for word in words if word[0].isdigit()]
        marks = words[len(shapes) :]
        for form, other in ("scripted", "traced"), ("traced", "scripted"):
            if other not in marks:
                yield Case(f"{name}_{form}", shapes, marks, lines)


def flattened(result: Any) -> list[Any]:
    if isinstance(result, dict):
        result = list(result.values())
    if isinstance(result, list | tuple):
        return [leaf for part in result for leaf in flattened(part)]
    return [result]


def draw(case: Case, run: int) -> dict[str, Any]:
    random, arrays = np.random.default_rng(run), {}
    for name, shape in zip(INPUTS, case.shapes, strict=False):
        dims = [int(length) for length in shape.rstrip("i").split("x")]
        dims[0] += 0 if "fixed" in case.marks else run // 2 * 2
        floats = (random.normal(size=dims) + (-0.3, 0.3)[run % 2]).astype(np.float32)
        arrays[name] = random.integers(4, size=dims) if shape.endswith("i") else floats
    return arrays


def record(case: Case, folder: Path) -> None:
    torch = importlib.import_module("torch")
    (folder.parent / f"{case.name}.py").write_text(
        MODULE.format(
            constructor="\n        ".join(x for x in case.lines if x.startswith("self.")),
            inputs=", ".join(INPUTS[: len(case.shapes)]),
            body="\n        ".join(x for x in case.lines if not x.startswith("self.")),
        )
    )
    importlib.invalidate_caches()
    torch.manual_seed(0)
    module = importlib.import_module(case.name).Case().eval()
    for name, tensor in module.state_dict().items():
        if tensor.is_floating_point() and (tensor.dim() == 1 or "running" in name):
            tensor += torch.rand_like(tensor) / 2
    runs = [[torch.from_numpy(x) for x in draw(case, run).values()] for run in range(RUNS)]
    if case.name.endswith("traced"):
        # A trace can return only a flat tuple.
        hook = module.register_forward_hook(lambda _, __, result: tuple(flattened(result)))
        with torch.no_grad():
            saved = torch.jit._trace.trace(module, tuple(runs[0]), check_trace=False)
        hook.remove()
    else:
        saved = torch.jit._script.script(module)
    folder.mkdir()
    saved.save(folder / "model.pt")
    for run, inputs in enumerate(runs):
        with torch.no_grad(), torch.jit.optimized_execution(False):
            outputs = [x.numpy() for x in flattened(saved(*inputs))]
        np.savez(folder / f"expected{run}.npz", *outputs)


def problems(paddle: Path, case: Case, folder: Path) -> Iterator[str]:
    def call(*arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run([paddle, *arguments], cwd=folder, capture_output=True, text=True)

    shapes = ",".join(shape.replace("i", ":int64") for shape in case.shapes)
    flags = "--from=torchscript", "--model=model.pt", f"--input_shapes={shapes}"
    done = call("convert", *flags, "--output=M.paddle")
    if done.returncode != int("refused" in case.marks):
        yield f"convert exited with {done.returncode}: {done.stderr}"
    for run in range(0 if done.returncode else RUNS):
        np.savez(folder / "in.npz", **draw(case, run))
        done = call("predict", "--model=M.paddle", "--input=in.npz", "--output=out.npz")
        if done.returncode:
            yield f"run {run}: {done.stderr}"
            return
        found = np.load(folder / "out.npz")
        for i, expected in enumerate(np.load(folder / f"expected{run}.npz").values()):
            output = found[f"output{i}"]
            if output.shape != expected.shape:
                yield f"run {run}, output{i}: shape {output.shape}, expected {expected.shape}"
            elif not (error := np.abs(output - expected).max()) <= TOLERANCE * abs(expected).max():
                yield f"run {run}, output{i}: off by {error:.3g}"


def main() -> int:
    paddle, folder = (Path(argument).resolve() for argument in sys.argv[1:3])
    folder.mkdir(parents=True, exist_ok=True)
    sys.path.append(str(folder))
    chosen = [case for case in cases() if case.name.startswith(tuple(sys.argv[3:] or [""]))]
    failed = 0
    for case in chosen:
        if not (folder / case.name).exists():
            record(case, folder / case.name)
        if found := list(problems(paddle, case, folder / case.name)):
            print("\n    ".join([f"FAIL {case.name}", *found[:6]]), flush=True)
            failed += 1
    print(f"{len(chosen) - failed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
