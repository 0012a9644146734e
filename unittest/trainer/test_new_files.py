"""Files that come after training are read as the training files were, or the difference is told."""

import json

import pytest

NETWORK = """
model_config {
  layers { name: "guess" type: "fc" input: "in" active_type: "softmax" }
  layers { type: "cross_entropy" input: ["guess", "out"] }
}
opt_config { batch_size: 8 learning_method: "adam" learning_rate: 0.05 }
"""
TRAIN = "train", "--config=net.pbtxt", "--num_passes=1", "--save_dir=run", "--trainer_count=1"
MODEL = "--model=run/pass-00000"
PLAN = 'type: "category" column: "plan" bag: true'
X_AND_Z = 'type: "numbers" column: ["x", "z"]'


def configure(paddle, name, content, slot, label="y", more="", outside=""):
    (paddle.folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    slots = f'slot {{ name: "in" {slot} }} slot {{ name: "out" type: "label" column: "{label}" }}'
    data = f'data_config {{ file_names: "{name}" {slots} {more} }}'
    paddle.write("net.pbtxt", data + NETWORK + outside)


def train(paddle, *arguments, **options):
    configure(paddle, *arguments, **options)
    return paddle.succeed(*TRAIN).stderr


def predict(paddle, content, *flags):
    """The rows of results, and the log. The file's name tells no format."""
    (paddle.folder / "new").write_bytes(content.encode())
    done = paddle.succeed("predict", MODEL, "--input=new", *flags)
    return done.stdout.splitlines()[1:], done.stderr


def test_utf8_after_another_encoding(paddle):
    content = "plan,y\ncafé,a\ntea,b\n".encode("windows-1252")
    log = train(paddle, "t.csv", content, PLAN, more='format { encoding: "windows-1252" }')
    assert "looks like UTF-8" not in log
    rows, log = predict(paddle, "\ufeffplan\ncafé\n", "--keep=plan")
    assert rows[0].startswith("café,")
    assert "does not know" not in log
    assert "looks like UTF-8" in predict(paddle, "plan\ncafé\n")[1]


def test_whole_numbers_and_unknown_categories(paddle):
    train(paddle, "t.csv", "plan,y\n3,a\n4.0,b\n07,b\n", PLAN)
    rows, log = predict(paddle, "plan\n3\n3.0\n4\n07\n")
    assert rows[0] == rows[1]
    assert "does not know" not in log
    told = "column 'plan': 1 of 2 rows have a value that the model does not know, such as '7'"
    assert told in predict(paddle, "plan,y\n3,a\n7,b\n")[1]
    assert told in paddle.succeed("evaluate", MODEL, "--input=new").stderr


def test_columns_by_position_must_not_shift(paddle):
    slot = 'type: "numbers" column: ["2", "3"]'
    train(paddle, "t.csv", "0,9,2,3\n1,5,4,6\n", slot, label="1")
    whole = predict(paddle, "1,5,4,6\n")[0]
    assert predict(paddle, "1,5,4,\n")[0] == whole
    assert predict(paddle, "5,4,6\n", "--names=2,3,4")[0] == whole
    assert "--names" in paddle.fail("predict", MODEL, "--input=new")


def test_a_last_label_may_be_missing(paddle):
    train(paddle, "t.csv", "9,2,0\n5,4,1\n", 'type: "numbers" column: ["1", "2"]', label="3")
    assert predict(paddle, "5,4\n")[0] == predict(paddle, "5,4,1\n")[0]


@pytest.mark.parametrize("place", ["more", "outside"])
def test_training_files_are_not_for_validation(paddle, place):
    field = "validation" if place == "more" else "validation_data_config"
    held = {place: field + ' { file_names: "./t*.csv" }'}
    configure(paddle, "t.csv", "plan,y\n3,a\n4,b\n", PLAN, **held)
    assert "t.csv is also a training file" in paddle.fail(*TRAIN)


def test_training_files_as_a_test_set(paddle):
    test = 'test_data_config { file_names: "./t.csv" }'
    log = train(paddle, "t.csv", "plan,y\n3,a\n4,b\n", PLAN, outside=test)
    assert "t.csv is also a training file" in log


def test_empty_rows(paddle):
    train(paddle, "t.csv", "x,y\n1,a\n2,b\n", 'type: "numbers" column: "x"')
    rows, log = predict(paddle, "x,id\n1,1\n,\n\nNA,NA\n2,2\n,\n")
    assert len(rows) == 3
    assert "1 row(s) with only empty cells have no result, the first at new, line 3" in log
    assert "empty cells" not in predict(paddle, "x,id\n1,1\n\n2,2\n,\n")[1]
    assert predict(paddle, 'x\n1\n""\n\n2\n')[0] == rows


def test_the_decimal_mark_is_remembered(paddle):
    content = "x\ty\n1.000,50\ta\n12.001,50\tb\n"
    train(paddle, "t.tsv", content, 'type: "numbers" column: "x"')
    assert predict(paddle, "id\tx\na\t9.100\n")[0] == predict(paddle, "x\n9100\n")[0]
    assert predict(paddle, "id\tx\na\t9.5\n")[0] == predict(paddle, "id\tx\na\t9,5\n")[0]


def test_lines_of_text_stay_so(paddle):
    content = "__label__a a great film\n__label__b the film is bad\n"
    train(paddle, "t.txt", content, 'type: "words" column: "text" bag: true', label="label")
    rows = predict(paddle, "great\nthe film is bad\n")[0]
    assert len(rows) == 2
    assert predict(paddle, "id,text\n1,great\n2,the film is bad\n")[0] == rows


def test_a_lone_record_may_lack_a_key(paddle):
    records = [{"x": 1, "z": 2, "y": "a"}, {"x": 3, "z": 5, "y": "b"}]
    train(paddle, "t.jsonl", "\n".join(map(json.dumps, records)), X_AND_Z)
    rows, log = predict(paddle, '{"x": 2}\n')
    assert "lack the key 'z'" in log
    assert rows == predict(paddle, '{"x": 2, "z": null}\n')[0]
    paddle.write("new", '{"other": 2}\n')
    assert "has no column 'x'" in paddle.fail("predict", MODEL, "--input=new")


@pytest.mark.parametrize("rule", ["by_time", "by_group"])
def test_a_star_leaves_out_the_column_of_the_split(paddle, rule):
    content = "day,x,y\n" + "".join(f"{i},{i % 5},{i % 2}\n" for i in range(40))
    split = f'validation {{ share: 0.3 {rule}: "day" }}'
    train(paddle, "t.csv", content, 'type: "numbers" column: "*"', more=split)
    assert len(predict(paddle, "x\n1\n")[0]) == 1
