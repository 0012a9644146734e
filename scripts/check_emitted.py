"""Checks the Python that `paddle convert --emit` writes against recorded outputs.

    check_emitted.py PADDLE MODELS [PREFIX...]

MODELS/FORMAT/NAME holds a model's files and io.npz, in which RUN/in/NAME and RUN/out/NAME are the
inputs and outputs of the runs 0, 1 and so on. A prefix is like caffe/pool.
"""

import importlib
import runpy
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

TOLERANCE = 1e-4
FILES = {
    "caffe": {"model": "deploy.prototxt", "weights": "weights.caffemodel"},
    "onnx": {"model": "model.onnx"},
    "torchscript": {"model": "model.pt"},
}

Arrays = dict[str, Any]
Predictor = Callable[[Arrays], Arrays]


def runs_of(model: Path) -> list[tuple[Arrays, Arrays]]:
    with np.load(model / "io.npz") as file:

        def under(prefix: str) -> Arrays:
            return {key.removeprefix(prefix): file[key] for key in file if key.startswith(prefix)}

        numbers = sorted({run for key in file if (run := key.split("/")[0]).isdigit()}, key=int)
        return [(under(f"{run}/in/"), under(f"{run}/out/")) for run in numbers]


def declares_shapes(model: Path) -> bool:
    if model.parent.name == "caffe":
        return 'type: "Data"' not in (model / "deploy.prototxt").read_text()
    return model.parent.name == "onnx"


def emit(binary: Path, model: Path, form: str, example: Arrays, folder: Path) -> None:
    source = model.parent.name
    flags = [f"--{flag}={model / file}" for flag, file in FILES[source].items()]
    if form == "config" or not declares_shapes(model):
        shapes = ("x".join(map(str, array.shape)) for array in example.values())
        flags.append(f"--input_shapes={','.join(shapes)}")
    command = [binary, "convert", f"--from={source}", f"--emit={form}", f"--output={folder}"]
    done = subprocess.run([*command, *flags], capture_output=True, text=True, timeout=120)
    if done.returncode != 0:
        raise RuntimeError(done.stderr.strip())


def load_layer(folder: Path) -> Predictor:
    to_variable = importlib.import_module("paddle.dygraph").to_variable
    layer = runpy.run_path(str(folder / "model.py"))["load"]()

    def predict(inputs: Arrays) -> Arrays:
        result = layer(*(to_variable(inputs[name]) for name in layer.input_names))
        results = result if isinstance(result, tuple) else [result]
        return {name: y.numpy() for name, y in zip(layer.output_names, results, strict=True)}

    return predict


def load_config(folder: Path) -> Predictor:
    load = importlib.import_module("paddle").load
    predict: Predictor = load(folder / "weights.paddle", config=folder / "config.py").predict
    return predict


LOADERS = {"layer": load_layer, "config": load_config}


def differences(binary: Path, model: Path, form: str) -> Iterator[str]:
    def predictor_for(example: Arrays) -> Predictor:
        with tempfile.TemporaryDirectory() as folder:
            emit(binary, model, form, example, Path(folder))
            return LOADERS[form](Path(folder))

    runs = runs_of(model)
    predict = predictor_for(runs[0][0])
    for run, (inputs, outputs) in enumerate(runs):
        try:
            results = predict(inputs)
        except Exception as error:
            # A config has the shapes of its conversion, but for the batch.
            if form != "config" or "Other shapes" not in str(error):
                raise
            results = predictor_for(inputs)(inputs)
        for name, expected in outputs.items():
            found, limit = results[name], TOLERANCE * np.abs(expected).max()
            if found.shape != expected.shape:
                yield f"run {run}, {name}: the shape is {found.shape}; expected {expected.shape}"
            elif not (gap := np.abs(found - expected).max()) <= limit:
                yield f"run {run}, {name}: off by {gap:.3g}; expected at most {limit:.3g}"


def main(binary: Path, root: Path, prefixes: list[str]) -> bool:
    sys.path.insert(0, str(binary.parents[1] / "python"))
    found = (path.parent for source in FILES for path in sorted(root.glob(f"{source}/*/io.npz")))
    models = [path for path in found if str(path.relative_to(root)).startswith(tuple(prefixes))]
    cases = [(model, form) for model in models for form in LOADERS]
    failures = 0
    for model, form in cases:
        try:
            problems = list(differences(binary, model, form))
        except Exception as error:  # it fails only this case
            problems = [f"{type(error).__name__}: {error}"]
        if problems:
            failures += 1
            print(f"FAIL {model.relative_to(root)} as a {form}", *problems, sep="\n    ")
    print(f"{len(cases) - failures} passed, {failures} failed")
    return bool(cases) and failures == 0


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    sys.exit(not main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]), sys.argv[3:] or [""]))
