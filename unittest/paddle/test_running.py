"""How a config file is run, and how its mistakes are reported."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


def test_an_error_shows_the_users_lines_and_none_of_ours(config, paddle):
    paddle.write("parts.py", "def join(add, *layers):\n    return add(layers, name='sum')\n")
    report = config.error("""
        from parts import join
        join(addto_layer, data_layer("a", 2), data_layer("b", 3))
    """).splitlines()
    assert "parts.py:2: layer 'sum'" in report[0]
    assert report[1:] == [
        "    return add(layers, name='sum')",
        "called from conf.py:3",
        '    join(addto_layer, data_layer("a", 2), data_layer("b", 3))',
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("import json; json.loads('{')", "JSONDecodeError"),
        ("raise SystemExit(0)", "SystemExit"),
        ("data_layer('x', 2, colour=3)", "unexpected keyword argument 'colour'"),
        ("data_layer('x', 'wide')", "layer 'x': size is 'wide', expected an integer"),
        ("data_layer('x', -1)", "layer 'x': size is -1, expected an integer from 0"),
        ("data_layer('x', 1e999)", "size is inf"),
        ("data_layer(7, 2)", "name is 7, expected a string"),
        ("Layer('x', 'data', sise=2)", "sise"),
        ("Layer('x', 'data', reversed=2)", "reversed is 2, expected True or False"),
        ("Layer('x', 'data', offset=2)", "offset is 2, expected a list"),
        ("Layer('x', 'data', conv=2)", "conv is 2, expected the fields of a ConvConfig"),
        ("settings(8, learning_rate=float('nan'))", "learning_rate is nan, expected a number"),
        ("get_config_arg('depth', int)", "'depth' is not given"),
        ("Import('conf.py')", "more than 64 deep"),
        ("Import('absent.py')", "absent.py"),
    ],
)
def test_a_mistake_names_its_line(config, line, message):
    first, source, *rest = config.error(line).splitlines()
    assert "conf.py:2: " in first
    assert message in first
    assert source.strip() == line
    assert len(rest) <= 16


def test_an_error_may_quote_bytes_that_are_not_text(paddle):
    paddle.write("conf.py", 'Layer("y", "addto", inputs="caf\\udce9")')
    assert "'café'" in paddle.fail("dump_config", "conf.py", encoding="latin-1")


def test_python_2_syntax_gets_advice(config):
    report = config.error('print "hello"')
    assert "conf.py:2: SyntaxError" in report
    assert "2to3 -w conf.py" in report


def test_python_2_habits_work(config, paddle):
    paddle.write("old.py", "steps = list(xrange(5 / 2))\n")
    dump = config.dump("""
        import old
        x = data_layer("x", 8 / len(old.steps))
        outputs(fc_layer(x, 10 / 4, name="fc"))
    """)
    assert dump.parameters["_fc.w0"]["dims"] == [4, 2]
    (warning,) = dump.log.splitlines()
    assert "layer 'fc': size is 2.5; using 2" in warning


def test_numpy_scalars_are_numbers(config):
    dump = config.dump("""
        import numpy as np
        settings(np.int8(8), learning_rate=np.float32(0.5))
        x = data_layer("x", np.prod([2, 2]))
        outputs(img_conv_layer(x, 1, np.float32(3), "c", 1, shared_biases=np.bool_(False)))
    """)
    assert dump.parameters["_c.wbias"]["size"] == 12
    assert dump.whole["opt_config"]["learning_rate"] == 0.5


def test_config_arguments(config):
    body = """
        print(get_config_arg("n", int, 1), get_config_arg("on", bool, True),
              get_config_arg("empty", bool, "kept"), get_config_arg("absent", str))
        outputs(data_layer("x", 1))
    """
    printed, warning = config.dump(body, "n=2,n=3,on=false,empty=,typo=1").log.splitlines()
    assert printed == "3 False kept None"
    assert "'typo' has no effect" in warning
    assert "expected true or false" in config.error(body, "on=maybe")
    assert "name=value" in config.error(body, "n")


def test_import_runs_a_file_beside_its_importer(config, paddle):
    paddle.write("parts/outer.conf", "Import('inner.conf', {'width': 2 * half})\nhidden = 1")
    paddle.write("parts/inner.conf", "Layer('x', 'data', size=width)")
    dump = config.dump("""
        Import("parts/outer.conf", {"half": 3})
        assert "hidden" not in globals()
    """)
    assert dump.layers["x"]["size"] == 6
    assert dump.whole["config_files"] == ["parts/outer.conf", "parts/inner.conf"]


def test_the_working_directory_cannot_replace_the_package(config, paddle):
    paddle.write("paddle/__init__.py", "raise ImportError('the wrong package')")
    dump = config.dump("""
        import sys
        assert not {"numpy", "google.protobuf"} & sys.modules.keys()
        outputs(data_layer("x", 1))
    """)
    assert list(dump.layers) == ["x"]


def test_a_script_can_parse_configs(paddle):
    script = """
from paddle.trainer.config_parser import *
from paddle.trainer_config_helpers import *

def network():
    outputs(fc_layer(data_layer("x", 4), get_config_arg("size", int)))

for arguments in ("size=2", "size=3"):
    config = parse_config(network, arguments)
    model = config.model_config
    print(model.layers[1].name, model.parameters[0].dims, config.HasField("data_config"))
assert b"__fc_layer_0__" in model.SerializeToString() and 'name: "x"' in str(model)
try:
    network()
except ConfigError as error:
    print(error)
"""
    packages = Path(paddle.binary).resolve().parents[1] / "python"
    output = subprocess.check_output(
        [sys.executable, "-P", "-c", script], env={**os.environ, "PYTHONPATH": packages}, text=True
    )
    first, second, outside = output.splitlines()
    assert (first, second) == ("__fc_layer_0__ (4, 2) False", "__fc_layer_0__ (4, 3) False")
    assert outside.startswith("no config is running")
