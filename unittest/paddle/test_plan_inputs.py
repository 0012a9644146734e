"""`inspect --plan` finds kinds of input that suit a model without data."""

import pytest

HEAD = """
from paddle.trainer_config_helpers import *
settings(batch_size=2)
x, y = data_layer("x", 4), data_layer("y", 4)

def step(row):
    return fc_layer([row, memory("state", 4, boot_layer=boot)], 4, name="state")

def spread(row, whole):
    return fc_layer([whole, expand_layer(row, expand_as=whole)], 2)
"""


@pytest.mark.parametrize(
    "body",
    [
        "boot = fc_layer(y, 4); out = recurrent_group(step, embedding_layer(x, 4))",
        "boot = last_seq(simple_gru(x, 4)); out = recurrent_group(step, y)",
        "out = recurrent_group(spread, [x, StaticInput(y)])",
        "out = selective_fc_layer(x, 4, select=y)",
    ],
)
@pytest.mark.parametrize("order", ["x, y", "y, x"])
def test_groups_and_sparse_inputs(paddle, body, order):
    paddle.write("net.py", f"{HEAD}\n{body}\ninputs({order})\noutputs(out)")
    done = paddle.succeed("inspect", "--plan", "net.py")
    assert "Inference" in done.stdout and done.stderr == ""
