import resource
import shutil
from pathlib import Path

import pytest

PARAMETERS = {"_hidden.w0", "_hidden.wbias", "_guess.w0", "_guess.wbias"}


def test_a_pass_folder_holds_the_model_its_config_and_the_state(project):
    project.train()
    files = project.files("out/pass-00000")
    assert files.keys() == PARAMETERS | {"done", "path.txt", "net.pbtxt", "trainer.state"}
    assert files["path.txt"] == b"net.pbtxt"
    assert files["net.pbtxt"] == (project.folder / "net.pbtxt").read_bytes()


def test_saves_follow_the_periods_and_include_the_last_pass(project):
    project.train("--num_passes=4", "--saving_period=2")
    assert project.saved() == ["pass-00000", "pass-00002", "pass-00003"]
    project.train("--save_dir=parts", "--saving_period_by_batches=2")
    assert project.saved("parts") == ["pass-00000", "pass-00000-001", "pass-00000-002"]


def test_save_only_one_deletes_only_the_checkpoints_of_its_own_run(project):
    project.train("--num_passes=2")
    project.train(
        "--start_pass=2", "--num_passes=2", "--save_only_one", "--saving_period_by_batches=2"
    )
    assert project.saved() == ["pass-00000", "pass-00003"]


@pytest.mark.parametrize("device", ["cpu", "isolated"])
def test_a_resumed_run_gives_the_same_bits(project, device):
    project.write_stateful_config()
    whole = project.train("--num_passes=4", "--save_dir=whole", f"--device={device}")
    first = project.train("--num_passes=2", f"--device={device}")
    rest = project.train("--start_pass=2", "--num_passes=2", f"--device={device}")
    assert project.files("out/pass-00003") == project.files("whole/pass-00003")
    assert project.reports(first + rest) == project.reports(whole)


def test_a_resumed_run_keeps_a_seed_from_the_clock_and_finds_its_config(project):
    project.write_stateful_config()
    project.train("--num_passes=2", "--seed=0")
    whole = project.files("out/pass-00001")
    assert "--seed is ignored" in project.train("--start_pass=1", "--seed=0", "--config=")
    assert project.files("out/pass-00001") == whole


def test_a_save_from_inside_the_pass_serves_when_nothing_else_is_left(project):
    project.write_stateful_config()
    project.train("--num_passes=2", "--saving_period_by_batches=2", "--save_dir=whole")
    shutil.copytree(project.folder / "whole/pass-00001-001", project.folder / "out/pass-00001-001")
    project.train("--start_pass=1", "--saving_period_by_batches=2")
    assert project.files("out/pass-00001") == project.files("whole/pass-00001")


def test_a_checkpoint_of_version_1_still_resumes(project):
    """It was saved inside a pass, so every entry counts. Its run went on to log expected.txt."""
    shutil.copytree(Path(__file__).parent / "checkpoint_v1", project.folder, dirs_exist_ok=True)
    log = project.train("--config=", "--start_pass=1")
    expected = (project.folder / "expected.txt").read_text()
    assert project.figures(log, "(?:AvgCost|cost|error)") == pytest.approx(
        project.figures(expected, "(?:AvgCost|cost|error)"), rel=1e-3
    )


def test_a_folder_without_state_gives_its_values_and_a_warning(project):
    project.train()
    (project.folder / "out/pass-00000/trainer.state").unlink()
    log = project.train("--start_pass=1")
    assert "only values are loaded" in log
    from_values = project.train("--start_pass=1", "--init_model_path=out/pass-00000")
    assert project.reports(log) == project.reports(from_values)


def test_an_initial_model_wins_over_the_last_pass_until_it_is_cleared(project):
    project.train("--save_dir=initial")
    project.edit_config("opt_config", 'init_model_path: "initial/pass-00000" opt_config')
    project.train()
    log = project.train("--start_pass=1")
    assert "Loading parameters from initial/pass-00000" in log and "--init_model_path=" in log
    log = project.train("--start_pass=1", "--init_model_path=")
    assert "Loading parameters from out/pass-00000" in log


def test_resuming_needs_a_whole_checkpoint_of_the_right_pass(project):
    project.train("--num_passes=3")
    assert "--start_pass=3" in project.fail("--start_pass=7")
    (project.folder / "out/pass-00002").rename(project.folder / "out/pass-00004")
    assert "continues at pass 3, not 5" in project.fail("--start_pass=5")
    (project.folder / "out/pass-00001/done").unlink()
    assert "no 'done' file" in project.fail("--start_pass=2")
    state = project.folder / "out/pass-00000/trainer.state"
    state.write_bytes(state.read_bytes()[:-9])
    assert "trainer.state is damaged" in project.fail("--start_pass=1")


def test_a_missing_parameter_file_follows_the_strategy(project):
    project.write_config(settings="learning_rate: 0")
    project.train("--save_dir=initial")
    drawn = project.files("initial/pass-00000")
    (project.folder / "initial/pass-00000/_guess.w0").unlink()
    flag = "--init_model_path=initial/pass-00000"
    assert "no file for parameter '_guess.w0'" in project.fail(flag)
    project.train(flag, "--load_missing_parameter_strategy=zero")
    assert not project.values("out/pass-00000/_guess.w0").any()
    project.train(flag, "--load_missing_parameter_strategy=rand")
    assert project.files("out/pass-00000")["_guess.w0"] == drawn["_guess.w0"]
    assert "does not exist" in project.fail(
        "--init_model_path=typo", "--load_missing_parameter_strategy=rand"
    )


@pytest.mark.parametrize("flags", [["--seed=2"], ["--start_pass=1", "--save_only_one"]])
def test_a_failed_save_leaves_the_earlier_one_whole(project, flags):
    project.train()
    earlier = project.files("out/pass-00000")
    error = project.fail(
        *flags, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (150, 150))
    )
    assert "Pass=" in error and "File too large" in error
    assert project.saved() == ["pass-00000"] and project.files("out/pass-00000") == earlier


def test_an_unwritable_save_dir_is_found_before_training(project):
    error = project.fail("--save_dir=net.pbtxt/out")
    assert "is not writable" in error and "Pass=" not in error


@pytest.mark.parametrize("name", ["../escaped", "..", "done", "trainer.state", "net.pbtxt"])
def test_a_parameter_cannot_leave_the_folder_or_replace_a_file(project, name):
    project.edit_config(" size: 8", f' size: 8 param_attr {{ name: "{name}" }}')
    assert f"'{name}'" in project.fail()
    assert not (project.folder / "out").exists()
