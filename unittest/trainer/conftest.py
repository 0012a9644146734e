import re

import numpy as np
import pytest

PLAIN_LAYERS = """
  layers { name: "hidden" type: "fc" size: 8 active_type: "tanh" }
"""

# With these layers and settings, a resumed run depends on every kind of saved state.
STATEFUL_LAYERS = """
  layers { name: "hidden" type: "fc" size: 8 }
  layers { name: "norm" type: "batch_norm" active_type: "relu" }
  layers {
    name: "dropped" type: "fc" size: 8 active_type: "tanh" drop_rate: 0.3
    param_attr { decay_rate_l1: 0.01 num_batches_regularization: 7 }
  }
"""
STATEFUL_SETTINGS = """
  learning_method: "adam" learning_rate: 0.01 average_window: 0.5 max_average_window: 9
  learning_rate_schedule: "poly" learning_rate_decay_a: 0.01 learning_rate_decay_b: 0.5
"""

CONFIG = """\
data_config {{ array {{ layer: "x" file: "x.npy" }} array {{ layer: "y" file: "y.npy" }} }}
test_data_config {{ array {{ layer: "x" file: "tx.npy" }} array {{ layer: "y" file: "ty.npy" }} }}
opt_config {{ batch_size: {batch_size} {settings} }}
model_config {{
  layers {{ name: "y" type: "data" size: 3 }}
  layers {{ name: "x" type: "data" }}
  {layers}
  layers {{ name: "guess" type: "fc" size: 3 active_type: "softmax" }}
  layers {{ name: "cost" type: "cross_entropy" input: ["guess", "y"] {cost} }}
  evaluators {{ name: "error" type: "classification_error" input_layers: ["guess", "y"] }}
}}
"""

REPORT_FILES = ("metrics.", "events.out.tfevents.", "report.html")


class Project:
    """A small classifier in the test's folder: 40 training samples and 20 to test, by default."""

    def __init__(self, paddle):
        self.paddle = paddle
        self.folder = paddle.folder
        self.write_data()
        self.write_config()

    def write_data(self, training=40, test=20, shape=(6,)):
        random = np.random.default_rng(0)
        for prefix, count in (("", training), ("t", test)):
            x = random.normal(size=(count, *shape)).astype(np.float32)
            np.save(self.folder / f"{prefix}x.npy", x)
            labels = x.reshape(count, np.prod(shape))[:, :3].argmax(axis=1)
            np.save(self.folder / f"{prefix}y.npy", labels)

    def write_config(
        self, layers=PLAIN_LAYERS, settings="learning_rate: 0.02", batch_size=8, cost=""
    ):
        text = CONFIG.format(layers=layers, settings=settings, batch_size=batch_size, cost=cost)
        self.paddle.write("net.pbtxt", text)

    def write_stateful_config(self, batch_size=8):
        self.write_config(STATEFUL_LAYERS, STATEFUL_SETTINGS, batch_size)

    def edit_config(self, old, new):
        text = (self.folder / "net.pbtxt").read_text()
        assert text.count(old) == 1
        self.paddle.write("net.pbtxt", text.replace(old, new))

    def words(self, *flags):
        return ["train", "--config=net.pbtxt", "--save_dir=out", "--num_passes=1", *flags]

    def train(self, *flags, **options):
        """The log of a run that must succeed."""
        return self.paddle.succeed(*self.words(*flags), **options).stderr

    def fail(self, *flags, **options):
        return self.paddle.fail(*self.words(*flags), **options)

    def saved(self, save_dir="out"):
        """What the folder holds beside the run's report."""
        names = [path.name for path in (self.folder / save_dir).iterdir()]
        return sorted(name for name in names if not name.startswith(REPORT_FILES))

    def files(self, folder):
        return {path.name: path.read_bytes() for path in (self.folder / folder).iterdir()}

    def values(self, path):
        return np.fromfile(self.folder / path, np.float32, offset=16)

    @staticmethod
    def reports(log, start="Pass=|Test |Batch=|Averaged "):
        """The report lines, without the log's prefix."""
        return re.findall(rf"\] ( (?:{start}).*)", log)

    @staticmethod
    def figures(log, key):
        return [float(text) for text in re.findall(rf"(?<!\w){key}=([^\s,]+)", log)]


@pytest.fixture
def project(paddle):
    return Project(paddle)
