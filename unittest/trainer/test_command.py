"""Subcommands, flags, and the hand-over to Python."""

import os
import sys

import pytest


def test_version_names_the_original_and_the_options(paddle):
    text = paddle.succeed("version").stdout
    assert "PaddlePaddle 0.11.0, compiled with" in text
    assert "with_gpu: O" in text


def test_no_library_is_loaded_from_the_working_directory(paddle):
    paddle.write("libz.so.1", "no library")
    paddle.succeed("version")


def test_help_shows_only_the_flags_of_its_subcommand(paddle):
    assert "dump_config" in paddle.succeed("--help").stdout
    train = paddle.succeed("train", "--help").stdout
    dump = paddle.succeed("dump_config", "--help").stdout
    assert "--num_passes=100" in train and "--num_passes" not in dump
    assert "--whole" in dump and "--whole" not in train
    assert "flagfile" not in train and "use_mkldnn" not in train


def test_a_missing_or_unknown_subcommand_is_an_error(paddle):
    assert "Usage" in paddle.fail()
    assert "did you mean 'train'" in paddle.fail("trian")
    assert "--config=FILE" in paddle.fail("train")


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--num_pases=2", "did you mean '--num_passes'"),
        ("--flagfile=x", "unknown flag"),
        ("--num_passes=two", "--num_passes is 'two'; expected a whole number"),
        ("--num_passes=0", "expected 1 or more"),
        ("--saving_period=0", "expected 1 or more"),
        ("--start_pass=-1", "expected 0 or more"),
        ("--profile=maybe", "expected true or false"),
        ("--job=tset", "did you mean 'test'"),
        ("--device=tpu", "unknown value 'tpu'"),
        ("--average_test_period=150", "a multiple of --log_period"),
        ("--seed", "--seed needs a value"),
        ("stray", "unexpected word 'stray'"),
    ],
)
def test_a_bad_flag_is_a_plain_error(project, flag, message):
    assert message in project.fail(flag)
    assert not (project.folder / "out").exists()


def test_flags_take_every_gflags_form(project):
    project.train("-num_passes", "3", "--save-only-one", "--nouse_gpu")
    assert project.saved() == ["pass-00002"]


def test_flags_without_effect_are_warned_of(project):
    log = project.train("--use_mkldnn", "--comment", "hi", "--feed_data", "--config_args=a=1")
    for what in ("--use_mkldnn is", "--comment is", "--feed_data is", "'a=1' are"):
        assert f"{what} ignored" in log
    assert "ignored" not in project.train("--use_gpu=false")


def test_the_log_can_be_copied_or_silenced(project):
    log = project.train("--log_dir=logs")
    copy = next((project.folder / "logs").glob("paddle.log.*")).read_text()
    assert project.reports(copy) == project.reports(log) != []
    assert project.train("--minloglevel=1", "--save_dir=quiet") == ""
    assert "out/pass-00000 is from an earlier run" in project.train("--minloglevel=1")


@pytest.fixture
def fake_python(paddle):
    """An environment whose interpreter only shows how it was called."""
    script = f"#!{sys.executable}\nimport os, sys\nprint(sys.argv[1:], os.environ['PYTHONPATH'])\n"
    path = paddle.write("fake-python", script)
    path.chmod(0o755)
    return {**os.environ, "PADDLE_PYTHON": str(path), "PYTHONPATH": "mine"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("net.py", "model_config: int = 1"),
        ("net.conf", "# model_config {\nsave_dir = 'x'"),
        ("net.pbtxt", 'data_config { type: "py2" }'),
    ],
)
def test_a_job_that_needs_python_is_handed_over_silently(paddle, fake_python, name, content):
    paddle.write(name, content)
    words = ["train", f"--config={name}", "--comment=old"]
    done = paddle.succeed(*words, env=fake_python)
    package = os.path.normpath(os.path.realpath(paddle.binary) + "/../../python")
    assert done.stdout == f"{['-P', '-m', 'paddle', *words]} {package}:mine\n"
    assert done.stderr == ""


def test_python_gets_all_cores_though_openmp_binds_threads(paddle, fake_python):
    script = f"#!{sys.executable}\nimport os\nprint(os.sched_getaffinity(0))\n"
    paddle.write("fake-python", script)
    paddle.write("net.py", "")
    done = paddle.succeed("train", "--config=net.py", env=fake_python | {"OMP_PROC_BIND": "true"})
    assert done.stdout == f"{os.sched_getaffinity(0)}\n"


def test_a_text_job_needs_no_python(project):
    environment = {**os.environ, "PADDLE_PYTHON": str(project.folder / "absent")}
    assert "Pass=0" in project.train(env=environment)
    project.paddle.write("net.py", "")
    assert "set PADDLE_PYTHON" in project.fail("--config=net.py", env=environment)


def test_a_python_config_gets_its_arguments(paddle):
    paddle.write(
        "net.py",
        "from paddle.trainer_config_helpers import *\n"
        "outputs(fc_layer(data_layer('x', 4), size=get_config_arg('width', int)))\n",
    )
    assert "size: 17" in paddle.succeed("dump_config", "net.py", "width=17").stdout
