"""Exports a model and feeds it to ONNX Runtime, for check_export.py. Padding holds noise."""

import re
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

# For each input: a row, an id, or a sequence of those. A sparse row is a dict.
Sample = dict[str, Any]


class Refused(Exception):
    pass


def run(paddle: str, folder: Path, *arguments: str) -> str:
    done = subprocess.run([paddle, *arguments], cwd=folder, capture_output=True, text=True)
    if "cannot export what is not supported" in done.stderr:
        raise Refused(*re.findall(r"^  (.*): in '", done.stderr, re.MULTILINE))
    if done.returncode:
        raise RuntimeError(f"paddle {' '.join(arguments)}:\n{done.stderr}")
    return done.stdout


def open_session(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(path, options)


def padded(items: list[Any], rank: int, filler: Callable[[list[int]], Any]) -> Any:
    """Ragged lists as one array, whose second axis is one longer than it need be."""

    def lengths(item: Any, depth: int) -> list[int]:
        if depth == 0:
            return []
        inner = [lengths(part, depth - 1) for part in item] or [[0] * (depth - 1)]
        return [len(item), *map(max, zip(*inner, strict=True))]

    def fill(part: Any, item: Any) -> None:
        for i, inner in enumerate(item):
            if part.ndim == 1:
                part[i] = inner
            else:
                fill(part[i], inner)

    shape = lengths(items, rank)
    shape[1] += 1
    array = filler(shape)
    fill(array, items)
    return array


def entries(item: Any, part: Callable[[Any], Any]) -> Any:
    return list(part(item)) if isinstance(item, dict) else [entries(row, part) for row in item]


class Exported:
    def __init__(self, paddle: str, folder: Path, *flags: str) -> None:
        path = folder / "exported.onnx"
        run(paddle, folder, "convert", "--to=onnx", f"--output={path}", *flags)
        onnx.checker.check_model(path, full_check=True)
        self.session = open_session(path)
        self.inputs = {port.name: port for port in self.session.get_inputs()}

    def kind(self, name: str) -> str:
        kind = "ids" if self.inputs[name].type == "tensor(int64)" else "dense"
        kind = "sparse" if f"{name}_values" in self.inputs else kind
        return kind + "_sequence" * (f"{name}_lengths" in self.inputs)

    def arrays(self, name: str, items: list[Any]) -> dict[str, Any]:
        kind, shape = self.kind(name), self.inputs[name].shape
        arrays = {}
        if kind.endswith("sequence"):
            arrays[f"{name}_lengths"] = np.array([len(item) for item in items], np.int64)
        if kind.startswith("sparse"):
            ids, values = entries(items, dict.keys), entries(items, dict.values)
            arrays[name] = padded(ids, len(shape), partial(np.zeros, dtype=np.int64))
            arrays[f"{name}_values"] = padded(values, len(shape), partial(np.zeros, dtype="f4"))
        elif kind == "ids_sequence":
            arrays[name] = padded(items, 2, partial(np.ones, dtype=np.int64))
        elif kind == "dense_sequence":
            steps = np.full((len(items), max(map(len, items)) + 1, *shape[2:]), np.nan, "f4")
            for i, item in enumerate(items):
                steps[i, : len(item)] = np.reshape(item, (len(item), *shape[2:]))
            arrays[name] = steps
        else:
            dtype = np.int64 if kind == "ids" else np.float32
            arrays[name] = np.array(items, dtype).reshape(-1, *shape[1:])
        return arrays

    def predict(self, samples: list[Sample], batch_size: int) -> dict[str, Any]:
        """Each output's values in a row, without the padding."""
        ports = self.session.get_outputs()
        values: dict[str, list[Any]] = {}
        for first in range(0, len(samples), batch_size):
            batch = samples[first : first + batch_size]
            feed = {}
            for name in batch[0].keys() & self.inputs.keys():
                feed |= self.arrays(name, [sample[name] for sample in batch])
            results = dict(zip([p.name for p in ports], self.session.run(None, feed), strict=True))
            for port in ports:
                result = results[port.name]
                assert port.shape[:1] != ["batch"] or len(result) == len(batch), port.name
                steps = str(port.shape[1]) if len(port.shape) > 1 else ""
                if steps.endswith("_steps"):
                    source = steps.removesuffix("steps") + "lengths"
                    lengths = results.get(f"{port.name}_lengths", feed.get(source))
                    is_inside = np.arange(result.shape[1]) < lengths[:, None]
                    assert not result[~is_inside].any(), f"{port.name} has values in its padding"
                    result = result[is_inside]
                if not port.name.endswith("_lengths"):
                    values.setdefault(port.name, []).append(result.ravel())
        return {name: np.concatenate(parts) for name, parts in values.items()}
