"""Processes that die or stop inside a pass. The data holds each job at a gate until then."""

import os
import re
import select
import signal
import time

import pytest

PROVIDER = """
import os, time
import numpy as np
from paddle.trainer.PyDataProvider2 import *

@provider(input_types={"word": integer_value(30), "label": integer_value(2)}, should_shuffle=False)
def process(settings, trainer):
    with open(f"pid-{trainer}", "w") as file:
        file.write(str(os.getpid()))
    words = np.random.default_rng(int(trainer)).integers(30, size=400 - 200 * int(trainer))
    for number, word in enumerate(words):
        while os.path.exists(f"gate-{number}"):
            time.sleep(0.01)
        yield {"word": word, "label": word % 2}
"""

CONFIG = """
from paddle.trainer_config_helpers import *
define_py_data_sources2([str(get_config_arg("trainer_id", int))], None, "data", "process")
settings(batch_size=4, learning_rate=0.01, learning_method=AdamOptimizer(),
         model_average=ModelAverage(0.5, 9), is_async=get_config_arg("is_async", bool, False))
row = embedding_layer(data_layer("word", 30), 4, param_attr=ParamAttr(sparse_update=True))
hidden = fc_layer(batch_norm_layer(row), 8, layer_attr=ExtraAttr(drop_rate=0.3))
outputs(classification_cost(fc_layer(hidden, 2, SoftmaxActivation()), data_layer("label", 2)))
"""

FLAGS = ("--config=net.py", "--log_period=2", "--saving_period_by_batches=20")

# Samples, of which a batch has 4. Trainer 1 has none left at the second.
EARLY, LATE = 128, 320


class Gated:
    """A launched job, which stands still before each of some samples until that gate is opened."""

    def __init__(self, cluster, mode, gates, flags, launcher):
        self.folder = cluster.project.folder
        for gate in gates:
            (self.folder / f"gate-{gate}").touch()
        self.job = cluster.start(*cluster.words(mode, *FLAGS, *flags, launcher=launcher))

    def reach(self, gate):
        self.job.until(rf"^\[trainer 0\] .* Batch={gate // 4 - 2} ")

    def open(self, gate):
        (self.folder / f"gate-{gate}").unlink()

    def pid(self, name):
        """The launcher does not know those of mpirun's processes."""
        started = re.findall(rf"Started {name} as process (\d+)", self.job.log)
        return int(started[-1] if started else (self.folder / f"pid-{name[-1]}").read_text())

    def kill(self, name, gate, number=signal.SIGKILL):
        self.reach(gate)
        os.kill(self.pid(name), number)
        self.open(gate)


@pytest.fixture
def gated(cluster):
    cluster.project.paddle.write("data.py", PROVIDER)
    cluster.project.paddle.write("net.py", CONFIG)
    return lambda mode, gates, *flags, launcher=(): Gated(cluster, mode, gates, flags, launcher)


def parameters(project, folder):
    return {name: data for name, data in project.files(folder).items() if name.startswith("_")}


@pytest.mark.parametrize(
    ("mode", "victims"),
    [("servers", ("server 1", "trainer 0")), ("all_reduce", ("trainer 1",))],
)
def test_a_restarted_job_ends_as_an_undisturbed_one(project, cluster, gated, mode, victims):
    whole = cluster.train(mode, *FLAGS, "--save_dir=whole")
    gates = (EARLY, LATE)[: len(victims)]
    run = gated(mode, gates)
    for victim, gate in zip(victims, gates, strict=True):
        run.kill(victim, gate)
        run.job.until("has died.*again from its last checkpoint")
    log = run.job.finish()
    assert "Loading parameters from out/pass-00000-001" in log
    assert parameters(project, "out/pass-00000") == parameters(project, "whole/pass-00000") != {}
    for start in ("Job ", "Pass="):
        assert sorted(project.reports(log, start)) == sorted(project.reports(whole, start)) != []


def test_restarts_are_bounded_and_never_resume_an_earlier_job(project, gated):
    project.train("--num_passes=2")
    run = gated("servers", (64, EARLY), launcher=["--max_restarts=1"])
    run.kill("trainer 1", 64)
    run.job.until("again as it began")
    run.kill("trainer 1", EARLY)
    assert "trainer 1 has died (Killed), and --max_restarts is 1" in run.job.finish(1)


@pytest.mark.parametrize("mode", ["servers", "all_reduce"])
def test_a_signal_saves_the_job_and_one_machine_can_go_on(project, gated, mode):
    run = gated(mode, (EARLY,), "--num_passes=100000")
    run.reach(EARLY)
    run.job.process.terminate()
    run.open(EARLY)
    stops = re.findall(r"Stopped after (\d+) batches of pass (\d+)", run.job.finish(143))
    assert len(stops) == 2
    assert stops[0] == stops[1]
    batches, last = map(int, stops[0])
    log = project.train("--config=net.py", f"--start_pass={last}", "--trainer_count=1")
    assert f"pass-{last:05}-interrupted" in log
    assert ("starts again from its first batch" in log) == (batches > 0)


@pytest.mark.parametrize("mode", ["servers", "hybrid"])
def test_nothing_outlives_a_launcher_that_is_killed(gated, mode):
    run = gated(mode, (EARLY,))
    run.reach(EARLY)
    handles = [os.pidfd_open(run.pid(name)) for name in ("server 0", "trainer 0", "trainer 1")]
    run.job.process.kill()
    for handle in handles:
        assert select.select([handle], [], [], 60)[0]
        os.close(handle)


def test_a_silent_rank_ends_the_job_by_name(gated):
    run = gated("all_reduce", (EARLY,), "--rpc_timeout=3")
    run.kill("trainer 1", EARLY, signal.SIGSTOP)
    assert re.search(r"rank 1, on \S+, has given no sign of life", run.job.finish(1))


@pytest.mark.parametrize("lost", [0, 1])
def test_an_asynchronous_job_carries_on_without_a_trainer(project, gated, lost):
    run = gated(
        "servers", (EARLY,), "--config_args=is_async=1", "--num_passes=2", "--rpc_timeout=5"
    )
    run.kill(f"trainer {lost}", EARLY)
    log = run.job.finish()
    assert "the others carry on" in log
    assert f" Job pass=1 samples={200 + 200 * lost} " in log
    assert "pass-00001" in project.saved()


def test_an_asynchronous_job_does_not_begin_without_the_first_values(project, cluster):
    project.write_config(settings='algorithm: "async_sgd" learning_rate: 0.02')
    log = cluster.fail("servers", "--init_model_path=absent")
    assert re.search(r"^\[trainer 1\] .* cannot load parameters from absent", log, re.M)
    assert not list(project.folder.glob("out/pass-*"))


def test_a_suspended_job_goes_on(cluster):
    flags = ["--num_passes=100000", "--saving_period=100000", "--rpc_timeout=3"]
    job = cluster.start(*cluster.words("servers", *flags))
    job.until(" Job pass=0 ")
    processes = [int(pid) for pid in re.findall(r"as process (\d+)", job.log)]
    for pid in processes:
        os.kill(pid, signal.SIGSTOP)
    time.sleep(3.1)
    for pid in processes:
        os.kill(pid, signal.SIGCONT)
        time.sleep(0.05)
    job.process.terminate()
    assert job.finish(143).count("Stopped after") == 2
