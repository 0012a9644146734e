"""Compares layer norm, GELU, self-attention and the transformer encoder with PyTorch's.

Run it with a Python that has PyTorch:

    python scripts/check_against_pytorch.py build/bin/paddle [FLAG...]

PyTorch works in doubles, on one sequence at a time. Our outputs come from --predict_output_dir,
which prints six digits, and our gradients from one step of SGD. Differences are relative to the
largest value of their tensor.
"""

import pickle
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

SIZE, HEADS, INNER = 48, 4, 80
LENGTHS = [5, 1, 150, 64, 23]
TOLERANCE = 2e-5
HEADER = struct.Struct("<iIQ")  # of a parameter file: format, bytes of a value, count

PROVIDER = f"""
import pickle
from paddle.trainer.PyDataProvider2 import *

@provider(input_types=[dense_vector_sequence({SIZE})] * 2, should_shuffle=False)
def process(settings, name):
    with open(name, "rb") as file:
        yield from pickle.load(file)
"""

# The bias of "shifted" shows the gradient that reaches the layer's input.
CONFIG = f"""
from paddle.trainer_config_helpers import *
define_py_data_sources2(["samples"], ["samples"], module="feeder", obj="process")
settings(batch_size={len(LENGTHS)}, learning_rate=1, learning_method=MomentumOptimizer(0))
x, target = data_layer("x", {SIZE}), data_layer("target", {SIZE})
inputs(x, target)
x = addto_layer(x, name="shifted", bias_attr=True)
y = {{layer}}
outputs(square_error_cost(y, target) if get_config_arg("cost", bool, False) else y)
"""

# Each of our parameters is these tensors of PyTorch's, transposed and one after another.
Parameters = dict[str, list[torch.Tensor]]


@dataclass
class Case:
    title: str
    layer: str
    twin: Callable[[torch.Tensor], torch.Tensor]
    parameters: Parameters


def of_affine(name: str, module: nn.Linear | nn.LayerNorm) -> Parameters:
    return {f"_{name}.w0": [module.weight], f"_{name}.wbias": [module.bias]}


def of_attention(name: str, module: nn.MultiheadAttention) -> Parameters:
    return {
        f"_{name}.w0": [module.in_proj_weight],
        f"_{name}.w1": [module.out_proj.weight],
        f"_{name}.wbias": [module.in_proj_bias, module.out_proj.bias],
    }


def mask_for(x: torch.Tensor, causal: bool) -> torch.Tensor | None:
    return torch.ones(len(x), len(x), dtype=torch.bool).triu(1) if causal else None


def attention_case(causal: bool) -> Case:
    module = nn.MultiheadAttention(SIZE, HEADS)
    return Case(
        f"self_attention, causal={causal}",
        f"self_attention_layer(x, {HEADS}, {causal}, name='y')",
        lambda x: module(x, x, x, attn_mask=mask_for(x, causal))[0],
        of_attention("y", module),
    )


def encoder_case(pre_norm: bool, causal: bool) -> Case:
    block = nn.TransformerEncoderLayer(SIZE, HEADS, INNER, 0, "gelu", norm_first=pre_norm)
    last_norm = nn.LayerNorm(SIZE) if pre_norm else None
    stack = nn.TransformerEncoder(block, 2, last_norm, enable_nested_tensor=False)
    parameters = of_affine("y_norm", last_norm) if last_norm else {}
    for i, layer in enumerate(stack.layers):
        parameters |= of_attention(f"y_{i}_attention", layer.self_attn)
        parameters |= of_affine(f"y_{i}_attention_norm", layer.norm1)
        parameters |= of_affine(f"y_{i}_feed_forward_inner", layer.linear1)
        parameters |= of_affine(f"y_{i}_feed_forward", layer.linear2)
        parameters |= of_affine(f"y_{i}_feed_forward_norm", layer.norm2)
    return Case(
        f"transformer_encoder, pre_norm={pre_norm}, causal={causal}",
        f"transformer_encoder(x, 2, {HEADS}, {INNER}, 0, {pre_norm}, {causal}, name='y')",
        lambda x: stack(x, mask_for(x, causal)),
        parameters,
    )


def cases() -> Iterator[Case]:
    norm = nn.LayerNorm(SIZE)
    yield Case("layer_norm", "layer_norm_layer(x, name='y')", norm, of_affine("y", norm))
    yield Case("gelu", "addto_layer(x, GeluActivation())", nn.GELU(), {})
    yield Case("gelu_tanh", "addto_layer(x, GeluTanhActivation())", nn.GELU("tanh"), {})
    yield attention_case(causal=False)
    yield attention_case(causal=True)
    yield encoder_case(pre_norm=True, causal=True)
    yield encoder_case(pre_norm=False, causal=False)


def flat(tensors: list[torch.Tensor]) -> np.ndarray:
    return np.concatenate([tensor.detach().t().numpy().ravel() for tensor in tensors])


def difference(got: np.ndarray, want: np.ndarray) -> float:
    return float(np.abs(got - want).max() / np.abs(want).max())


def write_job(folder: Path, layer: str, samples: list, parameters: Parameters) -> None:
    (folder / "feeder.py").write_text(PROVIDER)
    (folder / "config.py").write_text(CONFIG.format(layer=layer))
    (folder / "samples").write_bytes(pickle.dumps([[x.tolist(), t.tolist()] for x, t in samples]))
    (folder / "start").mkdir()
    for name, tensors in parameters.items():
        values = flat(tensors).astype("<f4")
        (folder / "start" / name).write_bytes(HEADER.pack(0, 4, values.size) + values.tobytes())


def compare(case: Case, command: list[str], folder: Path) -> tuple[float, float]:
    """The largest differences in the output and in any gradient."""
    shift = torch.zeros(SIZE, requires_grad=True)
    parameters = case.parameters | {"_shifted.wbias": [shift]}
    for tensors in parameters.values():
        for tensor in tensors:  # so that no term hides behind a 0 or a 1
            tensor.data = (tensor.data + 0.1 * torch.randn_like(tensor)).float().double()
    samples = [torch.randn(2, length, SIZE).float().double() for length in LENGTHS]
    write_job(folder, case.layer, samples, parameters)

    for flags in [
        ["--job=test", "--predict_output_dir=."],
        ["--config_args=cost=1", "--num_passes=1", "--save_dir=out"],
    ]:
        arguments = [*command, "--config=config.py", "--init_model_path=start", *flags]
        done = subprocess.run(arguments, cwd=folder, capture_output=True, text=True)
        if done.returncode != 0:
            sys.exit(done.stderr)

    want = torch.cat([case.twin(x + shift) for x, _ in samples])
    (want - torch.cat([target for _, target in samples])).square().sum().backward()
    got = np.loadtxt(folder / "rank-00000", comments=";")
    in_gradients = []
    for name, tensors in parameters.items():
        after = np.fromfile(folder / "out/pass-00000" / name, "<f4", offset=HEADER.size)
        in_gradients.append(difference(flat(tensors) - after, flat([t.grad for t in tensors])))
    return difference(got, want.detach().numpy()), float(np.max(in_gradients))


def main() -> int:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    paddle, *flags = sys.argv[1:]
    command = [str(Path(paddle).resolve()) if "/" in paddle else paddle, "train", *flags]
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(1)
    print(f"{'':52}{'output':>10}{'gradients':>12}")
    agree = True
    for case in cases():
        with tempfile.TemporaryDirectory() as folder:
            in_output, in_gradients = compare(case, command, Path(folder))
        print(f"{case.title:52}{in_output:10.1e}{in_gradients:12.1e}")
        agree = agree and in_output <= TOLERANCE and in_gradients <= TOLERANCE
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
