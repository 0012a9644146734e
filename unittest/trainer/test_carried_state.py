"""--prev_batch_state, on a context projection that reads one long text in pieces."""

import shutil

import pytest

CONFIG = """\
from paddle.trainer_config_helpers import *
define_py_data_sources2(["train"], ["test"], "pieces", "process")
settings(1, 0.1, model_average=ModelAverage(0.5))
window = mixed_layer(input=context_projection(fc_layer(data_layer("x", 1), 2), 3, -2))
outputs(square_error_cost(fc_layer(window, 1), data_layer("y", 1)))
"""
PROVIDER = """\
import math
from paddle.trainer.PyDataProvider2 import *

@provider(input_types=[dense_vector_sequence(1)] * 2, should_shuffle=False)
def process(settings, name):
    for start in range(0, 12, 2):
        yield [[[math.sin(len(name) + t - lag)] for t in (start, start + 1)] for lag in (0, 2)]
"""
CARRY = "--prev_batch_state"


@pytest.fixture
def text(project):
    project.paddle.write("net.py", CONFIG)
    project.paddle.write("pieces.py", PROVIDER)
    project.run = lambda *flags: project.train("--config=net.py", *flags)
    return project


def test_tests_start_afresh_and_leave_training_alone(text):
    quiet = text.run(CARRY, "--save_dir=quiet")
    busy = text.run(CARRY, "--test_period=2", "--average_test_period=2", "--log_period=2")
    assert (text.values("out/pass-00000/___mixed_0__.w0") != 0).all()
    assert text.figures(busy, "AvgCost")[-1] == text.figures(quiet, "AvgCost")[-1]
    assert text.reports(busy, "Test ")[-1] == text.reports(quiet, "Test ")[-1]
    alone = text.run(CARRY, "--job=test", "--init_model_path=quiet/pass-00000")
    assert text.figures(alone, "AvgCost")[-1] == text.figures(quiet, "cost")[-1]


def test_a_resume_inside_a_pass_gives_the_same_bits(text):
    flags = ["--saving_period_by_batches=2", "--device=isolated"]
    text.run(CARRY, *flags, "--num_passes=2", "--save_dir=whole")
    for save_dir in ("out", "without"):
        part = "pass-00001-001"
        shutil.copytree(text.folder / "whole" / part, text.folder / save_dir / part)
    text.run(CARRY, *flags, "--start_pass=1")
    assert text.files("out/pass-00001") == text.files("whole/pass-00001")
    assert "began with --prev" in text.run(*flags, "--start_pass=1", "--save_dir=without")
    assert text.files("without/pass-00001") != text.files("whole/pass-00001")


def test_a_network_that_carries_nothing_gets_a_warning(project):
    assert "--prev_batch_state has no effect" in project.train(CARRY)
