"""Compares small models, exported by both of PyTorch's ONNX exporters, with ONNX Runtime.

    check_onnx_models.py PADDLE FOLDER [PREFIX...]

Run it with a Python that has torch, onnx, onnxscript and onnxruntime. FOLDER keeps the exports for
the next time. Each model also runs on other lengths, if ONNX Runtime can run its export on them.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnxruntime
import torch
from recorded_models import TOLERANCE, Refusal, is_recorded, largest_difference, save_runs
from torch import Tensor, nn
from torch.nn import functional as F

WORDS = 50
# The opset of the older exporter, or none for the one on torch.export; and if lengths are free.
FORMS = {"opset11": (11, True), "opset14": (14, False), "opset20": (20, True)}
FORMS |= {"dynamo_fixed": (0, False), "dynamo_free": (0, True)}


class Case(nn.Module):
    """`function` takes the input and then the parts. The input's shape is the first of `shapes`."""

    def __init__(self, shapes: str, function: Callable[..., Any], *parts: nn.Module):
        super().__init__()
        self.shapes, self.function, self.parts = shapes, function, nn.ModuleList(parts)

    def forward(self, x: Tensor) -> Any:
        return self.function(x, *self.parts)

    def inputs(self) -> list[Tensor]:
        shapes = [
            [int(n) for n in word.split("x")] for word in self.shapes.split() if word != "ids"
        ]
        has_ids = self.shapes.endswith("ids")
        return [torch.randint(WORDS, dims) if has_ids else torch.randn(dims) for dims in shapes]


def block(inputs: int, outputs: int, norm: nn.Module, activation: nn.Module) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), norm, activation)


def u_net(x: Tensor, first: Any, second: Any, third: Any, up: Any, last: Any) -> Tensor:
    top = first(x)
    middle = second(F.max_pool2d(top, 2))
    bottom = F.interpolate(third(F.avg_pool2d(middle, 2)), middle.shape[2:], mode="bilinear")
    y = up(bottom + middle)
    y = F.pad(y, [0, top.shape[3] - y.shape[3], 0, top.shape[2] - y.shape[2]])
    return F.interpolate(last(torch.cat([top, y], 1)), scale_factor=2).softmax(1)


def language_model(ids: Tensor, words: Any, places: Any, encoder: Any, head: Any) -> Tensor:
    steps = ids.shape[1]
    mask = torch.full((steps, steps), -torch.inf).triu(1)
    x = words(ids) + places(torch.arange(steps))
    return head(encoder(x, mask, ids == 7, is_causal=False)).log_softmax(-1)[:, 1:]


def patches(x: Tensor, cut: Any, token: Any, project: Any, norm: Any) -> Tensor:
    x = cut(x).flatten(2).transpose(1, 2)
    x = torch.cat([token.weight.expand(x.shape[0], -1, -1), x], 1)
    q, k, v = (y.reshape(*x.shape[:2], 2, 4).transpose(1, 2) for y in project(x).chunk(3, -1))
    y = F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
    return F.normalize(norm(x + y)[:, -1])


def encoder(**options: Any) -> nn.Module:
    layer = nn.TransformerEncoderLayer(16, 4, 24, **options)
    return nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)


def cases() -> dict[str, Case]:
    both = {"bidirectional": True, "batch_first": True}
    return {
        "lstm": Case("3x7x5 2x4x5", lambda x, a: a(x)[0], nn.LSTM(5, 64, 2, **both)),
        "gru": Case("7x3x5 4x2x5", lambda x, a: a(x), nn.GRU(5, 6, 2)),
        "embedding": Case(
            "3x7 2x4 ids",
            lambda x, words, gru, head: head(gru(words(x))[0].amax(1)),
            *(nn.Embedding(WORDS, 8), nn.GRU(8, 6, **both), nn.Linear(12, 3)),
        ),
        "encoder": Case("7x3x16 4x2x16", lambda x, a: a(x), encoder()),
        "language_model": Case(
            "3x7 2x5 ids",
            language_model,
            *(nn.Embedding(WORDS, 16), nn.Embedding(300, 16)),
            encoder(activation="gelu", batch_first=True, norm_first=True),
            nn.Linear(16, WORDS),
        ),
        "patches": Case(
            "2x3x8x12 3x3x12x8",
            patches,
            *(nn.Conv2d(3, 8, 4, 4), nn.Embedding(1, 8), nn.Linear(8, 24), nn.LayerNorm(8)),
        ),
        "u_net": Case(
            "2x3x16x20 3x3x13x18",
            u_net,
            block(3, 8, nn.BatchNorm2d(8), nn.ReLU()),
            block(8, 12, nn.GroupNorm(3, 12), nn.SiLU()),
            block(12, 12, nn.InstanceNorm2d(12, affine=True), nn.PReLU(12)),
            nn.ConvTranspose2d(12, 8, 2, 2),
            nn.Sequential(nn.ReflectionPad2d(1), nn.Conv2d(16, 12, 3), nn.PixelShuffle(2)),
        ),
    }


def record(case: Case, form: str, folder: Path) -> None:
    opset, is_free = FORMS[form]
    inputs = case.inputs()
    free = [axis for axis, length in enumerate(inputs[0].shape) if length != inputs[1].shape[axis]]
    options: dict[str, Any] = {"opset_version": opset or None, "dynamo": not opset}
    if is_free and opset:
        options["dynamic_axes"] = {"x": {axis: f"length{axis}" for axis in free}}
    elif is_free:
        options["dynamic_shapes"] = [dict.fromkeys(free, torch.export.Dim.AUTO)]
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "model.onnx"
    runs = []
    try:
        torch.onnx.export(case, (inputs[0],), path, input_names=["x"], verbose=False, **options)
        session = onnxruntime.InferenceSession(path)
        names = [output.name for output in session.get_outputs()]
        for x in inputs[: 2 if is_free else 1]:
            given = {"x": x.numpy()}
            runs.append((given, dict(zip(names, session.run(None, given), strict=True))))
    except Exception as error:  # theirs have no base class in common
        print(f"{folder.name}: only {len(runs)} runs: {str(error).strip().splitlines()[0][:160]}")
    save_runs(folder, runs)


def main() -> int:
    paddle, root = (Path(argument).resolve() for argument in sys.argv[1:3])
    torch.manual_seed(0)
    results = []
    for name, case in cases().items():
        for parameter in case.eval().parameters():
            parameter.data += torch.randn_like(parameter) / 10
        for form in FORMS:
            folder = root / f"{name}_{form}"
            if not folder.name.startswith(tuple(sys.argv[3:] or [""])):
                continue
            if not folder.exists():
                record(case, form, folder)
            if not is_recorded(folder):
                continue
            try:
                # The older exporter may write lengths into a model that it declares free.
                is_stuck = FORMS[form][1] and not (folder / "in1.npz").exists()
                flags = [f"--input_shapes={case.shapes.split()[0]}"] if is_stuck else []
                error = largest_difference(paddle, folder, "model.onnx", *flags)
                print(f"{folder.name}: off by {error:.1e}", flush=True)
                results.append(error <= TOLERANCE)
            except Refusal as refusal:
                print(f"{folder.name}: {refusal}", flush=True)
                results.append(False)
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
