"""Starting from a model or from word vectors."""

import gzip

import numpy as np
import pytest

START = "--init_model_path=base/pass-00000"
NORM = ["_norm.w0", "_norm.w1", "_norm.w2", "_norm.wbias"]


@pytest.fixture
def base(project):
    project.write_stateful_config()
    project.train("--save_dir=base")
    return project


def unchanged(project):
    before, after = project.files("base/pass-00000"), project.files("out/pass-00000")
    return sorted(name for name in before if name[0] == "_" and before[name] == after.get(name))


@pytest.mark.parametrize("device", ["cpu", "isolated"])
def test_frozen_layers_keep_their_values_and_statistics(base, device):
    log = base.train(START, "--freeze=no*,_hidden.w0", f"--device={device}")
    assert unchanged(base) == ["_hidden.w0", *NORM]
    assert "Frozen (5): _hidden.w0, _norm.w0" in log and "Loaded (10): " in log


def test_a_frozen_norm_trains_with_its_stored_statistics(base):
    base.edit_config(" drop_rate: 0.3", "")
    base.edit_config("learning_rate: 0.01", "learning_rate: 1e-20")
    base.edit_config('"tx.npy"', '"x.npy"')
    base.edit_config('"ty.npy"', '"y.npy"')
    log = base.train(START, "--freeze=norm")
    assert base.figures(log, "AvgCost") == pytest.approx(base.figures(log, "cost"), abs=1e-5)


def test_a_head_is_replaced_and_the_run_resumes(base):
    base.edit_config('name: "guess" type: "fc" size: 3', 'name: "guess" type: "fc" size: 4')
    base.edit_config('type: "data" size: 3', 'type: "data" size: 4')
    assert "give --replace=_guess.w0,_guess.wbias" in base.fail(START)
    flags = [START, "--replace=guess", "--freeze=*,!guess"]
    log = base.train(*flags)
    assert "replaced by new values (2): _guess.w0, _guess.wbias" in log
    assert len(unchanged(base)) == 8
    base.train(*flags, "--num_passes=2", "--resume")
    base.train(*flags, "--num_passes=2", "--save_dir=whole")
    assert base.files("out/pass-00001") == base.files("whole/pass-00001")


def test_what_cannot_be_meant_is_an_error(base):
    for flags, message in [
        ([START, "--freeze=hiden"], "did you mean 'hidden'"),
        ([START, "--replace=conv*"], "'conv*' matches nothing"),
        ([START, "--freeze=!guess"], "leave no parameter"),
        ([START, "--freeze=guess", "--replace=guess"], "'_guess.w0' is frozen but was never"),
        (["--freeze=hidden"], "'_hidden.w0' is frozen but was never"),
        (["--replace=guess"], "expected an init_model_path"),
    ]:
        assert message in base.fail(*flags)
    base.edit_config('"hidden"', '"renamed"')
    flags = [START, "--load_missing_parameter_strategy=rand"]
    assert "never loaded" in base.fail(*flags, "--freeze=renamed")
    assert "no such parameter (2): _hidden.w0, _hidden.wbias" in base.train(*flags)


TEXT_CONFIG = """
from paddle.trainer_config_helpers import *
text, label = columns.read("{data}", columns.words(), columns.label(), extend_vocabulary=True)
settings(batch_size=4, learning_rate={rate}, num_passes=1)
table = embedding_layer(text, 3, name="table")
guess = fc_layer(pooling_layer(table), label.size, SoftmaxActivation(), name="guess")
outputs(classification_cost(guess, label))
{more}
"""


def train_on_text(paddle, run, more="", data="old.csv", rate=0.1, fails=False):
    paddle.write("old.csv", "text,label\n" + "the good cat,a\nthe bad dog,b\n" * 4)
    paddle.write("new.csv", "text,label\n" + "the good cat,a\nthe owl,c\n" * 4)
    paddle.write("net.py", TEXT_CONFIG.format(data=data, rate=rate, more=more))
    words = ["train", "--config=net.py", f"--save_dir={run}"]
    return paddle.fail(*words) if fails else paddle.succeed(*words).stderr


def exported(paddle, model, output="out.txt"):
    paddle.succeed("export_vectors", model, output)
    header, *rows = map(str.split, (paddle.folder / output).read_text().splitlines())
    assert header == [str(len(rows)), "3"]
    return {word: [float(value) for value in values] for word, *values in rows}


@pytest.mark.parametrize("model", ["base/best.paddle", "base/pass-00000"])
def test_tables_and_heads_grow_with_their_vocabularies(paddle, model):
    train_on_text(paddle, "base")
    paddle.write("vectors.txt", "owl 7 8 9\ncat 1 1 1\n")
    more = f"fine_tune('{model}'); word_vectors(table, 'vectors.txt')"
    log = train_on_text(paddle, "tuned", more, data="new.csv", rate=1e-30)
    assert "from 6 x 3 to 7 x 3: _table.w0" in log and "from 3 x 2 to 3 x 3: _guess.w0" in log
    assert exported(paddle, "tuned/best.paddle") == exported(paddle, model) | {"owl": [7, 8, 9]}
    old, new = (
        np.fromfile(paddle.folder / run / "pass-00000/_guess.w0", np.float32, offset=16)
        for run in ("base", "tuned")
    )
    assert (new.reshape(3, 3)[:, :2] == old.reshape(3, 2)).all() and new[2::3].all()


def test_word_vectors_are_loaded_frozen_and_written_back(paddle):
    lines = "4 3\r\nThe 9 9 9 \r\nthe 1 2 3 \r\n. . . 0 0 0\r\nCAT -0.5 1e-3 0.25\r\n"
    (paddle.folder / "vectors.vec.gz").write_bytes(gzip.compress(lines.encode()))
    log = train_on_text(paddle, "run", "word_vectors(table, 'vectors.vec.gz', freeze=True)")
    assert "for 2 of the 6 words (33.3%)" in log and "Frozen (1): _table.w0" in log
    vectors = exported(paddle, "run/best.paddle")
    assert vectors["the"] == [1, 2, 3] and vectors["cat"] == [-0.5, 0.001, 0.25]
    log = train_on_text(paddle, "again", "word_vectors('table', 'out.txt', freeze=True)")
    assert "(100.0%)" in log and exported(paddle, "again/pass-00000", "again.txt") == vectors


def test_a_text_config_loads_vectors_by_a_dictionary(project):
    np.save(project.folder / "x.npy", np.arange(40) % 3)
    np.save(project.folder / "tx.npy", np.arange(20) % 3)
    project.write_config('layers { type: "mixed" size: 3 inputs { proj_conf { type: "table" } } }')
    project.edit_config('name: "x" type: "data"', 'name: "x" type: "data" size: 3')
    project.edit_config("opt_config", 'word_vectors { file: "v.txt" freeze: true }\nopt_config')
    assert "expected a dict_file" in project.fail()
    project.edit_config("freeze: true", 'freeze: true dict_file: "words.txt"')
    project.paddle.write("words.txt", "one\t10\ntwo\t5\nthree\t1\n")
    for text, message in [
        ("one 1 2\n", "v.txt:1: the line has 2 numbers; expected a word and 3"),
        ("one 1 2 3\nten 1 2 3 4\n", "v.txt:2: the line has 4 numbers"),
        ("5 300\n", "size 300; expected 3"),
        ("two 1 nan 3\n", "expected a finite number"),
        ("ten 1 2 3\n", "none of its 1 vectors"),
    ]:
        project.paddle.write("v.txt", text)
        assert message in project.fail()
    project.paddle.write("v.txt", "two 1 2 3\n")
    project.train()
    assert exported(project.paddle, "out/pass-00000")["two"] == [1, 2, 3]
