"""Tables with sparse_update, trained by the command."""

import shutil
from pathlib import Path

import numpy as np
import pytest

EXAMPLE = Path(__file__).parents[2] / "configs/logistic_regression"

CONFIG = """\
data_config {{ array {{ layer: "x" file: "x.npy" }} array {{ layer: "y" file: "y.npy" }} }}
opt_config {{ batch_size: 8 learning_rate: 0.1 {settings} }}
model_config {{
  layers {{ name: "y" type: "data" size: 2 }}
  layers {{ name: "x" type: "data" size: 50 }}
  layers {{
    name: "row" type: "mixed" size: 4
    inputs {{
      input_layer_name: "x" proj_conf {{ type: "table" }} param_attr {{ name: "table" {table} }}
    }}
  }}
  layers {{ name: "guess" type: "fc" size: 2 active_type: "softmax" }}
  layers {{ name: "cost" type: "cross_entropy" input: ["guess", "y"] }}
}}
"""


@pytest.fixture
def train(project):
    ids = np.random.default_rng(0).integers(30, size=40)
    np.save(project.folder / "x.npy", ids)
    np.save(project.folder / "y.npy", ids % 2)

    def run(settings, table, *flags):
        """The files of pass 1."""
        project.paddle.write("net.pbtxt", CONFIG.format(settings=settings, table=table))
        project.train("--num_passes=2", *flags)
        return project.files("out/pass-00001")

    return run


def test_a_sparse_checkpoint_equals_the_dense_one_under_adagrad(train):
    dense = train('learning_method: "adagrad"', "")
    sparse = train('learning_method: "adagrad"', "sparse_update: true")
    for name in ("table", "_guess.w0"):
        assert sparse[name] == dense[name]
    # The states differ only in saying which rows were stepped, so a dense run goes on from either.
    crossed = train('learning_method: "adagrad"', "", "--start_pass=1", "--num_passes=1")
    assert crossed["trainer.state"] == dense["trainer.state"]


def test_neither_a_resume_nor_a_report_changes_a_bit(train):
    settings = 'learning_method: "adam" average_window: 0.5 gradient_clipping_threshold: 0.01'
    table = "sparse_update: true decay_rate: 0.1"
    whole = train(settings, table)
    assert train(settings, table, "--start_pass=1", "--num_passes=1") == whole
    assert train(settings, table, "--log_clipping", "--show_parameter_stats_period=1") == whole


def test_a_table_that_version_1_updated_densely_goes_on_so(project):
    """expected_table is what that run saved after its next pass."""
    fixture = Path(__file__).parent / "checkpoint_v1_sparse"
    shutil.copytree(fixture, project.folder, dirs_exist_ok=True)
    log = project.train("--config=", "--start_pass=1")
    assert "sparse_update has no effect on parameter 'table'" in log
    saved = project.values("out/pass-00001/table")
    assert saved == pytest.approx(project.values("expected_table"), abs=1e-5)


def test_a_gather_warns_that_it_updates_its_whole_weight(project):
    np.save(project.folder / "x.npy", np.arange(8))
    np.save(project.folder / "y.npy", np.arange(8) % 2)
    gather = """name: "row" type: "tensor_gather" tensor { axes: 0 }
      inputs { input_layer_name: "x" dims: [50, 4] param_attr { name: "w" sparse_update: true } }
      inputs { input_layer_name: "x" dims: -1 }
    }
    layers { """
    config = CONFIG.format(settings="", table="")
    before, after = config.index('name: "row"'), config.index('name: "guess"')
    project.paddle.write("net.pbtxt", config[:before] + gather + config[after:])
    assert "sparse_update saves no time in layer 'row'" in project.train()


def test_the_logistic_regression_example_learns(project):
    shutil.copytree(EXAMPLE, project.folder, dirs_exist_ok=True)
    project.paddle.write("data", "+1 1:1 7:0.5\n-1 2:1 7:0.5 # a comment\n\n" * 4)
    flags = "--config=train.py", "--config_args=train=data,test=data"
    assert project.figures(project.train(*flags), "auc")[-1] == 1


WATCHED_DATA = """
from paddle.trainer.PyDataProvider2 import *
@provider({"id": integer_value(2), "seen": integer_value_sequence(2)}, should_shuffle=False)
def process(_, name):
    yield from ({"id": id, "seen": [0]} for id in (0, 1))
"""

WATCHED_CONFIG = """
from paddle.trainer_config_helpers import *
define_py_data_sources2(["x"], None, "watched", "process")
settings(batch_size=1, learning_rate=1, learning_method=MomentumOptimizer(0.5))
def embed(ids):
    return embedding_layer(ids, 1, param_attr=ParamAttr("t", initial_std=0, sparse_update=True))
def feed_back(_):
    row = embed(maxid_layer(concat_layer([memory("row", 1)] * 2)))
    return addto_layer([row], name="row")
id, seen = data_layer("id", 2), data_layer("seen", 2)
sum_evaluator({})
inputs(id, seen)
outputs(sum_cost(embed(id)))
"""


@pytest.mark.parametrize(
    "watched",
    ["embed(seen)", "recurrent_group(embed, seen)", "recurrent_group(feed_back, seen)"],
)
def test_a_lookup_that_gets_no_gradient_touches_its_row(project, watched):
    project.paddle.write("watched.py", WATCHED_DATA)
    project.paddle.write("net.py", WATCHED_CONFIG.format(watched))
    project.train("--config=net.py")
    assert list(project.values("out/pass-00000/t")) == [-1.5, -1]
