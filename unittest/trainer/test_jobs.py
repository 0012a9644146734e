"""The jobs test, time and checkgrad."""

import re
import subprocess

import numpy as np
import pytest


def test_the_test_job_repeats_the_scores_of_training(project):
    project.write_stateful_config()
    costs = project.figures(project.train("--num_passes=3"), "cost")
    (project.folder / "x.npy").unlink()

    def scores(*flags):
        lines = "".join(project.reports(project.train("--job=test", *flags), "Pass="))
        return project.figures(lines, "Pass"), pytest.approx(project.figures(lines, "AvgCost"))

    assert scores("--test_pass=1", "--num_passes=3") == ([1, 2], costs[1:])
    assert scores("--test_pass=0", "--num_passes=3", "--saving_period=2") == ([0, 2], costs[::2])
    assert scores("--init_model_path=out/pass-00001", "--config=") == ([0], costs[1:2])
    project.paddle.write("models", "out/pass-00002\r\n\nout/pass-00000\n")
    assert scores("--model_list=models") == ([0, 1], costs[::-2])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "no model to test"),
        (["--test_pass=0"], "out/pass-00000 is absent"),
        (["--test_pass=4"], "no pass to test"),
        (["--model_list=empty"], "names no model"),
    ],
)
def test_the_test_job_needs_a_model(project, flags, message):
    project.paddle.write("empty", "")
    assert message in project.fail("--job=test", *flags)


def test_the_test_job_can_wait_for_a_pass(project):
    words = project.words("--job=test", "--test_pass=0", "--test_wait=1")
    with subprocess.Popen(
        [project.paddle.binary, *words], cwd=project.folder, stderr=subprocess.PIPE, text=True
    ) as child:
        try:
            assert "Waiting for out/pass-00000" in child.stderr.readline()
            project.train()
            assert " Pass=0 samples=20 " in child.communicate(timeout=60)[1]
        finally:
            child.kill()


def test_predictions_hold_each_output_in_the_order_of_the_data(project):
    project.train()
    project.edit_config("  evaluators", '  output_layer_names: ["guess", "y"] evaluators')
    log = project.train("--job=test", "--test_pass=0", "--predict_output_dir=a/b")
    assert " AvgCost=0 " in log and project.saved("a/b") == ["rank-00000"]
    rows = [line.split(";") for line in (project.folder / "a/b/rank-00000").read_text().split("\n")]
    assert rows.pop() == [""]

    def layer(name, x):
        weights = project.values(f"out/pass-00000/_{name}.w0").reshape(x.shape[1], -1)
        return x @ weights + project.values(f"out/pass-00000/_{name}.wbias")

    odds = np.exp(layer("guess", np.tanh(layer("hidden", np.load(project.folder / "tx.npy")))))
    guesses = np.array([row[0].split(" ") for row in rows], float)
    np.testing.assert_allclose(guesses, odds / odds.sum(axis=1, keepdims=True), rtol=1e-4)
    assert [row[1:] for row in rows] == [[str(y), ""] for y in np.load(project.folder / "ty.npy")]


@pytest.mark.parametrize("feed", ["--feed_data", "--nofeed_data"])
def test_the_time_job_times_its_steps_and_saves_nothing(project, feed):
    log = project.train("--job=time", "--test_period=12", feed)
    assert re.search(r"Stat=FwdBwd TID=\d+ total=\S+ avg=\S+ max=\S+ min=\S+ count=12\n", log)
    assert not (project.folder / "out").exists()


def test_the_time_job_needs_a_full_batch(project):
    project.write_config(batch_size=64)
    assert "has 40 samples" in project.fail("--job=time")


IMAGE_LAYERS = """
  layers { type: "conv" num_filters: 4 conv { filter_size: 3 padding: 1 } active_type: "relu" }
  layers { type: "pool" pool { size_x: 2 stride: 2 } }
  layers { type: "conv" num_filters: 4 conv { filter_size: 3 padding: 1 } }
  layers { type: "batch_norm" active_type: "relu" }
  layers { type: "fc" size: 8 active_type: "relu" drop_rate: 0.5 }
"""


@pytest.mark.parametrize("seed", range(1, 6))
def test_checkgrad_passes_a_right_network_with_kinks_and_flat_parameters(project, seed):
    project.write_data(shape=(1, 8, 8))
    images = np.load(project.folder / "x.npy")
    images[:, :, 4:] = 0  # with a zero bias, the first ReLU sits on its kink here
    np.save(project.folder / "x.npy", images)
    project.write_config(IMAGE_LAYERS)
    log = project.train("--job=checkgrad", f"--seed={seed}")
    lines = re.findall(r"step=\S+ cost1=\S+ cost2=\S+ true_delta=\S+ analytic_delta=\S+ diff=", log)
    assert "original cost=" in log and len(lines) == 10 and "***" not in log


@pytest.mark.parametrize("coeff", [0.9, 1.1, 1e-9])
def test_checkgrad_fails_when_the_gradient_is_not_that_of_the_cost(project, coeff):
    project.write_config(cost=f"coeff: {coeff}")
    log = project.fail("--job=checkgrad")
    assert log.count(" ***\n") == 4 and "'_hidden.w0'" in log


def test_checkgrad_takes_the_step_that_it_is_given(project):
    log = project.train("--job=checkgrad", "--checkgrad_eps=0.002")
    [cost] = project.figures(log, "original cost")
    assert project.figures(log, "analytic_delta") == pytest.approx([0.002 * cost] * 4, rel=1e-4)


def test_beam_size_reaches_a_maxid_layer_that_sets_none(project):
    assert "--beam_size is ignored" in project.train("--beam_size=2")
    for own_size, ids_for_each_row in (("", 2), ("beam_size: 3", 3)):
        best = f'layers {{ name: "best" type: "maxid" input: "guess" {own_size} }}'
        project.write_config()
        project.edit_config("evaluators {", best + ' output_layer_names: "best" evaluators {')
        project.train(
            "--job=test",
            "--init_model_path=out/pass-00000",
            "--predict_output_dir=best",
            "--beam_size=2",
        )
        lines = (project.folder / "best/rank-00000").read_text().splitlines()
        assert len(lines) == 20 * ids_for_each_row
