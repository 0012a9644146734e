"""Easy mistakes lose no file, and give no wrong result without a word."""

import json

import pytest

CONFIG = """
data_config {
  file_names: "part-*.csv"
  slot { type: "words" column: "text" }
  slot { type: "label" column: "y" }
  validation { file_names: "held.csv" }
}
test_data_config { files: "test.list" }
model_config {
  layers { name: "table" type: "embedding" size: 2 input: "text" }
  layers { name: "mean" type: "average" }
  layers { name: "head" type: "fc" active_type: "softmax" }
  layers { type: "cross_entropy" input: ["head", "y"] }
}
word_vectors { file: "vectors.txt" }
opt_config { batch_size: 8 learning_rate: 0.01 }
"""
DATA = "part-1.csv", "held.csv", "test.csv"
TRAIN = "train", "--config=net.pbtxt", "--trainer_count=1", "--save_dir=run", "--num_passes=1"


def write_rows(paddle, rare, common):
    for name in DATA:
        paddle.write(name, "text,y\n" + f"odd one,{rare}\n" * 2 + f"usual one,{common}\n" * 6)


@pytest.fixture
def shop(paddle):
    write_rows(paddle, "fraud", "ok")
    paddle.write("test.list", "test.csv\n")
    paddle.write("vectors.txt", "odd 1 2\n")
    paddle.write("new.csv", "text,prediction\nodd,old\n")
    paddle.write("net.pbtxt", CONFIG)
    return paddle


def test_no_output_replaces_what_the_model_came_from(shop):
    shop.succeed(*TRAIN)
    for name in (*DATA, "test.list", "vectors.txt", "run/best.paddle"):
        before = (shop.folder / name).read_bytes()
        for command in (
            ["predict", "--model=run", "new.csv", "--output_format=csv", f"--output={name}"],
            ["export_vectors", "run", name],
            ["report", "run", f"--output={name}"],
        ):
            assert "expected another file for the output" in shop.fail(*command)
        assert (shop.folder / name).read_bytes() == before

    for name in (*DATA, "test.list"):
        (shop.folder / name).unlink()
    older = shop.write("out.txt", "older")
    shop.succeed("export_vectors", "run", "out.txt", "--glove")
    assert "\nodd " in older.read_text()


def test_a_page_of_the_users_is_kept(shop):
    shop.write("run/report.html", "mine")
    assert "it is now run/report.1.html" in shop.succeed(*TRAIN).stderr
    shop.succeed(*TRAIN)
    assert [path.read_text() for path in shop.folder.glob("run/report.*.html")] == ["mine"]


def test_a_kept_column_gives_way_to_a_result(shop):
    shop.succeed(*TRAIN)
    done = shop.succeed("predict", "--model=run", "new.csv", "--keep=*", "--output_format=jsonl")
    row = json.loads(done.stdout)
    assert row["input_prediction"] == "old" and row["prediction"] in ("fraud", "ok")


def test_the_threshold_names_its_class(shop):
    log = shop.succeed(*TRAIN, "--decision_threshold=recall=0.8").stderr
    assert "for class 'ok'" in log and "commoner class" in log
    shop.write("net.pbtxt", CONFIG.replace('column: "y"', 'column: "y" positive: "fraud"'))
    log = shop.succeed(*TRAIN, "--decision_threshold=recall=0.8").stderr
    assert "for class 'fraud'" in log and "commoner class" not in log


def test_the_newest_run_is_resumed(shop):
    shop.succeed(*TRAIN, "--num_passes=5", "--keep_checkpoints=2")
    assert "pass-00004 is from an earlier run" in shop.succeed(*TRAIN, "--num_passes=2").stderr
    log = shop.succeed(*TRAIN, "--num_passes=6", "--resume").stderr
    assert "Loading parameters from run/pass-00001\n" in log
    assert not (shop.folder / "run/resume.checkpoint").exists()


def test_a_head_for_other_classes_is_not_loaded(shop):
    shop.succeed(*TRAIN)
    tune = *TRAIN, "--save_dir=tuned", "--init_model_path=run"
    assert "Loading parameters from run/best.paddle" in shop.succeed(*tune).stderr
    write_rows(shop, "cat", "dog")
    hint = shop.fail(*tune).split()[-1]
    assert hint == "--replace=_head.w0,_head.wbias"
    assert "Loaded (1): _table" in shop.succeed(*tune, hint).stderr


@pytest.mark.parametrize("cell", ["unknown", "$12.50", "45%"])
def test_init_points_at_what_spoils_numbers(paddle, cell):
    rows = [f"{i % 7},{i * 1.5 if i % 10 else cell},{['pos', 'neg'][i % 2]}\n" for i in range(100)]
    paddle.write("rows.csv", "x,income,label\n" + "".join(rows))
    done = paddle.succeed("init", "rows.csv")
    for text in (done.stdout, done.stderr):
        assert f'10% of its cells, such as "{cell}"' in text
    assert "positive=" not in done.stdout


@pytest.mark.parametrize("config", ["net.py", "net.pbtxt"])
def test_init_takes_na_among_numbers_for_no_label(paddle, config):
    rows = [f"{i % 7},{i % 2 if i % 9 else 'NA'}\n" for i in range(100)]
    paddle.write("rows.csv", "x,label\n" + "".join(rows))
    paddle.succeed("init", "rows.csv", f"--output={config}")
    paddle.succeed(*TRAIN, f"--config={config}")
    scores = paddle.succeed("predict", "--model=run", input="x\n1\n").stdout
    assert scores.startswith("prediction,probability_0,probability_1\n")
