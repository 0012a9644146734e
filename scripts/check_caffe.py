"""Compares converted Caffe models with the inner blobs and the gradients that Caffe recorded.

    python3 scripts/check_caffe.py build/bin/paddle FOLDER

Each model in FOLDER has `deploy.prototxt`, `weights.caffemodel` and `io.npz`. The arrays that count
here are `0/in/BLOB` and `0/mid/BLOB`, and for the TRAIN phase `train/in/BLOB`, `train/out/BLOB` and
`train/grad/LAYER/INDEX`.
"""

import importlib
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

TOLERANCE = 1e-4  # of an array's largest magnitude
ROLES = ["weight", "bias"]

Arrays = dict[str, np.ndarray]
Comparison = tuple[str, np.ndarray, np.ndarray]  # a name, ours and Caffe's


def arrays_in(path: Path, prefix: str = "") -> Arrays:
    with np.load(path) as file:
        return {key.removeprefix(prefix): file[key] for key in file if key.startswith(prefix)}


class Model:
    def __init__(self, binary: Path, folder: Path, scratch: Path) -> None:
        self.binary, self.folder, self.scratch = binary, folder, scratch
        self.text = (folder / "deploy.prototxt").read_text()

    def recorded(self, prefix: str) -> Arrays:
        return arrays_in(self.folder / "io.npz", prefix)

    def run(self, *arguments: str) -> None:
        command = [str(self.binary), *arguments, "--minloglevel=2"]
        subprocess.run(command, cwd=self.scratch, check=True, stdout=subprocess.DEVNULL)

    def convert(self, text: str, inputs: Arrays, phase: str) -> None:
        (self.scratch / "net.prototxt").write_text(text)
        shapes = ",".join("x".join(map(str, array.shape)) for array in inputs.values())
        files = ["--model=net.prototxt", f"--weights={self.folder / 'weights.caffemodel'}"]
        flags = ["--output=net.paddle", f"--input_shapes={shapes}", f"--phase={phase}"]
        self.run("convert", *files, *flags)

    def predict(self, inputs: Arrays) -> Arrays:
        for index, array in enumerate(inputs.values()):
            np.save(self.scratch / f"{index}.npy", array)
        files = ",".join(f"{name}={index}.npy" for index, name in enumerate(inputs))
        self.run("predict", "--model=net.paddle", f"--input={files}", "--output=out.npz")
        return arrays_in(self.scratch / "out.npz")

    def inner_blobs(self) -> Iterator[Comparison]:
        """A Split at the end of the net makes an output of each."""
        inputs, blobs = self.recorded("0/in/"), self.recorded("0/mid/")
        if not blobs:
            return
        is_old = re.search(r"^layers\b", self.text, re.MULTILINE)
        start = "layers { type: SPLIT" if is_old else "layer { type: 'Split'"
        splits = (f"{start} bottom: {json.dumps(b)} top: 'mid{i}' }}" for i, b in enumerate(blobs))
        self.convert("\n".join([self.text, *splits]), inputs, "test")
        found = self.predict(inputs)
        for index, (name, blob) in enumerate(blobs.items()):
            yield name, found[f"mid{index}"], blob

    def training(self) -> Iterator[Comparison]:
        inputs = self.recorded("train/in/")
        if not inputs:
            return
        self.convert(self.text, inputs, "train")
        found = self.predict(inputs)
        for name, blob in self.recorded("train/out/").items():
            yield name, found[name], blob

        paddle = importlib.import_module("paddle")
        machine = paddle.GradientMachine(model=str(self.scratch / "net.paddle"))
        machine.forward({name: x.reshape(len(x), -1) for name, x in inputs.items()}, train=True)
        machine.backward()
        samples = len(next(iter(inputs.values())))  # we sum over them, and Caffe averages
        for name, gradient in self.recorded("train/grad/").items():
            layer, index = name.rsplit("/", 1)
            wanted = gradient.T if gradient.ndim == 2 else gradient
            ours = machine.parameters[f"{layer}.{ROLES[int(index)]}"].grad
            yield f"the gradient of {name}", ours.ravel() / samples, wanted.ravel()


def main() -> int:
    binary, models = (Path(argument).absolute() for argument in sys.argv[1:])
    sys.path.insert(0, str(binary.parents[1] / "python"))
    passed = failed = 0
    for recorded in sorted(models.glob("*/io.npz")):
        with tempfile.TemporaryDirectory() as scratch:
            model = Model(binary, recorded.parent, Path(scratch))
            for name, ours, theirs in [*model.inner_blobs(), *model.training()]:
                error = np.abs(ours - theirs).max() if ours.shape == theirs.shape else np.inf
                if error <= TOLERANCE * np.abs(theirs).max():
                    passed += 1
                else:
                    failed += 1
                    print(f"FAIL {model.folder.name}, {name}: {ours.shape} is off by {error:.3g}")
    print(f"{passed} arrays match, {failed} do not")
    return 0 if passed and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
