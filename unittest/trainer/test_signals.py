"""Signals. A run that logs each batch cannot get far ahead of the test that reads its log."""

import contextlib
import re
import signal
import subprocess

import pytest


@contextlib.contextmanager
def running(project, flags, until):
    """Yields the process, and its log so far, once that has a line with `until` in it."""
    command = [project.paddle.binary, *project.words(*flags)]
    with subprocess.Popen(
        command, cwd=project.folder, stderr=subprocess.PIPE, text=True, pipesize=4096
    ) as child:
        try:
            log = ""
            while until not in (line := child.stderr.readline()):
                assert line, log
                log += line
            yield child, log + line
        finally:
            child.kill()


def interrupt(project, flags, until, number=signal.SIGINT):
    """The log of the stopped run, and the flags that it says will continue it."""
    with running(project, flags, until) as (child, log):
        child.send_signal(number)
        log += child.stderr.read()
        assert child.wait() == 128 + number, log
    return log, re.search("repeat the command with (.*)", log)[1].split()


@pytest.fixture
def flags(project):
    project.write_data(training=6000)
    project.write_stateful_config(batch_size=4)
    return ["--num_passes=2", "--log_period=2", "--trainer_count=1"]


@pytest.mark.parametrize(
    ("number", "until", "stopped_in"),
    [(signal.SIGINT, " Batch=10 ", 0), (signal.SIGTERM, "Saving parameters", 1)],
)
def test_an_interrupted_run_continues_to_the_same_bits(project, flags, number, until, stopped_in):
    whole = project.train(*flags, "--save_dir=whole")
    first, more = interrupt(project, flags, until, number)
    assert more == [f"--start_pass={stopped_in}", f"--num_passes={2 - stopped_in}"]
    assert project.saved()[-1] == f"pass-0000{stopped_in}-interrupted"
    rest = project.train(*flags, *more)
    assert project.reports(first + rest) == project.reports(whole)
    assert project.files("out/pass-00001") == project.files("whole/pass-00001")
    assert project.saved() == ["pass-00000", "pass-00001"]


def test_a_run_from_an_initial_model_survives_two_interruptions(project, flags):
    project.train("--save_dir=initial", "--trainer_count=1")
    flags += ["--init_model_path=initial/pass-00000", "--save_only_one"]
    project.train(*flags, "--save_dir=whole")
    _, more = interrupt(project, flags, " Batch=")
    _, more = interrupt(project, flags + more, " Batch=")
    project.train(*flags, *more)
    assert project.files("out/pass-00001") == project.files("whole/pass-00001")
    assert project.saved("initial") == ["pass-00000"]


def test_a_test_in_progress_is_given_up(project):
    project.write_data(test=4000)
    project.write_stateful_config()
    project.train("--num_passes=2", "--save_dir=whole", "--show_layer_stat")
    flags = ["--num_passes=2", "--show_layer_stat"]
    log, more = interrupt(project, flags, "Pass=0")
    assert "Test samples" not in log
    project.train(*flags, *more)
    assert project.files("out/pass-00001") == project.files("whole/pass-00001")


def test_a_pass_cannot_continue_in_batches_of_another_size(project, flags):
    _, more = interrupt(project, flags, " Batch=")
    project.edit_config("batch_size: 4", "batch_size: 5")
    assert "the data or batch_size has changed" in project.fail(*flags, *more)
    assert project.saved() == ["pass-00000-interrupted"]


def test_the_checkpoint_is_saved_when_the_reader_of_the_log_is_gone(project, flags):
    with running(project, flags, " Batch=") as (child, _):
        child.send_signal(signal.SIGINT)
        child.stderr.close()
        assert child.wait() == 128 + signal.SIGINT
    assert project.saved() == ["pass-00000-interrupted"]


STUCK_PROVIDER = """
import sys, threading
from paddle.trainer.PyDataProvider2 import *

@provider(input_types={"x": dense_vector(6), "y": integer_value(3)})
def process(settings, name):
    print("stuck", file=sys.stderr, flush=True)
    threading.Event().wait()
    yield
"""


def test_a_second_signal_ends_a_run_that_cannot_stop(project):
    project.paddle.write("stuck.py", STUCK_PROVIDER)
    project.edit_config('"x" type: "data"', '"x" type: "data" size: 6')
    project.edit_config(
        'data_config { array { layer: "x" file: "x',
        'data_config { type: "py2" file_names: "any" load_data_module: "stuck" '
        'load_data_object: "process" } #',
    )
    with running(project, [], "stuck") as (child, _):
        for _ in range(100):
            child.send_signal(signal.SIGTERM)
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(0.3)
        assert child.returncode == -signal.SIGTERM
