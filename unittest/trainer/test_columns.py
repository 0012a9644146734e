"""Configs whose data is the columns of a user's own files."""

import random
import re

import numpy as np
import pytest

TEXT = """\
data_config {
  file_names: "train.csv"
  slot { type: "numbers" column: "minutes" }
  slot { type: "category" column: "plan" bag: true }
  slot { type: "label" column: "churned" balance: true }
}
test_data_config { file_names: "test.csv" }
opt_config { batch_size: 16 learning_method: "adam" learning_rate: 0.1 }
model_config {
  layers { name: "guess" type: "fc" input: ["minutes", "plan"] active_type: "softmax" }
  layers { type: "cross_entropy" input: ["guess", "churned"] }
  evaluators { name: "error" type: "classification_error" input_layers: ["guess", "churned"] }
}
"""

PYTHON = """\
from paddle.trainer_config_helpers import *

*features, churned = columns.read(
    "train.csv",
    columns.numbers("minutes"),
    columns.category("plan", bag=True),
    columns.label("churned", balance=True),
    test="test.csv",
)
settings(batch_size=16, learning_rate=0.1, learning_method=AdamOptimizer())
guess = fc_layer(features, churned.size, SoftmaxActivation(), name="guess")
classification_error_evaluator(guess, churned, name="error")
outputs(cross_entropy(guess, churned))
"""

STREAMING = """\
data_config {
  file_names: "-" format { type: "vw" }
  slot { type: "features" hash: 64 } slot { type: "binary" }
}
opt_config { batch_size: 8 learning_rate: 0.1 }
model_config {
  layers { name: "guess" type: "fc" active_type: "softmax" }
  layers { type: "cross_entropy" input: ["guess", "label"] }
}
"""
LINES = "".join(f"{(-1) ** i} | word{i % 4} other{i % 7}\n" for i in range(50))


def customers(count, plans=("basic", "plus")):
    draw = random.Random(count)
    rows = [(draw.randrange(900), draw.choice(plans)) for _ in range(count)]
    lines = [f"{used},{plan},{'yes' if used < 300 else 'no'}\n" for used, plan in rows]
    return "minutes,plan,churned\n" + "".join(lines)


def last_error(log):
    return float(re.findall(r"\berror=([\d.e-]+)", log)[-1])


@pytest.fixture(params=["churn.pbtxt", "churn.py"])
def config(request, paddle):
    paddle.write("train.csv", customers(200))
    paddle.write("test.csv", customers(50, ("basic", "unseen")))
    paddle.write(request.param, PYTHON if request.param.endswith(".py") else TEXT)
    return request.param


def train(paddle, config, *flags, **options):
    return paddle.succeed("train", f"--config={config}", *flags, **options).stderr


def test_values_that_differ_only_in_case_are_pointed_out(paddle, config):
    paddle.write("train.csv", customers(200, ("basic", "basic", "Basic")))
    assert "keeps 'basic' and 'Basic' apart" in train(paddle, config, "--num_passes=1")


def test_a_model_learns_resumes_and_outlives_its_training_file(paddle, config):
    assert last_error(train(paddle, config, "--save_dir=whole", "--num_passes=3")) < 0.15
    train(paddle, config, "--save_dir=parts", "--num_passes=1")
    log = train(paddle, config, "--save_dir=parts", "--start_pass=1", "--num_passes=2")
    assert "Fitted" not in log
    whole, parts = (paddle.folder / run / "pass-00002/_guess.w1" for run in ("whole", "parts"))
    assert whole.read_bytes() == parts.read_bytes()

    (paddle.folder / "train.csv").unlink()
    merge = ("--model_dir=whole/pass-00002", "--model_file=churn.paddle")
    paddle.succeed("merge_model", f"--config_file={config}", *merge)
    assert re.search(r"plan +data +3", paddle.succeed("inspect", "churn.paddle").stdout)
    scores = [
        last_error(paddle.succeed("train", "--job=test", f"--init_model_path={model}").stderr)
        for model in ("churn.paddle", "whole/pass-00002")
    ]
    assert scores[0] == scores[1] < 0.15


def test_a_bad_row_stops_the_run_unless_it_is_allowed(paddle, config):
    paddle.write("train.csv", customers(200) + "lots,basic,no\n")
    error = paddle.fail("train", f"--config={config}")
    assert all(part in error for part in ("train.csv, line 202", "minutes", "lots"))
    log = train(paddle, config, "--max_bad_rows=1", "--num_passes=1", "--save_dir=run")
    assert "samples=200" in log
    assert "train.csv, line 202" in log


def test_the_flag_also_allows_bad_rows_in_validation_and_test_files(paddle):
    paddle.write("train.csv", customers(20))
    paddle.write("test.csv", customers(9) + "lots,basic,no\n")
    paddle.write("churn.pbtxt", TEXT + 'validation_data_config { file_names: "test.csv" }')
    log = train(paddle, "churn.pbtxt", "--max_bad_rows=1", "--num_passes=1")
    assert log.count(" samples=9 ") == 2


def test_a_dumped_config_holds_what_was_fitted(paddle):
    paddle.write("train.csv", customers(20))
    paddle.write("churn.pbtxt", TEXT)
    dumped = paddle.succeed("dump_config", "churn.pbtxt", "--whole").stdout
    (paddle.folder / "train.csv").unlink()
    paddle.write("whole.pbtxt", dumped)
    assert paddle.succeed("dump_config", "whole.pbtxt", "--whole").stdout == dumped


def test_an_error_names_its_own_line_past_the_implied_data_layers(paddle):
    paddle.write("train.csv", customers(20))
    paddle.write("churn.pbtxt", TEXT.replace('"cross_entropy"', '"cross_entropie"'))
    assert "churn.pbtxt:11:" in paddle.fail("inspect", "churn.pbtxt")


def test_standard_input_is_read_once_and_then_from_the_cache(paddle):
    paddle.write("stream.pbtxt", STREAMING)
    log = train(paddle, "stream.pbtxt", "--save_dir=run", "--num_passes=2", input=LINES)
    assert len(re.findall(r"Pass=\d .*samples=50", log)) == 2
    assert "temporary" not in log

    paddle.write("stream.pbtxt", STREAMING.replace('"-"', '"-" cache: false'))
    assert "only once" in paddle.fail("train", "--config=stream.pbtxt", input=LINES)
    paddle.write("stream.pbtxt", STREAMING.replace("hash: 64", ""))
    assert "samples=50" in train(paddle, "stream.pbtxt", "--num_passes=1", input=LINES)


def test_a_folder_of_pictures_gives_the_image_its_shape(paddle):
    for i in range(12):
        path = paddle.write(f"pets/{('cat', 'dog')[i % 2]}/{i}.pgm", "")
        side = 4 if i < 9 else 6
        pixels = np.full((side, 2 * side), 200 * (i % 2), np.uint8)
        path.write_bytes(f"P5 {2 * side} {side} 255\n".encode() + pixels.tobytes())
    paddle.write(
        "pets.pbtxt",
        """data_config { file_names: "pets" slot { type: "image" } slot { type: "label" } }
        opt_config { batch_size: 4 learning_rate: 0.1 }
        model_config {
          layers { name: "guess" type: "fc" active_type: "softmax" }
          layers { type: "cross_entropy" input: ["guess", "label"] }
          evaluators { name: "error" type: "classification_error" input_layers: ["guess", "label"] }
        }""",
    )
    assert "1 x 4 x 8" in paddle.succeed("inspect", "pets.pbtxt").stdout
    assert last_error(train(paddle, "pets.pbtxt", "--num_passes=2")) == 0


def test_a_tagger_needs_no_sizes(paddle):
    paddle.write("train.conll", "The DT B-NP\ncat NN I-NP\nsat VB B-VP\n. . O\n\n" * 20)
    paddle.write(
        "tagger.pbtxt",
        """data_config {
          file_names: "train.conll" slot { type: "list" column: "word" } slot { type: "tags" }
        }
        opt_config { batch_size: 4 learning_method: "adam" learning_rate: 0.1 }
        model_config {
          layers { name: "guess" type: "embedding" active_type: "softmax" }
          layers { name: "best" type: "maxid" }
          layers { type: "cross_entropy" input: ["guess", "tag"] }
          evaluators { name: "f1" type: "chunk" input_layers: ["best", "tag"] }
        }""",
    )
    assert "f1=1 true_chunks=40" in train(paddle, "tagger.pbtxt", "--num_passes=5")


def test_python_feeds_a_query_that_only_an_evaluator_reads(paddle):
    paddle.write("train.svm", "".join(f"{i % 2} qid:{i // 4} 1:{i % 2} 2:1\n" for i in range(40)))
    paddle.write(
        "rank.py",
        """from paddle.trainer_config_helpers import *
x, y, query, _ = columns.read(
    "train.svm",
    columns.features(), columns.target(), columns.query(), columns.label(name="unused"),
)
Settings(batch_size=8, learning_rate=0.02, algorithm="sgd", save_dir="named_late")
score = fc_layer(x, 1, LinearActivation())
ndcg_evaluator(score, y, query_id=query, name="ndcg")
outputs(square_error_cost(score, y))
""",
    )
    assert "ndcg=1" in train(paddle, "rank.py", "--num_passes=2")
    assert "Pass=2" in train(paddle, "rank.py", "--start_pass=2", "--num_passes=1")
