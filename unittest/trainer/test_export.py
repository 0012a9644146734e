"""`paddle convert --to=onnx`. Our own reader stands in for a runtime; scripts/check_export.py
has ONNX Runtime."""

import numpy as np
import pytest

EXPORT = "convert", "--model=out/pass-00000", "--output=net.onnx"

DENSE = """
  layers { name: "hidden" type: "fc" size: 8 }
  layers { type: "batch_norm" active_type: "stanh" drop_rate: 0.3 }
  layers { type: "layer_norm" active_type: "gelu" }
"""
IMAGES = """
  layers { type: "conv" num_filters: 4 conv { filter_size: 3 padding: 1 groups: 2 } }
  layers { type: "pool" pool { size_x: 3 stride: 2 pool_type: "avg" } }
  layers { type: "convt" num_filters: 2 conv { filter_size: 2 stride: 2 } active_type: "relu" }
"""
EMBEDDING = """
  layers { type: "maxid" }
  layers { type: "embedding" size: 5 }
"""
RECURRENT = """
  layers { type: "tensor_reshape" tensor { dims: [-1, 2] steps: 3 } }
  layers { type: "fc" size: 12 }
  layers { %s }
  layers { type: "tensor_reshape" tensor { dims: [-1, %d] steps: 0 } }
"""
LSTM = RECURRENT % (
    'type: "lstmemory" active_type: "tanh" active_state_type: "tanh" bias: false',
    9,
)
GRU = RECURRENT % ('type: "gated_recurrent" active_type: "tanh" reversed: true', 12)


@pytest.mark.parametrize(
    ("layers", "shape"),
    [(DENSE, (6,)), (IMAGES, (2, 6, 6)), (EMBEDDING, (6,)), (LSTM, (6,)), (GRU, (6,))],
    ids=["dense", "images", "embedding", "lstm", "gru"],
)
def test_an_exported_model_predicts_the_same_when_it_is_read_back(project, layers, shape):
    paddle = project.paddle
    project.write_data(shape=shape)
    project.write_config(layers)
    project.train()
    paddle.succeed(*EXPORT)
    paddle.succeed("convert", "--model=net.onnx", "--output=back.paddle")
    results = []
    for model in "out/pass-00000", "back.paddle":
        flags = "--input=tx.npy", "--layers=guess", "--output=guess.npy"
        paddle.succeed("predict", f"--model={model}", *flags)
        results.append(np.load(project.folder / "guess.npy"))
    assert results[0].shape == (20, 3) and results[0].std() > 0.01
    np.testing.assert_allclose(*results, atol=1e-5)


def test_it_lists_the_ports_and_what_is_left_to_the_caller(project):
    project.edit_config('"x.npy"', '"x.npy" mean: 2 std: 4')
    project.train()
    assert project.paddle.succeed(*EXPORT, "--layers=hidden,guess").stdout.splitlines() == [
        "Input   x: float32 [batch, 6]",
        "Output  hidden: float32 [batch, 8]",
        "Output  guess: float32 [batch, 3]",
        "Not in the file: the scaling of input 'x': feed (x - 2) / 4",
        "Wrote net.onnx",
    ]
    assert b"feed (x - 2) / 4" in (project.folder / "net.onnx").read_bytes()
    listed = project.paddle.succeed(*EXPORT, "--input_kinds=x=dense_sequence").stdout
    assert "Output  guess: float32 [batch, x_steps, 3]" in listed


def test_it_names_layers_after_one_that_it_refuses_and_inside_groups(project):
    project.train()
    config = """
from paddle.trainer_config_helpers import *
settings(batch_size=1)
blocks = block_expand_layer(data_layer("x", 16), 2, 2, 2, 2, num_channels=1, name="blocks")
outputs(recurrent_group(lambda row: sampling_id_layer(row, name="draw"), blocks))
"""
    project.paddle.write("group.py", config)
    error = project.paddle.fail(*EXPORT, "--config=group.py")
    assert "the layer type 'blockexpand': in 'blocks'" in error
    assert "the layer type 'sampling_id': in 'draw@" in error


def test_a_failed_export_says_why_and_loses_nothing(project):
    paddle = project.paddle
    project.train()
    earlier = paddle.write("net.onnx", "an earlier export")
    saved = project.files("out/pass-00000")
    for flag, message in {
        "--layers=cost": "the layer type 'multi-class-cross-entropy': in 'cost'",
        "--layers=hiden": "hidden",
        "--input_kinds=x": "expected LAYER=KIND",
        "--input_kinds=z=ids": "unknown input 'z'",
        "--input_kinds=x=idz": "unknown kind 'idz'",
        "--input_kinds=x=ids": "in 'hidden'",
    }.items():
        assert message in paddle.fail(*EXPORT, flag)
    assert "_hidden.w0" in paddle.fail(
        *EXPORT[:2], "--to=onnx", "--output=out/pass-00000/_hidden.w0"
    )
    paddle.write("notes.txt", "notes")
    assert "no ONNX model" in paddle.fail(*EXPORT[:2], "--to=onnx", "--output=notes.txt")
    for _ in range(2):
        paddle.succeed(*EXPORT[:2], "--to=onnx", "--output=net.bin")
    assert earlier.read_text() == "an earlier export"
    assert project.files("out/pass-00000") == saved
