import csv
import json
import os
import re
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import paddle as package
from paddle import Argument, Error, GradientMachine, StopTraining, load, train

ROOT = Path(__file__).parents[2]
CHURN = ROOT / "configs/churn/churn.pbtxt"
QUIET = {"trainer_count": 1, "minloglevel": 1}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def customers(folder):
    runpy.run_path(CHURN.with_name("make_data.py"), run_name="__main__")


def run_python(code):
    environment = {**os.environ, "PYTHONPATH": str(Path(package.__file__).parents[1])}
    done = subprocess.run(
        [sys.executable, "-P", "-c", code], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_import_is_light():
    loaded = run_python("import sys, paddle; print(*sys.modules)").split()
    assert "numpy" not in loaded and "paddle._core" not in loaded


def test_the_manual(customers):
    Path("configs").symlink_to(ROOT / "configs")
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python-api.md").read_text(), re.S)
    assert "validation" in run_python("".join(examples))


def test_events_are_the_records_and_a_run_repeats(customers):
    seen = []
    run = train(CHURN, save_dir="a", num_passes=2, log_period=50, on_event=seen.append, **QUIET)
    records = map(json.loads, Path("a/metrics.jsonl").read_text().splitlines())
    written = [one["evaluators"]["auc"] for one in records if one["type"] == "validation"]
    assert run.history("auc", "validation") == written and len(written) == 2
    assert seen == run.events and run.status == "finished"
    assert [(one.type, one.batch) for one in seen[:2]] == [("run", 0), ("batches", 50)]
    with pytest.raises(KeyError, match="'auc' of 'training'"):
        run.history("accuracy")

    again = train(CHURN, save_dir="b", num_passes=2, **QUIET)
    assert again.history() == run.history()
    assert "log_period" not in again.events[0].record["flags"]


def stop_with(error):
    def stop(event):
        if event.type == "batches":
            raise error

    return stop


def interrupt(event):
    if event.type == "batches":
        signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize(
    "callback, raised", [(stop_with(LookupError()), LookupError), (interrupt, KeyboardInterrupt)]
)
def test_a_run_that_is_stopped_can_resume(customers, callback, raised):
    flags = {"num_passes": 1, "log_period": 50, **QUIET}
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(raised):
        train(CHURN, save_dir="a", on_event=callback, **flags)
    signal.signal(signal.SIGINT, handler)
    assert Path("a/pass-00000-interrupted/done").exists()
    resumed = train(CHURN, save_dir="a", resume=True, **flags)
    assert resumed.history() == train(CHURN, save_dir="b", **flags).history()


def test_callbacks_stop_and_predict_but_cannot_train(customers):
    assert train(CHURN, log_period=9, on_event=stop_with(StopTraining), **QUIET).status == (
        "interrupted"
    )
    with pytest.raises(Error, match="while it runs"):
        train(CHURN, on_event=lambda event: train(CHURN), **QUIET)
    results = []

    def predict(event):
        if event.type == "end":
            results.extend(load("a").predict("new.csv")["prediction"])

    train(CHURN, save_dir="a", num_passes=1, on_event=[predict], **QUIET)
    assert len(results) == 100


def test_python_configs_providers_and_errors(paddle):
    paddle.write(
        "doubling.py",
        "from paddle.trainer.PyDataProvider2 import *\n"
        "@provider({'x': dense_vector(1), 'y': dense_vector(1)})\n"
        "def process(settings, name):\n"
        "    for i in xrange(8): yield {'x': [i / 8], 'y': [i / 4]}\n",
    )
    paddle.write(
        "line.py",
        "from paddle.trainer_config_helpers import *\n"
        "define_py_data_sources2(['one'], None, 'doubling', 'process')\n"
        "settings(batch_size=4, learning_rate=get_config_arg('rate', float, 0))\n"
        "guess = fc_layer(data_layer('x', 1), 1, act=LinearActivation())\n"
        "outputs(square_error_cost(guess, data_layer('y', 1)))\n",
    )
    train("line.py", config_args={"rate": 0.1}, num_passes=50, saving_period=50, **QUIET)
    [guesses] = (
        load("output/model/pass-00049", config_args="rate=1").predict([[0.0], [1.0]]).values()
    )
    assert guesses == pytest.approx([0, 2], abs=0.05)

    with pytest.raises(Error, match="did you mean '--num_passes'"):
        train("line.py", num_pases=1)
    with pytest.raises(Error, match=r"bad\.py:1: NameError"):
        train(paddle.write("bad.py", "absent"))


def test_rows_give_what_the_command_writes(paddle, customers):
    train(CHURN, save_dir="run", num_passes=1, **QUIET)
    written = paddle.succeed("predict", "--model=run", "--input=new.csv").stdout.splitlines()
    expected = np.float32([row["probability_yes"] for row in csv.DictReader(written)])
    rows = list(csv.DictReader(Path("new.csv").read_text().splitlines()))
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    columns["age"] = np.float64([age or "nan" for age in columns["age"]])
    model = load("run", keep="customer_id", trainer_count=1)
    for data in (rows, iter(rows), columns, Path("new.csv")):
        results = model.predict(data)
        assert results["probability_yes"] == pytest.approx(expected, rel=1e-5)
        assert results["customer_id"] == columns["customer_id"]

    rows[1]["bill"] = "high"
    with pytest.raises(Error, match="the rows, line 2, column 'bill': found 'high'"):
        model.predict(rows)
    with pytest.raises(Error, match=r"one row as \[row\]"):
        model.predict(rows[0])
    results = load("run", max_bad_rows=1).predict(rows[:3])
    assert results["prediction"][1] is None and np.isnan(results["probability_no"][1])


def test_arrays():
    runpy.run_path(ROOT / "configs/c_inference/make_data.py")
    train(ROOT / "configs/c_inference/net.pbtxt", **QUIET, num_passes=1)
    images = np.load("images.npy")[:5]
    machine = GradientMachine(model="output/model/pass-00000")
    machine.forward({"image": images, "label": np.zeros(5, int)})
    model = load("output/model/pass-00000", layers=["guess"])
    for data in (images, {"image": np.float64(images)}):
        [found] = model.predict(data).values()
        assert found == pytest.approx(machine.layer_output("guess").value, rel=1e-4)
    with pytest.raises(Error, match="the array: .*has size 64"):
        model.predict(images[:, :3])


def machine_of(layers):
    Path("net.pbtxt").write_text(f"model_config {{ {layers} }}")
    return GradientMachine("net.pbtxt", trainer_count=1)


def test_the_machine_by_hand():
    machine = machine_of("""
        layers { name: "x" type: "data" size: 2 }
        layers { name: "y" type: "fc" size: 1 bias: false param_attr { name: "w" } }""")
    weight = machine.parameters["w"].value
    weight[:] = [[3], [5]]
    for passes in (1, 2):
        assert machine.forward({"x": [[1, 2]]}, train=True)["y"].value.tolist() == [[13]]
        machine.backward(output_grads={"y": [[2]]})
        assert machine.parameters["w"].grad.tolist() == [[2 * passes], [4 * passes]]

    def update(parameter):
        parameter.value -= parameter.grad

    machine.clear_gradients()
    machine.forward({"x": [[1, 2]]}, train=True)
    machine.backward(update, {"y": [[1]]})
    machine.forward({"x": [[1, 2]]}, train=True)
    with pytest.raises(Error, match="in use"):
        machine.backward(lambda parameter: machine.forward({"x": [[1, 2]]}))
    for inputs, message in [
        ({}, "missing"),
        ({"z": 1}, "no input"),
        ({"x": [[1.0]]}, "expected 2"),
    ]:
        with pytest.raises(Error, match=message):
            machine.forward(inputs)
    machine = None
    assert weight.tolist() == [[2], [3]]


def test_sparse_rows_and_string_keys():
    class Sparse:
        data, indices, indptr, shape = [2.0], [1], [0, 0, 1], (2, 3)

        def tocsr(self):
            return self

    machine = machine_of("""
        layers { name: "x" type: "data" size: 3 }
        layers { name: "user" type: "data" holds_keys: true }
        layers { name: "vector" type: "embedding" size: 2 param_attr { name: "table" } }
        layers { name: "y" type: "fc" size: 1 input: ["x", "vector"] }""")
    found = machine.forward({"x": Sparse(), "user": ["ann", "bo"]}, train=True)["y"].value
    dense = machine.forward({"x": [[0, 2, 0], [0, 0, 0]], "user": ["bo", "ann"]})["y"].value
    assert found == pytest.approx(dense[::-1])
    table = machine.parameters["table"].value
    assert table.shape == (2, 2) and not table.flags.writeable


def test_state_carries_from_batch_to_batch():
    layers = 'layers { name: "x" type: "data" size: 2 } layers { name: "y" type: "recurrent" }'
    machine = machine_of(layers)
    x = np.float32([[1, 2], [3, -1], [0, 1]])

    def run(rows):
        output = machine.forward({"x": Argument(rows, [0, len(rows)])})["y"]
        assert output.sequence_starts.tolist() == [0, len(rows)]
        return output.value

    whole = run(x)
    machine.reset_state()
    run(x[:1])
    state = machine.get_state()
    for _ in range(2):
        assert run(x[1:]) == pytest.approx(whole[1:], rel=1e-5)
        machine.set_state(state)
    with pytest.raises(Error, match="another machine"):
        machine_of(layers).set_state(state)
