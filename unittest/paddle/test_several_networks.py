import re
from pathlib import Path

import numpy as np
import pytest

SUB_NETWORKS = """
model_type("multi_nn")
EnableSubmodelSuffix()
for task in ["one", "two"]:
    SubModelBegin(task)
    Layer(name="x", type="data", size=3)
    Layer(name="sum", type="fc", size=1, inputs="x", bias=Bias(parameter_name="prior"))
    Inputs("x")
    Outputs("sum")
    SubModelEnd(task)
"""


def test_sub_models_suffix_their_names_and_share_parameters(paddle):
    paddle.write("net.py", SUB_NETWORKS)
    dump = paddle.succeed("dump_config", "net.py").stdout
    assert re.findall(r'parameters {\s+name: "(.*)"', dump) == [
        "_sum@one.w0",
        "prior",
        "_sum@two.w0",
    ]
    assert re.findall(r'output_layer_names: "(.*)"', dump) == ["sum@one", "sum@two"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('model_type("multi_nn")', "", "net.py:5: sub-model 'one' is in a model of type 'nn'"),
        ("SubModelEnd(task)", "", "sub-model 'two' begins inside 'one'"),
        ("SubModelEnd(task)", "SubModelEnd('x')", "names 'x', expected 'one'"),
        ('"one", "two"', '"one", "one"', "there is already a sub-model 'one'"),
        ('inputs="x"', 'inputs="x@one"', "'x@one' belongs to sub-model 'one', not 'two'"),
    ],
)
def test_mistakes_in_sub_models(paddle, old, new, message):
    paddle.write("net.py", SUB_NETWORKS.replace(old, new))
    assert message in paddle.fail("dump_config", "net.py")


@pytest.fixture
def plugin(paddle):
    np.save(paddle.folder / "x.npy", np.random.default_rng(1).normal(size=(8, 3)))
    return Path(paddle.binary).parents[1] / "lib/libswish.so"


def test_a_plugin_layer_has_its_gradient_checked(paddle, plugin):
    paddle.write(
        "net.py",
        f"""
from paddle.trainer_config_helpers import *
load_plugin("{plugin}")
define_array_data_sources({{"x": "x.npy"}})
settings(batch_size=8)
x = data_layer("x", 3)
Layer(name="gated", type="swish", inputs=Input(fc_layer(x, 3).name, initial_mean=1))
outputs(square_error_cost(LayerOutput("gated", "swish", parents=x, size=3), x))
""",
    )
    assert "_gated.w0" in paddle.succeed("train", "--config=net.py", "--job=checkgrad").stderr


def test_a_plugin_network_trains_a_text_config(paddle, plugin):
    paddle.write(
        "net.pbtxt",
        """data_config { array { layer: "x" file: "x.npy" } }
        opt_config { batch_size: 4 learning_rate: 0.1 }
        model_config {
          type: "counting_nn"
          layers { name: "x" type: "data" }
          layers { name: "gated" type: "swish" }
          layers { type: "square_error" input: ["gated", "x"] }
        }""",
    )
    train = ["train", "--config=net.pbtxt", "--num_passes=1"]
    assert "unknown model type 'counting_nn'" in paddle.fail(*train)
    assert "cannot load the plug-in absent.so" in paddle.fail(*train, "--plugin=absent.so")
    assert "The network saw 8 rows" in paddle.succeed(*train, f"--plugin={plugin}").stderr


def test_an_extension_module_adds_to_the_scope(paddle):
    paddle.write("more.py", "def get_config_funcs(config):\n    return {'WIDTH': 7}\n")
    paddle.write("net.py", 'Layer(name="x", type="data", size=WIDTH)')
    assert "size: 7" in paddle.succeed("dump_config", "net.py", "extension_module_name=more").stdout
