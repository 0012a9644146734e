"""Validation, early stopping, best.paddle, thresholds, --resume and the progress bar."""

import fcntl
import os
import pty
import re
import shutil
import struct
import subprocess
import termios

import numpy as np
import pytest

VALIDATION = """
validation_data_config { array { layer: "x" file: "vx.npy" } array { layer: "y" file: "vy.npy" } }
"""


def append(project, text):
    project.paddle.write("net.pbtxt", (project.folder / "net.pbtxt").read_text() + text)


def passes(project, save_dir="out"):
    return sorted(path.name for path in (project.folder / save_dir).glob("pass-*"))


def validation(project, log, key):
    return project.figures("\n".join(project.reports(log, "Validation ")), key)


def scored(project, model):
    flags = ["--config=net.pbtxt", "--job=test", f"--init_model_path={model}"]
    return project.figures(project.paddle.succeed("train", *flags).stderr, "AvgCost")[-1]


@pytest.fixture
def overfitting(project):
    """A quarter of the validation labels are noise, so their cost falls and then rises."""
    random = np.random.default_rng(1)
    x = random.normal(size=(60, 6)).astype(np.float32)
    np.save(project.folder / "vx.npy", x)
    np.save(project.folder / "vy.npy", (x[:, :3].argmax(axis=1) + (np.arange(60) < 15)) % 3)
    project.write_config(settings='learning_method: "adam" learning_rate: 0.02 average_window: 0.5')
    append(project, VALIDATION)
    return project


def test_early_stopping_keeps_the_best_averaged_model(overfitting):
    project = overfitting
    append(project, "early_stopping { patience: 2 }")
    log = project.train("--num_passes=50", "--saving_period=2")
    costs = validation(project, log, "cost")
    best = int(np.argmin(costs))
    assert 0 < best == len(costs) - 3 and f"The best pass is {best}," in log
    assert passes(project)[-1] == f"pass-{best + 2:05}"
    test_costs = project.figures("\n".join(project.reports(log, "Test ")), "cost")
    assert scored(project, "out/best.paddle") == test_costs[best]
    assert "Nothing is left" in project.train("--num_passes=50", "--resume")


def test_a_metric_knows_its_direction_and_flags_override_it(overfitting):
    project = overfitting
    append(project, 'early_stopping { metric: "cost" higher_is_better: true }')
    log = project.train("--num_passes=9", "--early_stopping=error", "--patience=0")
    errors = validation(project, log, "error")
    assert len(errors) == 9 and f"The best pass is {np.argmin(errors)}," in log
    log = project.train("--num_passes=9", "--min_delta=5", "--patience=1")
    assert "the highest cost" in log and "Stopping early after pass 1" in log


def test_wrong_settings_fail_before_training(project):
    for flag in ("--early_stopping=cost", "--patience=2"):
        assert "test data never steers" in project.fail(flag)
    append(project, VALIDATION.replace('"v', '"t'))
    project.edit_config(
        "  evaluators", 'evaluators { name: "s" type: "sum" input_layers: "x" }\n  evaluators'
    )
    for flag, message in [
        ("--early_stopping=eror", "did you mean 'error'"),
        ("--early_stopping=s", "expected higher_is_better"),
        ("--patience=-1", "expected 0 or more"),
        ("--keep_checkpoints=-1", "expected 0 or more"),
        ("--decision_threshold=f1", "one of 3 classes"),
        ("--decision_threshold=high", "expected a number, f1"),
        ("--decision_threshold=recall=2", "expected 0 to 1"),
    ]:
        error = project.fail(flag)
        assert message in error and "Pass=" not in error


def test_a_legacy_run_writes_a_model_file_only_if_asked(project):
    project.train()
    assert not (project.folder / "out/best.paddle").exists()
    log = project.train("--save_best", "--num_passes=2")
    assert "will be the latest model" in log
    assert scored(project, "out/best.paddle") == scored(project, "out/pass-00001")


def test_only_the_last_of_its_own_checkpoints_are_kept(project):
    project.train("--num_passes=2")
    append(project, "num_passes: 6 keep_checkpoints: 2")
    project.train("--resume", "--num_passes=6")
    assert passes(project) == ["pass-00000", "pass-00004", "pass-00005"]
    project.paddle.succeed("train", "--config=net.pbtxt", "--save_dir=plain")
    assert passes(project, "plain") == ["pass-00004", "pass-00005"]


@pytest.mark.parametrize("back", [1, 4, 5])
def test_resuming_from_any_checkpoint_gives_the_same_bits(overfitting, back):
    project = overfitting
    flags = ["--patience=2", "--saving_period_by_batches=3"]
    whole = project.train(*flags, "--num_passes=50", "--save_dir=whole", "--resume")
    assert "starts afresh" in whole
    shutil.copytree(project.folder / "whole", project.folder / "out")
    # A part of a pass is saved before the pass.
    in_order = sorted(passes(project), key=lambda name: name + "~")
    for name in in_order[-back:]:
        shutil.rmtree(project.folder / "out" / name)
    rest = project.paddle.succeed("train", "--save_dir=out", "--resume", *flags).stderr
    assert f"Loading parameters from out/{in_order[-back - 1]}\n" in rest and "to 49," in rest
    assert passes(project) == passes(project, "whole")
    assert project.files(f"out/{in_order[-1]}") == project.files(f"whole/{in_order[-1]}")
    models = [(project.folder / run / "best.paddle").read_bytes() for run in ("out", "whole")]
    assert models[0] == models[1]


THRESHOLD_CONFIG = """
from paddle.trainer_config_helpers import *
x, y = columns.read("train.csv", columns.numbers("x"), columns.{label}("y"), validation="held.csv")
settings(batch_size=16, learning_rate=0.02, num_passes=3)
guess = fc_layer(x, y.size, {activation}Activation(), name="guess")
auc_evaluator(guess, y) if {is_single} else None
outputs({cost}(guess, y))
early_stopping("auc" if {is_single} else "cost", patience=0)
decision_threshold()
"""


def saved_threshold(paddle, model):
    text = paddle.succeed("dump_config", model, "--whole").stdout
    return float(re.search(r"decision_threshold {\s+value: (\S+)", text)[1])


def test_a_threshold_is_chosen_on_the_validation_rows(paddle):
    """The probability grows with x, so each threshold is a cut through the sorted rows."""
    random = np.random.default_rng(0)
    for name in ("train.csv", "held.csv"):
        x = np.sort(random.normal(size=200))[::-1]
        y = x + random.normal(size=200) * 0.7 > 1
        paddle.write(
            name, "x,y\n" + "".join(f"{a},{b:d}\n" for a, b in zip(x, y.astype(int), strict=True))
        )
    single = dict(label="label", activation="Softmax", cost="cross_entropy", is_single=True)
    paddle.write("net.py", THRESHOLD_CONFIG.format(**single))
    hits, taken = np.cumsum(y), np.arange(1, 201)
    precision, recall = hits / taken, hits / y.sum()

    for flags, key, expected in [
        (["--decision_threshold=precision=0.8"], "recall", recall[precision >= 0.8].max()),
        (["--decision_threshold=recall=0.9"], "precision", precision[recall >= 0.9].max()),
        ([], "F1", (2 * hits / (taken + y.sum())).max()),
    ]:
        log = paddle.succeed("train", "--config=net.py", "--save_dir=run", *flags).stderr
        lines = re.findall(rf"Decision threshold=(\S+).* {key}=(\S+)", log)
        assert [float(value) for _, value in lines] == pytest.approx([expected] * 3, abs=1e-5)
    assert "the highest __auc_evaluator_0__" in log and "The best pass is 0," in log
    assert saved_threshold(paddle, "run/best.paddle") == pytest.approx(float(lines[0][0]), 1e-5)
    paddle.succeed(
        "merge_model", "--config_file=net.py", "--model_dir=run/pass-00002", "--model_file=m.paddle"
    )
    assert saved_threshold(paddle, "m.paddle") == pytest.approx(float(lines[2][0]), 1e-5)


def test_one_threshold_serves_several_labels(paddle):
    for name in ("train.csv", "held.csv"):
        paddle.write(name, "x,y\n" + "-1,a\n0,a|b\n1,b\n" * 20)
    cost = "multi_binary_label_cross_entropy"
    several = dict(label="labels", activation="Sigmoid", cost=cost, is_single=False)
    paddle.write("net.py", THRESHOLD_CONFIG.format(**several))
    assert "recall=1 F1=1\n" in paddle.succeed("train", "--config=net.py").stderr
    log = paddle.succeed("train", "--config=net.py", "--decision_threshold=0").stderr
    assert "threshold=0 precision=0.666667 recall=1 " in log
    assert saved_threshold(paddle, "output/model/best.paddle") == 0


def test_a_terminal_gets_a_bar_that_leaves_only_the_log_behind(project):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 72, 0, 0))
    command = [project.paddle.binary, *project.words("--num_passes=2")]
    environment = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(command, cwd=project.folder, stderr=theirs, env=environment):
        os.close(theirs)
        output = b""
        with pytest.raises(OSError, match="Input/output"), open(ours, "rb", 0) as terminal:
            while True:
                output += terminal.read(4096)
    rows = [row.split("\r\x1b[K") for row in output.decode().split("\r\n")]
    bars = [erased for row in rows for erased in row[:-1]]
    shape = r"Pass 1 \(2/2\) \[#+ +\]  20% \S+/s \d+:\d\d left  cost=\S+"
    assert any(re.match(shape, bar) for bar in bars) and max(map(len, bars)) < 72
    screen = [row[-1] for row in rows]
    assert screen.pop() == "" and all(re.match(r"[IW]\d", line) for line in screen)
    plain = project.train("--num_passes=2", "--save_dir=plain")
    assert project.reports("\n".join(screen)) == project.reports(plain) and "\x1b" not in plain
