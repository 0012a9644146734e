"""Runs the onnx package's own cases of single operators through `paddle convert` and `predict`.

    check_onnx_operators.py PADDLE FOLDER [PREFIX...]

Run it with a Python that has onnx and onnxruntime. A case that is refused is tried again with all
inputs but the first stored in the model, as a real model has its axes and sizes. It fails if a
result is neither the case's own nor ONNX Runtime's.
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx.backend.test.case.node import collect_testcases
from onnx.numpy_helper import from_array
from recorded_models import TOLERANCE, Refusal, difference, largest_difference, save_runs


def is_plain(value: object) -> bool:
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf"


def record(root: Path) -> None:
    for case in collect_testcases(None):
        graph, (inputs, outputs) = case.model.graph, case.data_sets[0]
        is_left_out = "expanded" in case.name or "training_dropout" in case.name  # that is random
        if is_left_out or not inputs or not all(map(is_plain, [*inputs, *outputs])):
            continue
        given = [(info.name, np.asarray(x)) for info, x in zip(graph.input, inputs, strict=True)]
        wanted = {info.name: np.asarray(y) for info, y in zip(graph.output, outputs, strict=True)}
        for form, count in ("given", len(given)), ("stored", 1):
            graph.initializer.extend(from_array(x, name) for name, x in given[count:])
            folder = root / case.name.removeprefix("test_") / form
            folder.mkdir(parents=True, exist_ok=True)
            onnx.save(case.model, folder / "model.onnx")
            save_runs(folder, [(dict(given[:count]), wanted)])


def agrees_with_runtime(folder: Path) -> bool:
    try:
        session = onnxruntime.InferenceSession(folder / "model.onnx")
        results = session.run(None, dict(np.load(folder / "in0.npz")))
    except Exception:  # its errors have no base class of their own
        return False
    found = np.load(folder / "out.npz")
    pairs = zip(session.get_outputs(), results, strict=True)
    return all(difference(found[output.name], y) <= TOLERANCE for output, y in pairs)


def verdict(paddle: Path, case: Path) -> tuple[str, str]:
    """And what there is to say about it."""
    for folder in case / "given", case / "stored":
        try:
            error = largest_difference(paddle, folder, "model.onnx")
            break
        except Refusal as refusal:
            if "cannot import what is not supported" in str(refusal):
                return "of other operators", ""
            if folder.name == "stored":
                return "refused", str(refusal)
    has_halves = any(y.dtype == np.float16 for y in np.load(folder / "expected0.npz").values())
    if error <= (2e-3 if has_halves else TOLERANCE):
        return "right", ""
    return "as ONNX Runtime" if agrees_with_runtime(folder) else "WRONG", f"off by {error:.1e}"


def main() -> int:
    paddle, root = (Path(argument).resolve() for argument in sys.argv[1:3])
    if not root.exists():
        record(root)
    counts: Counter[str] = Counter()
    for folder in sorted(root.iterdir()):
        if folder.name.startswith(tuple(sys.argv[3:] or [""])):
            kind, remark = verdict(paddle, folder)
            counts[kind] += 1
            if remark:
                print(f"{folder.name}: {kind}: {remark}", flush=True)
    print(", ".join(f"{count} {kind}" for kind, count in counts.most_common()))
    return 1 if counts["WRONG"] or not counts["right"] else 0


if __name__ == "__main__":
    sys.exit(main())
