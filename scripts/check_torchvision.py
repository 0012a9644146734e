"""Compares four of torchvision's models, converted from ONNX and TorchScript, with PyTorch.

    check_torchvision.py PADDLE FOLDER [PREFIX...]

Run it with a Python that has torchvision, onnx and onnxscript. FOLDER keeps the saved models, about
1.3 GB, for the next time. A prefix is like resnet18/traced.
"""

import re
import sys
from pathlib import Path

import torch
import torchvision
from recorded_models import TOLERANCE, Refusal, call, is_recorded, largest_difference, save_runs
from torch import nn

# Each model, and how many of its pools take a maximum. It has one more, the adaptive one.
MAX_POOLS = {"alexnet": 3, "resnet18": 1, "mobilenet_v2": 0, "squeezenet1_1": 3}
FORMS = "legacy.onnx", "dynamo.onnx", "scripted.pt", "traced.pt"
IMAGE = 3, 224, 224


def random_model(name: str) -> nn.Module:
    """Its batch norms have the statistics of a batch, so that values neither vanish nor grow."""
    torch.manual_seed(0)
    model: nn.Module = torchvision.models.get_model(name)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
            nn.init.uniform_(module.weight, 0.5, 1.5)
            nn.init.uniform_(module.bias, -0.5, 0.5)
        elif isinstance(module, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(module.weight)  # else the last bias hides all before it
    model.train()(torch.randn(4, *IMAGE))
    return model.eval()


@torch.no_grad()
def record(name: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    model, example = random_model(name), (torch.randn(1, *IMAGE),)
    torch.jit._script.script(model).save(folder / "scripted.pt")
    torch.jit._trace.trace(model, example, check_trace=False).save(folder / "traced.pt")
    for form in "legacy.onnx", "dynamo.onnx":
        options = {"input_names": ["x"], "output_names": ["output0"], "verbose": False}
        torch.onnx.export(model, example, folder / form, dynamo=form == "dynamo.onnx", **options)
    images = [torch.randn(batch, *IMAGE) for batch in (1, 3)]
    save_runs(folder, [({"x": x.numpy()}, {"output0": model(x).numpy()}) for x in images])


def check(paddle: Path, folder: Path, form: str) -> bool:
    flags = ["--input_shapes=1x3x224x224"] if form.endswith(".pt") else []
    error = largest_difference(paddle, folder, form, *flags)
    config = call(paddle, folder, "dump_config", "M.paddle")
    types = re.findall(r'^ {0,4}type: "(\w+)"', config, re.MULTILINE)
    adaptive = sum("pool" in kind for kind in types) - MAX_POOLS[folder.name]
    print(f"off by {error:.1e}, {len(types)} layers, {adaptive} for the adaptive pool", flush=True)
    return error <= TOLERANCE and adaptive == 1


def main() -> int:
    paddle, root = (Path(argument).resolve() for argument in sys.argv[1:3])
    results = []
    for name in MAX_POOLS:
        for form in FORMS:
            if not f"{name}/{form}".startswith(tuple(sys.argv[3:] or [""])):
                continue
            if not is_recorded(root / name):
                record(name, root / name)
            print(f"{name}/{form}: ", end="")
            try:
                results.append(check(paddle, root / name, form))
            except Refusal as refusal:
                print(refusal)
                results.append(False)
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
