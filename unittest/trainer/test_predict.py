"""paddle init, predict and evaluate."""

import csv
import io
import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
ADAM = 'opt_config { batch_size: 16 learning_method: "adam" learning_rate: 0.05 }\n'
MODEL = "--model=run/best.paddle"


def table(paddle, name, header, rows):
    with open(paddle.folder / name, "w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def train(paddle, config, passes=8, name="net.pbtxt"):
    if config:
        paddle.write(name, config)
    flags = f"--num_passes={passes}", "--save_dir=run", "--saving_period=99", "--trainer_count=1"
    return paddle.succeed("train", f"--config={name}", *flags).stderr


def predict(paddle, *flags, **options):
    return list(csv.DictReader(io.StringIO(paddle.succeed("predict", *flags, **options).stdout)))


def evaluate(paddle, *flags):
    return json.loads(paddle.succeed("evaluate", MODEL, "--json", *flags).stdout)


def column(rows, name):
    return [row[name] for row in rows]


@pytest.fixture
def signs(paddle):
    """A model that tells the sign of x. Its second head alone reads `other`."""
    rows = [(x, x % 3, "up" if x > 0 else "=down") for x in range(-32, 33) if x]
    table(paddle, "train.csv", ["x", "other", "sign"], rows)
    config = """
    data_config {
      file_names: "train.csv"
      slot { type: "numbers" column: "x" }
      slot { type: "numbers" column: "other" }
      slot { type: "label" column: "sign" }
    }
    model_config {
      layers { name: "unused" type: "fc" size: 2 input: "other" }
      layers { name: "hidden" type: "fc" size: 3 input: "x" }
      layers { name: "guess" type: "fc" active_type: "softmax" }
      layers { type: "cross_entropy" input: ["guess", "sign"] }
      evaluators { name: "error" type: "classification_error" input_layers: ["guess", "sign"] }
    }
    decision_threshold { value: 0.999999 }
    """
    train(paddle, config + ADAM, passes=3)
    return paddle


def test_classes_in_every_format(signs):
    names = ["-3.5", "=1+1", "+1-555", "a,\nb", "@x"]
    table(signs, "new.csv", ["X", "name"], zip([-20, 20, -9, 9, 1], names, strict=True))
    flags = MODEL, "--input=new.csv", "--threshold=0.5"
    rows = predict(signs, *flags, "--keep=NAME")
    assert list(rows[0]) == ["name", "prediction", "probability_=down", "probability_up"]
    assert column(rows, "name") == ["-3.5", "'=1+1", "'+1-555", "a,\nb", "'@x"]
    assert column(rows, "prediction")[:4] == ["'=down", "up", "'=down", "up"]

    signs.succeed("predict", *flags, "--keep=*", "--output=out.jsonl")
    lines = [json.loads(line) for line in (signs.folder / "out.jsonl").open()]
    assert column(lines, "name") == names and lines[0]["prediction"] == "=down"
    signs.succeed("predict", *flags, "--output=out.npy")
    up = [float(value) for value in column(rows, "probability_up")]
    assert np.load(signs.folder / "out.npy")[:, 1] == pytest.approx(up)

    assert predict(signs, "--model=run/pass-00002", "new.csv", "--top_k=1")[1]["class_1"] == "up"
    assert predict(signs, "--model=run", input="x\n1\n")[0]["prediction"] == "'=down"  # as saved
    assert list(predict(signs, *flags, "--layers=hidden")[0]) == [f"hidden_{i}" for i in range(3)]
    assert "no column 'other'" in signs.fail("predict", *flags, "--layers=unused")
    assert "did you mean 'hidden'" in signs.fail("predict", *flags, "--layers=hiden")

    figures = evaluate(signs, "--input=train.csv")
    assert figures["samples"] == 64 and figures["error"] < 0.1
    assert figures["threshold"] == pytest.approx(0.999999) and figures["threshold.recall"] < 1


def test_bad_rows_and_the_output_file(signs):
    text = "id,x\n" + "".join(f"{i},{'oops' if i == 5 else i % 7}\n" for i in range(90_000))
    signs.write("a.csv", text.replace("\n70000,", "\n70000,1,"))
    signs.write("b.csv", "x,id\n1,last\n")
    old = signs.write("out.txt", "old")
    flags = "predict", MODEL, "--input=?.csv", "--keep=id"
    assert "a.csv, line 7, column 'x'" in signs.fail(*flags, "--output=out.txt")
    assert old.read_text() == "old" and not list(signs.folder.glob(".paddle*"))
    assert "is an input" in signs.fail(*flags, "--output=./b.csv")
    assert "is the model" in signs.fail(*flags, "--output=run/best.paddle", "--output_format=csv")

    assert "2 bad rows" in signs.succeed(*flags, "--output=out.txt", "--max_bad_rows=2").stderr
    lines = old.read_text().splitlines()[1:]
    assert (lines[5], lines[70000]) == ("5,,,", ",,,")
    ids = [line.partition(",")[0] for line in lines]
    assert ids == [*("" if i == 70000 else str(i) for i in range(90_000)), "last"]


def test_a_scaled_target_and_several_labels(paddle):
    rows = [(x, 1000 + 50 * x, "a|b" if x > 0 else "b") for x in range(-32, 33) if x]
    table(paddle, "train.csv", ["x", "price", "tags"], rows)
    config = """
    data_config {
      file_names: "train.csv"
      slot { type: "numbers" column: "x" }
      slot { type: "target" column: "price" scale: "standard" }
      slot { type: "labels" column: "tags" }
    }
    model_config {
      layers { name: "amount" type: "fc" input: "x" }
      layers { type: "square_error" input: ["amount", "price"] }
      layers { name: "each" type: "fc" input: "x" active_type: "sigmoid" }
      layers { type: "multi_binary_label_cross_entropy" input: ["each", "tags"] }
    }
    """
    train(paddle, config + ADAM, passes=25)
    got = predict(paddle, MODEL, "train.csv")
    errors = np.array(column(got, "price_prediction"), float) - [row[1] for row in rows]
    assert np.abs(errors).max() < 100
    assert (got[0]["tags_prediction"], got[-1]["tags_prediction"]) == ("b", "a|b")
    assert evaluate(paddle, "train.csv")["price.mae"] == pytest.approx(
        np.abs(errors).mean(), abs=0.01
    )


def test_tags_come_from_the_crf(paddle):
    paddle.write("train.conll", "the B-NP\nwheel I-NP\nturns O\n\nturns O\n\n" * 20)
    config = """
    data_config {
      file_names: "train.conll"
      slot { type: "list" column: "word" }
      slot { type: "tags" }
    }
    model_config {
      layers {
        name: "scores" type: "mixed"
        inputs { input_layer_name: "word" proj_conf { type: "table" } }
      }
      layers { type: "crf" input: ["scores", "tag"] }
    }
    """
    train(paddle, config + ADAM)
    paddle.write("new.conll", "turns\n\nthe\nwheel\n")
    rows = predict(paddle, MODEL, "new.conll", "--keep=word")
    assert [list(row.values()) for row in rows] == [["turns", "O"], ["the wheel", "B-NP I-NP"]]
    assert np.shape(
        json.loads(predict(paddle, MODEL, "new.conll", "--layers=scores")[1]["scores"])
    ) == (2, 3)


GENERATOR = """
from paddle.trainer_config_helpers import *

slots = columns.category("n"), *columns.target_text("reply")
number, before, reply = columns.read("train.csv", *slots)
settings(batch_size=16, learning_rate=0.05, learning_method=AdamOptimizer())
source = embedding_layer(number, 8, param_attr=ParamAttr(name="numbers"))

def step(source, word):
    state = fc_layer([source, word, memory("state", 16)], 16, name="state")
    return fc_layer(state, reply.size, SoftmaxActivation(), name="next")

if get_config_arg("search", bool, False):
    word = GeneratedInput(reply.size, "words", 8)
    given = [StaticInput(source), word]
    outputs(beam_search(step, given, 0, 1, 2, 9, name="loop", keep_finished=True))
else:
    words = embedding_layer(before, 8, param_attr=ParamAttr(name="words"))
    outputs(cross_entropy(recurrent_group(step, [StaticInput(source), words], name="loop"), reply))
"""


def test_text_is_generated_with_or_without_a_search(paddle):
    replies = {"1": "one", "22": "twenty two", "101": "one hundred and one"}
    table(paddle, "train.csv", ["n", "reply"], [*replies.items()] * 32)
    train(paddle, GENERATOR, name="net.py")
    table(paddle, "new.csv", ["n"], [[n] for n in replies])
    for flags in [[], ["--beam_size=3"], ["--config=net.py", "--config_args=search=1"]]:
        assert column(predict(paddle, MODEL, "new.csv", *flags), "prediction") == [
            *replies.values()
        ]
    states = predict(paddle, MODEL, "train.csv", "--layers=state@loop")[1]["state@loop"]
    assert np.shape(json.loads(states)) == (3, 16)


def test_lines_of_text_keep_their_first_word(paddle):
    paddle.write("train.txt", "pos good old film\nneg bad old film\n" * 30)
    paddle.succeed("init", "train.txt", "--input_format=text", "--output=net.pbtxt")
    train(paddle, None, passes=20)
    for text in ["good old film\nbad old film\n", "neg good old film\nneg bad old film\n"]:
        assert column(predict(paddle, MODEL, input=text), "prediction") == ["pos", "neg"]


def test_a_model_without_columns_takes_arrays(paddle):
    x = np.linspace(90, 110, 64, dtype="f4").reshape(64, 1)
    np.save(paddle.folder / "x.npy", x)
    np.save(paddle.folder / "y.npy", (x[:, 0] > 100).astype("i8"))
    config = """
    data_config { array { layer: "x" file: "x.npy" mean: 100 } array { layer: "y" file: "y.npy" } }
    model_config {
      layers { name: "y" type: "data" size: 2 }
      layers { name: "x" type: "data" }
      layers { name: "guess" type: "fc" size: 2 active_type: "softmax" }
      layers { type: "cross_entropy" input: ["guess", "y"] }
    }
    save_best: true
    """
    train(paddle, config + ADAM)
    assert column(predict(paddle, MODEL, "x.npy"), "prediction")[::63] == ["0", "1"]
    assert evaluate(paddle, "--input=x=x.npy,y=y.npy")["cost"] < 0.3
    paddle.write("raw.csv", "x\n1\n")
    assert "cannot read raw rows" in paddle.fail("predict", MODEL, "raw.csv")


ODD = "a\"\\\n{b}'; raise SystemExit #"


@pytest.mark.parametrize("output", ["net.py", "net.pbtxt"])
def test_init_tells_the_columns_apart(paddle, output):
    chance = np.random.default_rng(1)
    header = ["row", ODD, "income", "zip", "day", "note", "same", "price"]
    rows = [
        [
            i,
            x,
            round(1.5 ** (i % 31), 2),
            i % 7 * 1000,
            f"2024-0{i % 9 + 1}-15",
            f"a b {i}",
            1,
            500 + 90 * x,
        ]
        for i, x in enumerate(chance.normal(size=300).round(2))
    ]
    rows[7][-1] = ""
    table(paddle, 'my "data".csv', header, rows)
    command = "init", 'my "data".csv', f"--output={output}"
    assert "did you mean 'price'" in paddle.fail(*command, "--target=prise")
    paddle.succeed(*command, "--target=Price")
    assert "--force" in paddle.fail(*command, "--target=price")
    assert '"row": it numbers the rows' in (paddle.folder / output).read_text()

    train(paddle, None, passes=10, name=output)
    whole = paddle.succeed("dump_config", "run/best.paddle", "--whole").stdout
    slots = dict(re.findall(r'name: "(\w+)"\s+type: "\w+"\s+column: "(\w+)', whole))
    kinds = {"numbers": "a", "skewed": "income", "categories": "zip", "months": "day"}
    assert slots == {**kinds, "words": "note", "target": "price"}
    assert evaluate(paddle, 'my "data".csv')["rmse"] < 30


def test_the_tutorial(paddle):
    commands = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    (paddle.folder / "configs").symlink_to(ROOT / "configs")
    path = f"{Path(paddle.binary).parent}:{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-ec", "".join(commands)],
        cwd=paddle.folder,
        env={**os.environ, "PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert float(re.search(r"^auc +(\S+)", done.stdout, re.MULTILINE)[1]) > 0.8
    folder = paddle.folder / "output/churn"
    assert len((folder / "scores.csv").read_text().splitlines()) == 101
    assert (folder / "run/report.html").exists() and (folder / "comparison.html").exists()


def test_the_image_example(paddle):
    for i in range(40):
        half = [" " * 32, "~" * 32][:: 1 if i % 2 else -1]
        paddle.write(
            f"pictures/{'low' if i % 2 else 'high'}/{i}.pgm", "P5 8 8 255\n" + "".join(half)
        )
    config = ROOT / "configs/image_folder/config.py"
    paddle.succeed("train", f"--config={config}", "--config_args=size=8", "--save_dir=run")
    rows = predict(paddle, MODEL, "pictures", "--keep=label")
    assert len(rows) == 40 and column(rows, "prediction") == column(rows, "label")
