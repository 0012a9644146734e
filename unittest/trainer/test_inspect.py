"""inspect and make_diagram."""

import os
import re
import subprocess
from xml.etree import ElementTree

import pytest

NETWORK = """
layers { name: "image" type: "data" size: 192 height: 8 width: 8 }
layers { name: "conv" type: "conv" num_filters: 4 conv { filter_size: 3 } active_type: "relu" }
layers { name: "a" type: "fc" size: 10 param_attr { name: "w" } bias_attr { is_static: true } }
layers { name: "b" type: "fc" size: 10 input: "conv" param_attr { name: "w" } bias: false }
layers { name: "sum" type: "addto" input: ["a", "b"] }
"""

TABLE = """\
Layer  Type    Activation  Shape      Parameters  Inputs
image  data                3 x 8 x 8
conv   exconv  relu        4 x 6 x 6         112  image
a      fc                  10              1,450  conv
b      fc                  10             shared  conv
sum    addto               10                     a, b

Inputs: image
Outputs: sum
Layers: 5
Parameters: 1,562 (1,552 trained, 10 static)
"""


def test_inspect_counts_each_parameter_once(paddle):
    paddle.write("net.pbtxt", NETWORK)
    assert paddle.succeed("inspect", "net.pbtxt").stdout == TABLE


def test_inspect_lists_the_parameters_of_a_folder_or_an_archive(project):
    project.train()
    listing = project.paddle.succeed("inspect", "out/pass-00000").stdout
    assert "_hidden.w0" in listing and "done" not in listing
    assert listing.endswith("\nParameters: 83\n")
    members = [f"./{path.name}" for path in project.folder.glob("out/pass-00000/_*")]
    subprocess.run(
        ["tar", "czf", "all.tgz", "-C", "out/pass-00000", *members], cwd=project.folder, check=True
    )
    assert project.paddle.succeed("inspect", "all.tgz").stdout == listing
    assert "no parameter files" in project.paddle.fail("inspect", "out")


def test_looking_at_a_model_runs_no_code(paddle):
    paddle.write(
        "net.py",
        "from paddle.trainer_config_helpers import *\n"
        "define_py_data_sources2('list', 'list', module='absent', obj='process')\n"
        "outputs(data_layer('x', get_config_arg('width', int)))\n",
    )
    flags = ["--config_file=net.py", "--config_args=width=17", "--model_dir=."]
    paddle.succeed("merge_model", *flags, "--model_file=model.py")
    table = paddle.succeed("inspect", "net.py", "width=17").stdout

    no_python = {**os.environ, "PADDLE_PYTHON": str(paddle.folder / "absent")}
    assert paddle.succeed("inspect", "model.py", env=no_python).stdout == table
    assert '"absent"' in paddle.succeed("dump_config", "model.py", "--whole", env=no_python).stdout
    paddle.succeed("make_diagram", "model.py", "net.dot", env=no_python)
    assert "size 17" in (paddle.folder / "net.dot").read_text()
    paddle.write("script.paddle", "print('hello')")
    assert "holds no config" in paddle.fail("inspect", "script.paddle", env=no_python)


def test_graphviz_shows_names_as_they_are(paddle):
    name = r'"]; x -> y \N <b>&lt; é \ '.strip()
    quoted = name.replace("\\", "\\\\").replace('"', '\\"')
    paddle.write("net.pbtxt", NETWORK.replace('"a"', f'"{quoted}"'))
    paddle.succeed("make_diagram", "net.pbtxt", "net.dot")
    picture = subprocess.check_output(["dot", "-Tsvg", paddle.folder / "net.dot"])
    texts = [text.text.strip() for text in ElementTree.fromstring(picture).findall(".//{*}text")]
    assert {name, f"bias _{name}.wbias", "exconv, size 144, relu", "root"} <= set(texts)
    assert texts.count("w") == 2


def test_a_diagram_does_not_replace_its_config(paddle):
    paddle.write("net.pbtxt", NETWORK)
    assert "is the config" in paddle.fail("make_diagram", "net.pbtxt", "./net.pbtxt")


@pytest.mark.parametrize("command", ["inspect", "make_diagram", "merge_model"])
def test_each_command_has_its_own_help(paddle, command):
    text = paddle.succeed(command, "--help").stdout
    assert text.startswith(f"Usage: paddle {command} ") and "num_passes" not in text
    assert f"expected: paddle {command}" in paddle.fail(command)


PLANNED = """
opt_config { batch_size: 4 }
model_config {
  layers { name: "words" type: "data" size: 50 }
  layers { name: "vectors" type: "mixed" size: 8 inputs {
    input_layer_name: "words" proj_conf { type: "table" } } }
  layers { name: "mean" type: "average" }
  layers { name: "hidden" type: "fc" size: 8 }
  layers { name: "norm" type: "batch_norm" active_type: "relu" }
  layers { name: "label" type: "data" size: 8 }
  layers { name: "cost" type: "square_error" input: ["norm", "label"] }
}
"""


def test_a_plan_shows_fusions_and_memory_even_without_the_data(paddle):
    paddle.write("net.pbtxt", PLANNED + 'data_config { type: "simple" files: "absent.list" }')
    done = paddle.succeed("inspect", "--plan", "net.pbtxt")
    training, inference = done.stdout.split("\nInference\n")
    assert "planning without the data" in done.stderr and "For a batch of 4 samples" in training
    assert re.search(r"^batch norm: bias relu +4 x 8 .* norm$", training, re.M)
    assert re.search(r"^matrix product: bias norm bias relu .* hidden \+ norm$", inference, re.M)
    assert re.search(r"^Memory: [\d.]+ KiB for the batch", inference, re.M)


def test_a_plan_needs_none_of_the_memory_that_it_counts(paddle):
    paddle.write("net.pbtxt", PLANNED.replace("size: 50", f"size: {2**31}"))
    report = paddle.succeed("inspect", "net.pbtxt", "--plan").stdout
    assert float(re.search(r"([\d.]+) MiB for parameters and gradients", report)[1]) >= 2**17


def test_a_plan_neither_checks_nor_prints_values(paddle):
    paddle.write(
        "net.pbtxt",
        """opt_config { batch_size: 2 } model_config {
  layers { name: "x" type: "data" size: 4 height: 2 width: 2 }
  layers { name: "box" type: "data" size: 6 }
  layers { type: "scale_sub_region" inputs {
    input_layer_name: "x" scale_sub_region_conf { value: 2 } } inputs { input_layer_name: "box" } }
  layers { type: "sum_to_one_norm" }
  layers { name: "guess" type: "fc" size: 4 active_type: "sigmoid" }
  layers { type: "print" }
  layers { type: "multi_binary_label_cross_entropy" input: ["guess", "x"] }
  evaluators { type: "gradient_printer" input_layers: "guess" }
}""",
    )
    done = paddle.succeed("inspect", "--plan", "net.pbtxt")
    assert "Training" in done.stdout and done.stderr == ""


def test_a_made_up_batch_has_a_limit(paddle):
    paddle.write("net.pbtxt", PLANNED.replace("batch_size: 4", "batch_size: 2000000000"))
    assert "the limit is 16777216" in paddle.fail("inspect", "--plan", "net.pbtxt")
