"""The train job: its reports, and the runs that it refuses or stops."""

import re

import numpy as np
import pytest

NUMBER = r"[-+.e\d]+"


def test_training_lowers_the_cost_and_reports_each_pass(project):
    log = project.train("--num_passes=20")
    lines = project.reports(log)
    assert re.fullmatch(
        rf" Pass=0 Batch=5 samples=40 AvgCost={NUMBER} Eval: error={NUMBER} ", lines[0]
    )
    assert re.fullmatch(rf" Test samples=20 cost={NUMBER} Eval: error={NUMBER} ", lines[1])
    assert len(lines) == 40 and log.count("Pass=") == 20
    costs = project.figures(log, "AvgCost")
    assert costs[-1] < costs[0] / 2


def test_progress_lines_cover_the_pass_so_far_and_the_last_period(project):
    each = project.train("--log_period=1")
    costs = project.figures(each, "CurrentCost")
    errors = project.figures(each, "CurrentEval: error")
    log = project.train("--log_period=2")
    assert re.fullmatch(
        rf" Batch=4 samples=32 AvgCost={NUMBER} CurrentCost={NUMBER} "
        rf"Eval: error={NUMBER}  CurrentEval: error={NUMBER} ",
        project.reports(log)[1],
    )

    def means(values, *ranges):
        return pytest.approx([np.mean(values[a:b]) for a, b in ranges], rel=1e-4)

    assert project.figures(log, "CurrentCost") == means(costs, (0, 2), (2, 4))
    assert project.figures(log, "AvgCost") == means(costs, (0, 2), (0, 4), (0, 5))
    assert project.figures(log, "Eval: error")[:3] == means(errors, (0, 2), (0, 4), (0, 5))


def test_dots_have_lines_of_their_own(project):
    def rows_of_dots(*flags):
        return [line for line in project.train(*flags).splitlines() if line.startswith(".")]

    assert rows_of_dots("--log_period=3") == ["..", ".."]
    assert rows_of_dots("--dot_period=2") == [".."]
    assert rows_of_dots("--dot_period=0") == []


def test_the_seed_decides_the_run(project):
    first, again, other = (project.reports(project.train(f"--seed={seed}")) for seed in (5, 5, 6))
    assert first == again != other


@pytest.mark.parametrize("flag", ["--optimize=false", "--device=isolated", "--trainer_count=1"])
def test_the_way_of_running_changes_only_rounding(project, flag):
    project.write_stateful_config()
    usual = project.figures(project.train(), "(?:AvgCost|cost)")
    log = project.train(flag, "--show_layer_stat", "--show_parameter_stats_period=2")
    assert project.figures(log, "(?:AvgCost|cost)") == pytest.approx(usual, rel=1e-2)


def test_tests_run_at_their_period_and_after_the_pass(project):
    assert len(project.reports(project.train("--test_period=2"), "Test ")) == 3


def test_the_averaged_model_is_scored_without_disturbing_training(project):
    project.write_stateful_config()
    usual = project.reports(project.train(), "Pass=")
    log = project.train("--average_test_period=2", "--log_period=1")
    assert len(project.reports(log, "Averaged parameter: cost=")) == 2
    assert project.reports(log, "Pass=") == usual


def test_statistics_describe_layers_and_parameters(project):
    project.write_config(batch_size=40)
    log = project.train("--show_layer_stat", "--show_parameter_stats_period=1")
    x = np.load(project.folder / "x.npy")
    line = re.search("The output state of x: .*", log)[0]
    assert project.figures(line, "(?:mean|std|min|max)") == pytest.approx(
        [x.mean(), x.var(), x.min(), x.max()], rel=1e-3
    )
    # From zero, one plain step leaves the rate times the gradient.
    line = re.search("_guess.wbias avg_abs_val=0 max_val=0 .*", log)[0]
    gradient = np.abs(project.values("out/pass-00000/_guess.wbias")) / 0.02
    assert project.figures(line, "(?:avg_abs|max)_grad") == pytest.approx(
        [gradient.mean(), gradient.max()], rel=1e-3
    )


def test_the_profile_shares_out_all_the_time(project):
    log = project.train("--profile")
    assert all(f"] {row}" in log for row in ("hidden", "updates", "waiting for data"))
    *shares, total = map(float, re.findall(r"([\d.]+)%", log))
    assert total == 100 and sum(shares) == pytest.approx(100, abs=1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('  layers { name: "cost"', "#", "no cost layer"),
        ("model_config {", "model_config { parameter_defaults { is_static: true }", "no trainable"),
        ('data_config { array { layer: "x" file: "x', "#", "no training data"),
    ],
)
def test_a_run_that_could_learn_nothing_is_refused(project, old, new, message):
    project.edit_config(old, new)
    assert message in project.fail()


@pytest.mark.parametrize("empty", ["training", "test"])
def test_empty_data_is_an_error(project, empty):
    project.write_data(**{empty: 0})
    assert "no samples" in project.fail()


def test_divergence_stops_the_run_and_leaves_the_last_good_checkpoint(project):
    project.write_config(layers='layers { name: "hidden" type: "fc" size: 8 }')
    project.train()
    good = project.files("out/pass-00000")
    project.edit_config("learning_rate: 0.02", "learning_rate: 1e30")
    error = project.fail("--start_pass=1")
    assert re.search("pass 1, batch 2: the cost is not finite: .*'guess'", error)
    assert "The last good checkpoint is out/pass-00000" in error
    assert project.saved() == ["pass-00000"] and project.files("out/pass-00000") == good


def test_parameters_that_overflow_in_the_last_update_are_not_saved(project):
    project.write_config(settings="learning_rate: 1e30", batch_size=40, cost="coeff: 1e30")
    project.edit_config("test_data_config", "#")
    assert "so the model was not saved" in project.fail()
    assert project.saved() == []


def test_bad_test_data_does_not_cost_the_trained_pass(paddle):
    np.save(paddle.folder / "x.npy", np.ones((2, 2)))
    paddle.write(
        "feed.py",
        """from paddle.trainer.PyDataProvider2 import *
@provider(input_types=[dense_vector(2)])
def rows(settings, name):
    yield [1, 2, 3]""",
    )
    source = 'type: "py2" file_names: "a" load_data_module: "feed" load_data_object: "rows"'
    paddle.write("net.pbtxt", re.sub("(test_data_config).*", rf"\1 {{ {source} }}", REGRESSION))
    error = paddle.fail("train", "--config=net.pbtxt", "--save_dir=out")
    assert "The last good checkpoint is out/pass-00000" in error


def test_save_only_one_keeps_the_checkpoint_before_one_that_diverged(paddle):
    np.save(paddle.folder / "x.npy", np.ones((2, 2)))
    paddle.write("net.pbtxt", re.sub("test_data_config.*", "", REGRESSION).replace("0.01", "1e9"))
    error = paddle.fail("train", "--config=net.pbtxt", "--save_dir=out", "--save_only_one")
    good = re.search(r"last good checkpoint is (\S+)", error)[1]
    paddle.write("net.pbtxt", REGRESSION)
    paddle.succeed("train", "--config=net.pbtxt", "--job=test", f"--init_model_path={good}")


REGRESSION = """
data_config { array { layer: "x" file: "x.npy" } }
test_data_config { array { layer: "x" file: "x.npy" } }
opt_config { batch_size: 2 learning_rate: 0.01 }
model_config {
  layers { name: "x" type: "data" }
  layers { name: "guess" type: "fc" size: 2 }
  layers { name: "cost" type: "square_error" input: ["guess", "x"] }
}"""


@pytest.mark.parametrize(
    ("old", "new", "status", "message"),
    [
        ('["guess", "x"]', '["x", "guess"]', 1, "first input must be the prediction"),
        ('["guess", "x"]', '["guess", "x"] coeff: 0', 1, "every cost has coeff 0"),
        ('"x"] }', '"x"] } layers { name: "f" type: "fc" size: 1 input: "x" }', 0, "'_f.w0' or 1"),
        ('"x"] }', '"x"] } output_layer_names: "guess"', 0, "'cost' is trained but is no output"),
        ("0.01", '0.01 learning_rate_schedule: "cosine" learning_rate_decay_a: 3', 0, "is now 0"),
    ],
)
def test_a_run_says_when_it_learns_less_than_it_seems_to(paddle, old, new, status, message):
    np.save(paddle.folder / "x.npy", np.ones((2, 2)))
    paddle.write("net.pbtxt", REGRESSION.replace(old, new))
    done = paddle.run("train", "--config=net.pbtxt", "--num_passes=2")
    assert done.returncode == status and message in done.stderr, done.stderr
