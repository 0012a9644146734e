"""Compares what `paddle convert --to=onnx` wrote, run by ONNX Runtime, with `paddle predict`.

Run it with a Python that has onnx and onnxruntime:

    python scripts/check_export.py build/bin/paddle [--conformance=FOLDER] [--imports=FOLDER]

The conformance folder has `stored/`, a model of PaddlePaddle v0.11 in each of its forms, and
`cases/`, networks with its outputs. The other has Caffe, ONNX and TorchScript models with theirs.
Those networks and models may be refused, but not give other numbers.
"""

import argparse
import json
import os
import re
import shutil
import struct
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from exported_model import Exported, Refused, open_session, run

CONFIGS = Path(__file__).parent / "export_configs"
HEADER = struct.Struct("<iIQ")  # of a parameter file: format, bytes of a value, count
TOLERANCE = 1e-4  # of an output's largest magnitude
ROWS = 12
IMPORTED_FILES = {
    "caffe": {"model": "deploy.prototxt", "weights": "weights.caffemodel"},
    "onnx": {"model": "model.onnx"},
    "torchscript": {"model": "model.pt"},
}


def compare(name: str, got: Any, want: Any) -> None:
    want = np.array(want, float)
    assert got.shape == want.shape, f"{name} has {got.size} values; expected {want.size}"
    slack = TOLERANCE * np.abs(want[np.isfinite(want)]).max(initial=1e-2)
    np.testing.assert_allclose(got, want, rtol=0, atol=slack, err_msg=name)


def flat(item: Any) -> list[float]:
    return [x for part in item for x in flat(part)] if isinstance(item, list) else [item]


def write_parameter(path: Path, values: Any) -> None:
    path.write_bytes(HEADER.pack(0, 4, len(values)) + np.array(values, "<f4").tobytes())


def write_rows(path: Path, random: np.random.Generator) -> None:
    def words(count: int) -> list[str]:
        return list(random.choice(list("abcdefg"), count))

    rows = [
        {
            "x": random.normal(size=6).tolist(),
            "z": random.normal(size=6).tolist(),
            "image": random.normal(size=4 * 7 * 6).tolist(),
            "kind": "abc"[row % 3],
            "words": words([3, 1, 9, 2, 5][row % 5]),
            "reply": words([2, 4, 1][row % 3]),
            "bag": sorted(set(words(row % 4 + 1))),
            "label": "ny"[row % 2],
        }
        for row in range(ROWS)
    ]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def check_config(paddle: str, config: Path, folder: Path) -> int:
    """Every output of the config but its cost, with random parameters."""
    random = np.random.default_rng(1)
    write_rows(folder / "rows.jsonl", random)
    call = partial(run, paddle, folder)
    dump = call("dump_config", str(config), "", "--whole")
    (folder / "net.pbtxt").write_text(dump)
    call("train", "--config=net.pbtxt", "--num_passes=1", "--save_dir=saved", "--trainer_count=1")
    for name in re.findall(r'^  parameters \{\s+name: "(.*)"', dump, re.MULTILINE):
        path = folder / "saved/pass-00000" / name
        values = random.uniform(-0.7, 0.7, HEADER.unpack_from(path.read_bytes())[2])
        write_parameter(path, np.abs(values) + 0.2 if name.endswith(".w2") else values)

    layers = re.findall(r'^  output_layer_names: "(?!cost")(.*)"', dump, re.MULTILINE)
    flags = "--model=saved/pass-00000", "--layers=" + ",".join(layers)
    model = Exported(paddle, folder, *flags)
    inputs = [name for name in model.inputs if not name.endswith(("_lengths", "_values"))]
    # As outputs, the data layers show how the columns were encoded.
    more = "," + ",".join(inputs)
    lines = call("predict", flags[0], flags[1] + more, "--output_format=jsonl", "rows.jsonl")
    samples = [json.loads(line) for line in lines.splitlines()]
    for name in inputs:
        for sample in samples if model.kind(name) == "sparse" else []:
            sample[name] = {i: value for i, value in enumerate(sample[name]) if value}
    for batch_size in 1, 5, ROWS:
        got = model.predict(samples, batch_size)
        assert list(got) == layers
        for layer in layers:
            compare(layer, got[layer], flat([sample[layer] for sample in samples]))
    return len(layers)


def compare_with_text(got: dict[str, Any], lines: list[str]) -> None:
    """`lines` are as --predict_output_dir has them, with a semicolon after each layer's row."""
    for i, (name, values) in enumerate(got.items()):
        compare(name, values, [float(x) for line in lines for x in line.split(";")[i].split()])


def check_stored(paddle: str, stored: Path, folder: Path) -> int:
    shutil.copytree(stored, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    folder.chmod(0o700)
    samples = []
    for line in (stored / "rows.txt").read_text().splitlines():
        words, x, _ = line.split(";")
        samples.append({"words": list(map(int, words.split())), "x": list(map(float, x.split()))})
    forms = [
        ["--model=merged.paddle"],
        ["--model=pass-00002", "--config_args=predict=1"],
        ["--model=pass-00002", "--config=trainer_config.bin"],
        ["--model=parameters.tar", "--config=trainer_config.pbtxt"],
    ]
    for flags in forms:
        got = Exported(paddle, folder, *flags).predict(samples, 4)
        compare_with_text(got, (stored / "predictions.txt").read_text().splitlines())
    return len(forms)


def kind_of_slot(slot: str) -> str:
    kind = {"dense": "dense", "integer": "ids", "sparse": "sparse"}[slot.split("_")[0]]
    return kind + "_sequence" * slot.endswith("sequence")


def as_dicts(item: Any, slot: str) -> Any:
    if slot.endswith("sequence"):
        return [as_dicts(row, slot.removesuffix("_sequence")) for row in item]
    row: Counter[int] = Counter()
    for entry in item:
        column, value = entry if isinstance(entry, list) else (entry, 1)
        row[column] += value
    return row


def check_case(paddle: str, config: Path, folder: Path) -> int:
    case = json.loads(config.with_suffix(".json").read_text())
    slots = {name: slot[0] for name, slot in case["slots"].items()}
    if any(slot.endswith("sub_sequence") for slot in slots.values()):
        raise Refused("nested sequences")
    if "--prev_batch_state=true" in case.get("flags", []):
        raise Refused("not compared, since it carries state between batches")
    (folder / "initial").mkdir()
    for name, values in case["initial"].items():
        write_parameter(folder / "initial" / name, values)
    for name, text in case.get("files", {}).items():
        (folder / name).write_text(text)
    dump = run(paddle, folder, "dump_config", str(config), "probe=1", "--whole")
    (folder / "net.pbtxt").write_text(dump)
    layers = re.findall(r'^  output_layer_names: "(.*)"', dump, re.MULTILINE)
    flags = ["--model=initial", "--config=net.pbtxt", f"--layers={','.join(layers)}"]
    model = Exported(paddle, folder, *flags)
    kinds = {name: kind_of_slot(slot) for name, slot in slots.items() if name in model.inputs}
    if any(model.kind(name) != kind for name, kind in kinds.items()):
        listed = ",".join(f"{name}={kind}" for name, kind in kinds.items())
        model = Exported(paddle, folder, *flags, f"--input_kinds={listed}")
    for name, slot in slots.items():
        for sample in case["samples"] if slot.startswith("sparse") else []:
            sample[name] = as_dicts(sample[name], slot)
    batch_size = re.search(r"batch_size: (\d+)", config.with_suffix(".pbtxt").read_text())[1]
    compare_with_text(model.predict(case["samples"], int(batch_size)), case["expected"]["probe"])
    return 1


def compare_arrays(model: Exported, feed: dict[str, Any], want: dict[str, Any]) -> None:
    results = model.session.run(list(want), {name: feed[name] for name in model.inputs})
    for (name, array), got in zip(want.items(), results, strict=True):
        assert (got.shape, got.dtype) == (array.shape, array.dtype), f"{name} is {got.shape}"
        compare(name, got, array)


def check_round_trips(paddle: str, source: Path, folder: Path) -> int:
    """Each paragraph of `source` is a graph in ONNX's text. It gives the same after the trip."""
    random = np.random.default_rng(1)
    graphs = source.read_text().split("\n\n")[1:]
    for text in graphs:
        proto = onnx.parser.parse_model('<ir_version: 9, opset_import: ["" : 19]>' + text)
        feeds: list[dict[str, Any]] = [{} for _ in range(4)]
        for port in list(proto.graph.input):
            dims = [axis.dim_value for axis in port.type.tensor_type.shape.dim]
            dtype = onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)
            for feed, batch in zip(feeds, [1, 2, 5, 7], strict=True):
                shape = [length or batch for length in dims]
                draws = random.normal(size=shape) if dtype == "f4" else random.integers(1, 4, shape)
                feed[port.name] = draws.astype(dtype)
            if port.name.isupper():
                proto.graph.input.remove(port)
                weight = onnx.numpy_helper.from_array(feeds[0][port.name] / 2, port.name)
                proto.graph.initializer.append(weight)
        onnx.save(proto, folder / "source.onnx")
        run(paddle, folder, "convert", "--from=onnx", "--model=source.onnx", "--output=m.paddle")
        model = Exported(paddle, folder, "--model=m.paddle")
        original = open_session(folder / "source.onnx")
        names = [port.name for port in original.get_outputs()]
        for feed in feeds:
            results = original.run(names, {p.name: feed[p.name] for p in original.get_inputs()})
            compare_arrays(model, feed, dict(zip(names, results, strict=True)))
    return len(graphs)


def check_import(paddle: str, source: Path, folder: Path) -> int:
    """The recorded runs whose inputs have the shapes that the exported model takes."""
    runs: dict[str, dict[str, dict[str, Any]]] = {}
    for key, array in np.load(source / "io.npz").items():
        number, role, name = key.split("/", 2)
        runs.setdefault(number, {}).setdefault(role, {})[name] = array
    runs.pop("train", None)
    kind = source.parent.name
    flags = [f"--{flag}={source / file}" for flag, file in IMPORTED_FILES[kind].items()]
    shapes = ("x".join(map(str, array.shape)) for array in runs["0"]["in"].values())
    flags += [f"--from={kind}", f"--input_shapes={','.join(shapes)}"]
    run(paddle, folder, "convert", *flags, "--output=m.paddle")
    model = Exported(paddle, folder, "--model=m.paddle")
    for number, arrays in runs.items():
        fits = all(
            isinstance(wanted, str) or wanted == length
            for name, port in model.inputs.items()
            for wanted, length in zip(port.shape, arrays["in"][name].shape, strict=True)
        )
        if fits or number == "0":
            compare_arrays(model, arrays["in"], arrays["out"])
    return 1


Check = tuple[Callable[[str, Path, Path], int], Path]


def checks(conformance: Path | None, imports: Path | None, every: int) -> Iterator[Check]:
    yield from ((check_config, config) for config in sorted(CONFIGS.glob("*.p[yb]*")))
    yield check_round_trips, CONFIGS / "imported.onnxtxt"
    if imports is not None:
        yield from ((check_import, p.parent) for p in sorted(imports.glob("*/*/io.npz"))[::every])
    if conformance is None:
        return
    yield check_stored, conformance / "stored"
    cases = [
        path.with_suffix(".py")
        for family in ("core", "image", "sequence", "group", "sparse")
        for path in sorted((conformance / "cases" / family).glob("*.json"))
        if "probe" in json.loads(path.read_text()).get("expected", {})
    ]
    yield from ((check_case, case) for case in cases[::every])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paddle", type=Path)
    parser.add_argument("--conformance", type=Path)
    parser.add_argument("--imports", type=Path)
    parser.add_argument("--every", type=int, default=1, help="take only every Nth of those")
    parser.add_argument("--only", default="", help="a regular expression for the checks' paths")
    arguments = parser.parse_args()
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"

    def outcome(check: Check) -> tuple[str, int]:
        function, source = check
        with tempfile.TemporaryDirectory() as folder:
            try:
                count = function(str(arguments.paddle.resolve()), source.resolve(), Path(folder))
                return f"passed in {function.__name__}", count
            except Exception as error:
                if isinstance(error, Refused) and function in (check_case, check_import):
                    return f"refused: {error.args[0]}", 1
                print(f"FAILED: {source}: {type(error).__name__}: {error}")
                return "failed", 1

    every = checks(arguments.conformance, arguments.imports, arguments.every)
    chosen = [check for check in every if re.search(arguments.only, str(check[1]))]
    totals: Counter[str] = Counter()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for result, count in pool.map(outcome, chosen):
            totals[result] += count
    for result, count in sorted(totals.items()):
        print(f"{count:4} {result}")
    return int("failed" in totals)


if __name__ == "__main__":
    sys.exit(main())
