"""Several trainers against one that takes their batches joined."""

import json
import os
import re
import shutil
import socket
from pathlib import Path

import numpy as np
import pytest

SETTINGS = """
  learning_method: "adam" learning_rate: 0.02 average_window: 0.5 max_average_window: 4
  learning_rate_schedule: "poly" learning_rate_decay_a: 0.01 learning_rate_decay_b: 0.5
"""

REVIEWS = """\
data_config {{
  file_names: {files} shuffle: false
  slot {{ type: "words" column: "text" }} slot {{ type: "label" column: "mood" }}
}}
test_data_config {{ file_names: "test.csv" }}
opt_config {{ batch_size: {batch_size} learning_method: "adagrad" learning_rate: 0.1 }}
model_config {{
  layers {{ name: "row" type: "embedding" size: 8 input: "text" param_attr {{ {table} }} }}
  {summary}
  layers {{ name: "guess" type: "fc" active_type: "softmax" }}
  layers {{ type: "cross_entropy" input: ["guess", "mood"] }}
  evaluators {{ name: "auc" type: "last-column-auc" input_layers: ["guess", "mood"] }}
}}
{more}
"""
POOLED = 'layers { type: "average" }'
RECURRENT = 'layers { type: "lstmemory" active_type: "tanh" } layers { type: "seqlastins" }'

KEYS = """\
data_config {{ array {{ layer: "key" file: "x.npy" }} array {{ layer: "y" file: "y.npy" }} }}
opt_config {{ batch_size: {} learning_rate: 0.05 }}
model_config {{
  layers {{ name: "y" type: "data" size: 1 }}
  layers {{ name: "key" type: "data" holds_keys: true }}
  layers {{ name: "row" type: "embedding" size: 2 }}
  layers {{ name: "guess" type: "fc" size: 1 }}
  layers {{ type: "square_error" input: ["guess", "y"] }}
}}
"""

SAMPLED = """\
data_config {{ array {{ layer: "x" file: "x.npy" }} array {{ layer: "y" file: "y.npy" }} }}
test_data_config {{ array {{ layer: "x" file: "tx.npy" }} array {{ layer: "y" file: "ty.npy" }} }}
opt_config {{ batch_size: 8 learning_method: "adagrad" learning_rate: 0.1 }}
model_config {{
  layers {{ name: "y" type: "data" size: 500 }}
  layers {{ name: "x" type: "data" }}
  layers {{
    name: "cost" {}
    inputs {{ input_layer_name: "x" input_parameter_name: "_remote" }}
    inputs {{ input_layer_name: "x" input_parameter_name: "_dense" }}
    inputs {{ input_layer_name: "y" }}
  }}
  parameters {{ name: "_remote" sparse_update: true }}
}}
"""

SIMPLE = """\
from paddle.trainer_config_helpers import *
part = get_config_arg("part", str, str(get_config_arg("trainer_id", int)))
TrainData(SimpleData(files=f"{part}.list", feat_dim=2))
TestData(SimpleData(files=f"{part}.list", feat_dim=2))
settings(batch_size=100, learning_rate=0.01)
guess = fc_layer(data_layer("x", 2), 2, SoftmaxActivation())
outputs(classification_cost(guess, data_layer("y", 2)))
"""


def write_reviews(project, name, rows):
    random = np.random.default_rng(list(name.encode()))
    texts = [random.integers(30, size=random.integers(1, 6)) for _ in range(rows)]
    lines = [" ".join(f"w{n}" for n in text) + "," + "ny"[text[0] % 2] for text in texts]
    project.paddle.write(name, "\n".join(["text,mood", *lines, ""]))


def review_config(project, batch_size, files='"a.csv"', table="", summary=POOLED, more=""):
    write_reviews(project, "a.csv", 52)
    write_reviews(project, "test.csv", 30)
    fields = {"files": files, "table": table, "summary": summary, "more": more}
    project.paddle.write("net.pbtxt", REVIEWS.format(batch_size=batch_size, **fields))


MODELS = {
    "dense": lambda project, size: project.write_config(settings=SETTINGS, batch_size=size),
    "sparse": lambda project, size: review_config(project, size, table="sparse_update: true"),
    "recurrent": lambda project, size: review_config(project, size, summary=RECURRENT),
}


def records(project, run, *types):
    lines = (project.folder / run / "metrics.jsonl").read_text().splitlines()
    found = [record for record in map(json.loads, lines) if record["type"] in types]
    return [{**record, "seconds": 0, "time": 0} for record in found]


def numbers(value):
    if isinstance(value, dict | list):
        parts = value.values() if isinstance(value, dict) else value
        return [number for part in parts for number in numbers(part)]
    return [value] if isinstance(value, int | float) else []


def assert_same_records(project, *types):
    found, wanted = (numbers(records(project, run, *types)) for run in ("out", "alone"))
    assert wanted
    assert found == pytest.approx(wanted, rel=1e-3, abs=1e-5)


def train_alone(project, *flags):
    return project.train("--save_dir=alone", "--trainer_count=1", *flags)


@pytest.mark.parametrize(
    ("mode", "model"),
    [(mode, model) for mode in ("servers", "all_reduce") for model in MODELS]
    + [("hybrid", "sparse")],
)
def test_two_trainers_equal_one_on_the_joined_batches(project, cluster, mode, model):
    """In the last step of a pass, trainer 1 has no batch."""
    flags = ["--num_passes=2", "--log_period=2"]
    MODELS[model](project, 16)
    train_alone(project, *flags)
    MODELS[model](project, 8)
    log = cluster.train(mode, *flags)
    cluster.assert_close("out/pass-00001", "alone/pass-00001")
    assert_same_records(project, "batches", "training", "test")
    assert re.search(r"^\[trainer 1\] .* Pass=1 ", log, re.M)
    assert "is ignored" not in log

    # One machine takes over the optimizer's state.
    MODELS[model](project, 16)
    project.train("--start_pass=2", "--trainer_count=1")
    train_alone(project, "--start_pass=2")
    cluster.assert_close("out/pass-00002", "alone/pass-00002")


def test_a_checkpoint_of_version_1_resumes_inside_its_pass(project, cluster):
    shutil.copytree(Path(__file__).parent / "checkpoint_v1", project.folder / "out")
    MODELS["dense"](project, 16)
    train_alone(project)
    MODELS["dense"](project, 8)
    log = cluster.train("servers", "--resume")
    assert "Loading parameters from out/pass-00000-001" in log
    cluster.assert_close("out/pass-00000", "alone/pass-00000")
    assert_same_records(project, "training")


def test_a_table_that_grows_lives_on_servers(project, cluster):
    keys = np.random.default_rng(0).integers(20, size=40) * 10**9
    np.save(project.folder / "x.npy", keys)
    np.save(project.folder / "y.npy", (keys % 3).astype(np.float32))
    project.paddle.write("net.pbtxt", KEYS.format(16))
    train_alone(project, "--num_passes=3")
    project.paddle.write("net.pbtxt", KEYS.format(8))
    cluster.train("hybrid", "--num_passes=3")
    assert_same_records(project, "training")
    assert "keep it on a server" in cluster.fail("all_reduce")


@pytest.mark.parametrize(
    ("cost", "device"),
    [('type: "nce" active_type: "sigmoid"', "isolated"), ('type: "hsigmoid"', "cpu")],
)
def test_a_sampled_cost_fetches_only_the_rows_that_it_asks_for(project, cluster, cost, device):
    project.paddle.write("net.pbtxt", SAMPLED.format(cost))
    flags = ["--num_passes=2", f"--device={device}"]
    train_alone(project, *flags)
    log = cluster.train("servers", *flags, launcher=["--trainers=1"])
    assert "fetched whole" not in log
    cluster.assert_close("out/pass-00001", "alone/pass-00001")
    assert_same_records(project, "training", "test")


def test_shards_are_read_by_other_servers_and_by_one_machine(project, cluster):
    MODELS["sparse"](project, 16)
    train_alone(project, "--num_passes=2")
    MODELS["sparse"](project, 8)
    shards = "--loadsave_parameters_in_pserver"
    assert "checkpoints lack" not in cluster.train("servers", shards)
    cluster.train("servers", shards, "--start_pass=1", "--save_only_one", launcher=["--pservers=3"])
    assert_same_records(project, "training", "test")
    assert not (project.folder / "out/pass-00000").exists()

    test = ["--job=test", "--init_model_path=out/pass-00001"]
    alone = project.figures(project.train(*test), "auc")
    merged = re.search("distribute eval: auc=(.*)", cluster.train("servers", shards, *test))
    assert [float(merged[1])] == alone


def test_a_trainer_warns_of_shards_that_are_not_in_its_checkpoints(project, cluster):
    MODELS["sparse"](project, 8)
    port = f"--port={cluster.free_port()}"
    server = cluster.start("pserver", port)
    log = project.train("--nolocal", port, "--loadsave_parameters_in_pserver")
    server.finish()
    assert "checkpoints lack the tables" in log
    assert (project.folder / "output/model/pass-00000/pserver.0000").exists()


def test_a_table_that_has_diverged_is_not_saved(project, cluster):
    """The pass has one step, so no cost shows it."""
    review_config(project, 26, table="sparse_update: true learning_rate: 3e38")
    project.edit_config('test_data_config { file_names: "test.csv" }', "save_best: false")
    project.edit_config('learning_method: "adagrad" learning_rate: 0.1', "learning_rate: 100")
    for flags in ([], ["--loadsave_parameters_in_pserver"]):
        assert "so the model was not saved" in cluster.fail("servers", *flags)
        assert not list(project.folder.glob("out/**/pass-*"))


def test_the_validation_data_of_all_decides_for_all(project, cluster):
    more = 'validation_data_config { file_names: "held.csv" } decision_threshold { best_f1: true }'
    flags = ["--num_passes=30", "--patience=1", "--min_delta=0.03"]
    write_reviews(project, "held.csv", 40)
    review_config(project, 16, more=more)
    alone = train_alone(project, *flags)
    review_config(project, 8, more=more)
    log = cluster.train("servers", *flags)
    assert re.search("Stopping early after pass .*", alone)[0] in log
    assert_same_records(project, "validation", "best", "classifiers")
    assert log.count("Saving the best model") == alone.count("Saving the best model")


def test_an_error_is_not_tried_again_and_bad_test_data_loses_no_pass(project, cluster):
    review_config(project, 8)
    project.paddle.write("test.csv", "text,mood\nw1,y\nw2,perhaps\n")
    log = cluster.fail("servers")
    assert "test.csv" in log
    assert log.count("Started trainer 0") == 1
    assert "pass-00000" in project.saved()


def test_files_are_dealt_out_and_share_one_vocabulary(project, cluster):
    write_reviews(project, "b.csv", 5)
    write_reviews(project, "c.csv", 20)
    review_config(project, 8, files='["a.csv", "b.csv", "c.csv"]')
    train_alone(project)
    log = cluster.train("servers", "--num_passes=2")
    for trainer, samples in enumerate((72, 5)):
        assert re.search(rf"^\[trainer {trainer}\] .* Pass=1 Batch=9 samples={samples} ", log, re.M)
        assert list((project.folder / f"out/cache/trainer-{trainer}").glob("*.rows"))
    assert " Job pass=1 samples=77 " in log
    fitted = [project.files(f"{run}/pass-00000")["columns.fitted"] for run in ("out", "alone")]
    assert fitted[0] == fitted[1]


@pytest.mark.parametrize("rule", ["share: 0.3", 'share: 0.3 by_group: "text"'])
def test_a_split_holds_out_the_same_rows_as_on_one_machine(project, cluster, rule):
    write_reviews(project, "b.csv", 25)
    review_config(project, 8, files=f'["a.csv", "b.csv"] validation {{ {rule} }}')
    train_alone(project, "--num_passes=2")
    cluster.train("servers", "--num_passes=2")
    found, wanted = (records(project, run, "training", "validation") for run in ("out", "alone"))
    assert [one["samples"] for one in found] == [one["samples"] for one in wanted] != []


@pytest.mark.parametrize("mode", ["servers", "all_reduce"])
def test_a_trainer_may_have_no_data(project, cluster, mode):
    project.write_config(settings=SETTINGS, batch_size=40)
    train_alone(project, "--num_passes=2")
    cluster.train(mode, "--num_passes=2", launcher=["--trainers=3"])
    cluster.assert_close("out/pass-00001", "alone/pass-00001")


@pytest.fixture
def simple(project):
    project.paddle.write("net.py", SIMPLE)
    for part, rows in (("0", 7), ("1", 3)):
        project.paddle.write(f"{part}.txt", "".join(f"{i % 2} {i} {part}\n" for i in range(rows)))
        project.paddle.write(f"{part}.list", f"{part}.txt\n")
    project.paddle.write("both.list", "0.txt\n1.txt\n")
    return "--config=net.py"


def test_a_script_for_paddlepaddle_starts_its_processes_in_any_order(project, cluster, simple):
    train_alone(project, simple, "--config_args=part=both")
    port = cluster.free_port()
    old = ["--ports_num=1", "--rdma_tcp=tcp", "--use_gpu=false"]
    second = cluster.start_trainer(1, port, simple, *old)
    second.until("Joining the job")
    server = cluster.start("pserver", f"--port={port}", "--num_gradient_servers=2", *old)
    first = cluster.start_trainer(0, port, simple, *old).finish()
    assert project.figures(second.finish(), "samples") == [3, 10]
    assert project.figures(first, "samples") == [7, 10, 10]
    assert "--rdma_tcp is ignored" in server.finish()
    cluster.assert_close("out/pass-00000", "alone/pass-00000")


def test_older_providers_are_divided_only_if_asked(project, cluster, simple):
    flags = [simple, "--config_args=part=both"]
    log = cluster.train("servers", *flags)
    assert "every trainer reads all of the training data" in log
    assert " Job pass=0 samples=20 " in log
    assert " Test samples=10 " in log
    assert " Job pass=0 samples=10 " in cluster.train("servers", *flags, "--split_data")
    one_file = cluster.train("servers", simple, "--config_args=part=0", "--split_data")
    assert " Job pass=0 samples=7 " in one_file


def test_a_test_job_merges_its_evaluators_through_a_trainers_own_server(project, cluster):
    review_config(project, 8)
    train_alone(project)
    test = ["--job=test", "--init_model_path=alone/pass-00000"]
    port = cluster.free_port()
    first = cluster.start_trainer(0, port, *test, "--distribute_test", "--start_pserver")
    second = cluster.start_trainer(1, port, *test, "--distribute_test")
    assert project.figures(second.finish(), "samples") == [14]
    merged = re.search("distribute eval: (.*)", first.finish())[1]
    assert f"Eval: {merged}" in project.train(*test)


def test_a_server_takes_only_the_trainers_that_have_its_token(project, cluster):
    project.paddle.write("token", "a secret\n")
    port = f"--port={cluster.free_port()}"
    server = cluster.start("pserver", port, "--token_file=token")
    assert "token" in project.fail("--nolocal", port)
    project.train("--nolocal", port, env={**os.environ, "PADDLE_JOB_TOKEN": "a secret"})
    server.finish()


def test_a_host_file_starts_the_job_through_mpirun(project, cluster):
    project.paddle.write("hosts", "localhost slots=2  # this machine\n")
    log = cluster.train("servers", launcher=["--hostfile=hosts"])
    assert re.search(r"^\[trainer 0\] .* Job pass=0 samples=40 ", log, re.M)
    assert re.search(r"^\[server 1\] ", log, re.M)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--num_passes=2", "the trainers differ in --num_passes"),
        ("--config=other.pbtxt", "the trainers differ in their vocabularies"),
    ],
)
def test_trainers_that_differ_say_in_what(project, cluster, flag, message):
    write_reviews(project, "b.csv", 9)
    review_config(project, 8, files='"b.csv"')
    (project.folder / "net.pbtxt").rename(project.folder / "other.pbtxt")
    review_config(project, 8)
    port = cluster.free_port()
    trainers = (
        cluster.start_trainer(0, port, "--start_pserver"),
        cluster.start_trainer(1, port, flag),
    )
    for trainer in trainers:
        assert message in trainer.finish(1)


def test_a_taken_port_and_an_absent_server_are_named(project):
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        port = taken.getsockname()[1]
        assert f"127.0.0.1:{port}" in project.paddle.fail("pserver", f"--port={port}")
        assert f"127.0.0.1:{port}" in project.fail("--nolocal", f"--port={port}", "--rpc_timeout=1")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train --nolocal --trainer_id=1", "expected less than --num_gradient_servers"),
        ("train --nolocal --pservers=localhost,localhost", "is listed twice"),
        ("train --nolocal --pservers=localhost:http", "expected HOST, or HOST:PORT"),
        ("train --nolocal --token_file=absent", "--token_file: cannot open absent"),
        ("train --all_reduce", "needs mpirun"),
        ("pserver --nics=xgbe0", "unknown network interface 'xgbe0'"),
        ("pserver --tls_key=key.pem", "expected both"),
        ("launch train", "expected: paddle launch [FLAGS] -- train"),
        ("launch --pservers=localhost -- train", "expected how many servers"),
        ("launch -- train --trainer_id=1", "the launcher sets that"),
        ("launch -- train --num_pases=1", "did you mean '--num_passes'"),
    ],
)
def test_a_bad_flag_is_a_plain_error(paddle, words, message):
    assert message in paddle.fail(*words.split())
