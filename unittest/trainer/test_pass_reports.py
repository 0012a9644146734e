"""What layers report when a pass or a test ends."""

import re

import numpy as np
import pytest

TRAINING = {
    "score": [[9, 0.125], [9, 0.5], [9, 0.25], [9, 0.75]],
    "label": [0, 0, 1, 1],
    "query": [0, 0, 0, 1],
    "weight": [[1], [3], [1], [1]],
    "left": [[1], [0], [2], [0]],
}
TEST = {
    "score": [[9, 0.25], [9, 0.5]],
    "label": [0, 1],
    "query": [1, 1],
    "weight": [[1], [1]],
    "left": [[0], [2]],
}
CONFIG = """
opt_config {{ batch_size: 3 learning_rate: 0.1 }}
data_config {{ {training} }}
test_data_config {{ {test} }}
model_config {{
  layers {{ name: "score" type: "data" size: 2 }}
  layers {{ name: "label" type: "data" size: 2 }}
  layers {{ name: "query" type: "data" size: 2 }}
  layers {{ name: "weight" type: "data" size: 1 }}
  layers {{ name: "left" type: "data" size: 1 }}
  layers {{ type: "fc" size: 1 }}
  layers {{ type: "sum_cost" }}
  layers {{ name: "watcher" type: "{type}" input: {inputs} }}
}}
"""
TRAIN = ["train", "--config=net.pbtxt", "--save_dir=out", "--num_passes=2"]


def write_project(paddle, type, *inputs):
    arrays = {}
    for part, slots in {"training": TRAINING, "test": TEST}.items():
        for name, rows in slots.items():
            kind = np.int64 if name in ("label", "query") else np.float32
            np.save(paddle.folder / f"{part}_{name}.npy", np.array(rows, kind))
        arrays[part] = " ".join(f'array {{ layer: "{s}" file: "{part}_{s}.npy" }}' for s in slots)
    paddle.write("net.pbtxt", CONFIG.format(type=type, inputs=list(inputs), **arrays))


def test_rank_cost_counts_training_and_test_pairs_apart(paddle):
    write_project(paddle, "rank-cost", "left", "weight", "label", "weight")
    run = paddle.succeed(*TRAIN, "--predict_file=rows.txt")
    counts = re.findall(r"calc pos/neg: (.*)", run.stderr)
    assert counts == ["2 pos= 4 neg= 2", "2 pos= 2 neg= 0"] * 2
    assert "--predict_file has no effect" in run.stderr


@pytest.mark.parametrize(
    ("layer", "pattern", "figures", "rows"),
    [
        (
            ["auc-validation", "score", "label", "weight"],
            r"watcher=(\S+)",
            ["0.625", "1"],
            "0.25 0\n0.5 1\n",
        ),
        (
            ["pnpair-validation", "score", "label", "query", "weight"],
            r"pos pair: (\S+) calc total neg pair: (\S+) .*\n.* pos/neg=(\S+)",
            [("1", "2", "0.5"), ("1", "0", "1")],
            "0.25 0 1\n0.5 1 1\n",
        ),
    ],
)
def test_a_validation_layer_reports_each_pass_and_test(paddle, layer, pattern, figures, rows):
    write_project(paddle, *layer)
    log = paddle.succeed(*TRAIN, "--predict_file=rows.txt").stderr
    assert re.findall(pattern, log) == figures * 2
    assert (paddle.folder / "rows.txt").read_text() == rows


def test_a_predict_file_that_cannot_be_written_stops_the_job_at_once(paddle):
    write_project(paddle, "auc-validation", "score", "label")
    log = paddle.fail(*TRAIN, "--predict_file=absent/rows.txt")
    assert "absent/rows.txt" in log
    assert "watcher=" not in log
