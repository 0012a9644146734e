import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

GPU = "--device=simulated"
LINEAR = 'layers { name: "hidden" type: "fc" size: 8 }'


def test_without_a_gpu_the_error_is_plain(project):
    error = project.fail("--use_gpu", env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert re.fullmatch(r"paddle: error: --use_gpu=true: .*\n", error)
    assert not (project.folder / "out").exists()


def test_a_cuda_library_of_another_build_is_refused(project):
    build, other = Path(project.paddle.binary).resolve().parents[1], project.folder / "other"
    for folder in ("bin", "lib"):
        (other / folder).mkdir(parents=True)
    for library in ("libpaddle.so", "libpaddle_cuda.so"):
        (other / "lib" / library).symlink_to(build / "lib/libpaddle.so")
    project.paddle.binary = shutil.copy(build / "bin/paddle", other / "bin")
    assert "libpaddle_cuda.so was built from other sources" in project.fail("--use_gpu")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--gpu_id=-1"], "--gpu_id is -1; expected 0 to"),
        (["--gpu_id=63", "--trainer_count=2"], "asks for 2 GPUs from number 63 on"),
        (["--prev_batch_state", "--trainer_count=2"], "needs one GPU"),
    ],
)
def test_gpus_that_cannot_be_had_are_an_error(project, flags, message):
    assert message in project.fail(GPU, *flags)


def test_flags_and_places_without_effect_are_warned_of(project):
    assert "runs every layer on the host" in project.train(GPU, "--parallel_nn")
    project.edit_config('"tanh"', '"tanh" device: 0')
    log = project.train("--tf32", "--gpu_id=1", "--parallel_nn")
    for what in ("--tf32 is ignored", "--gpu_id is ignored", "_nn is ignored", "`device` has no"):
        assert what in log


@pytest.mark.parametrize("flag", ["--gpu_id=1", "--trainer_count=3", "--parallel_nn", "--profile"])
def test_a_run_moves_to_gpus_and_back(project, flag):
    project.edit_config('"tanh"', '"tanh" device: 1')
    whole = project.train("--num_passes=3", "--save_dir=whole", "--log_period=2")
    parts = project.train("--log_period=2")
    parts += project.train("--start_pass=1", "--log_period=2", GPU, flag)
    parts += project.train("--start_pass=2", "--log_period=2")
    assert "works on the host" not in parts
    for key in ("AvgCost", "CurrentCost", "error"):
        assert project.figures(parts, key) == pytest.approx(project.figures(whole, key), rel=1e-4)


def test_gpus_that_share_a_batch_keep_the_first_ones_statistics(project):
    project.write_stateful_config(batch_size=13)  # the last batch leaves a GPU without samples
    project.train(GPU, "--trainer_count=2")
    assert np.all(project.values("out/pass-00000/_norm.w1") != 0)


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_a_model_is_used_on_gpus(project, command):
    project.train()
    inputs = "--input=x=tx.npy" + (",y=ty.npy" if command == "evaluate" else "")
    texts = [
        project.paddle.succeed(command, "--model=out/pass-00000", inputs, *flags).stdout
        for flags in ([], [GPU, "--trainer_count=2"])
    ]
    host, gpus = ([float(n) for n in re.findall(r"\d+\.\d+", text)] for text in texts)
    assert host and gpus == pytest.approx(host, abs=1e-3)


def test_the_other_jobs_run_on_gpus(project):
    assert "count=3" in project.train(GPU, "--job=time", "--test_period=3")
    assert "_guess.w0 step=" in project.train(GPU, "--job=checkgrad", "--trainer_count=2")


def test_a_late_error_names_its_batch_and_saves_nothing(project):
    project.write_config(LINEAR, "learning_rate: 1e30")
    assert "batch 2: the cost is not finite. The GPU has gone on" in project.fail(GPU)
    exact = project.fail(GPU, "--synchronous", "--trainer_count=2")
    assert re.search("pass 0, batch 2: the cost is not finite: .*'guess'", exact)
    project.fail(GPU, "--saving_period_by_batches=2")
    assert project.saved() == []


def test_a_checkpoint_is_trusted_only_after_a_sound_batch(project):
    project.write_config(LINEAR, "learning_rate: 1e30", batch_size=40)
    project.edit_config("test_data_config", "#")
    error = project.fail(GPU, "--num_passes=3", "--save_only_one", "--trainer_count=2")
    assert re.search(r"pass 1, batch 1: the cost is not finite: .*'guess'", error)


def test_work_on_the_host_is_warned_of_once(project):
    project.write_config('layers { type: "print" } layers { type: "fc" size: 2 input: "x" }')
    project.edit_config('"classification_error"', '"value_printer"')
    log = project.train(GPU)
    assert log.count("(print) works on the host") == 1
    assert log.count("evaluator 'error' works on the host") == 1
