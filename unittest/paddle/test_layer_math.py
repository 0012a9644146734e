"""Operators on layers, and the functions of the layers without weights."""

import pytest

DATA = 'a, b, s = data_layer("a", 4), data_layer("b", 4), data_layer("s", 1)\n'


def made(dump):
    """The type and inputs of each layer that is not data."""
    return {
        name: (layer["type"], *(link["input_layer_name"] for link in layer["inputs"]))
        for name, layer in dump.layers.items()
        if layer["type"] != "data"
    }


def test_operators_make_ordinary_layers(config):
    dump = config.dump(DATA + "outputs(layer_math.exp((s + a) * s - b))")
    assert made(dump) == {
        "__repeat_layer_0__": ("featmap_expand", "s"),
        "__mixed_0__": ("mixed", "a", "__repeat_layer_0__"),
        "__scaling_layer_0__": ("scaling", "s", "__mixed_0__"),
        "__slope_intercept_layer_0__": ("slope_intercept", "b"),
        "__mixed_1__": ("mixed", "__scaling_layer_0__", "__slope_intercept_layer_0__"),
        "__exp_0__": ("mixed", "__mixed_1__"),
    }
    assert dump.layers["__exp_0__"]["active_type"] == "exponential"
    assert dump.log == ""


@pytest.mark.parametrize(
    ("expression", "lines"),
    [
        ("2 + a", [(1, 2)]),
        ("a * 3", [(3, 0)]),
        ("a - 2", [(1, -2)]),
        ("2 - a", [(-1, 0), (1, 2)]),
    ],
)
def test_a_number_becomes_a_slope_or_an_intercept(config, expression, lines):
    dump = config.dump(DATA + f"outputs({expression})")
    layers = [dump.layers[name] for name in made(dump)]
    assert [(layer["slope"], layer["intercept"]) for layer in layers] == lines
    assert ("v0.11 added it" in dump.log) == (expression == "a - 2")


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("a * b", "'a' * 'b': the sizes are 4 and 4"),
        ("a + data_layer('c', 2)", "'a' + 'c': the sizes are 4 and 2"),
        ("a - 'b'", "an operand of - is 'b', expected a layer or a number"),
        ("interpolation_layer(a, s)", "expected a list of two layers"),
        ("clip_layer(a, 2, 1)", "min is 2 and max is 1"),
        ("pooling_layer(a, CudnnMaxPooling())", "expected one that pools sequences"),
    ],
)
def test_a_bad_operand_is_an_error_at_its_line(config, expression, message):
    error = config.error(DATA + f"outputs({expression})")
    assert "conf.py:3" in error
    assert message in error


def test_default_names_and_the_order_of_inputs(config):
    dump = config.dump(
        DATA
        + "out = clip_layer(convex_comb_layer(cos_sim(resize_layer(a, 2), a, size=2), b), 0, 1)\n"
        + "assert print_layer(out) is None and resize_layer(a, 2).size == 2\n"
        + "outputs(first_seq(pooling_layer(power_layer(out, s), SumPooling(), stride=2)))"
    )
    assert made(dump) == {
        "__resize_0__": ("resize", "a"),
        "__cos_sim_0__": ("cos_vm", "__resize_0__", "a"),
        "__linear_comb_layer_0__": ("convex_comb", "__cos_sim_0__", "b"),
        "__clip_0__": ("clip", "__linear_comb_layer_0__"),
        "__print_0__": ("print", "__clip_0__"),
        "__resize_1__": ("resize", "a"),
        "__power_layer_0__": ("power", "s", "__clip_0__"),
        "__seq_pooling_0__": ("average", "__power_layer_0__"),
        "__first_seq_0__": ("seqlastins", "__seq_pooling_0__"),
    }
    assert dump.model["input_layer_names"] == ["a", "b", "s"]
    assert dump.layers["__print_0__"]["user_arg"] == "layer=__clip_0__ %s"
    assert dump.layers["__seq_pooling_0__"]["average_strategy"] == "sum"
    assert dump.layers["__first_seq_0__"]["select_first"]


def test_the_wrong_end_of_a_recurrent_layer_gets_a_warning(config):
    dump = config.dump(DATA + "a.reverse = True\noutputs(first_seq(a), last_seq(a))")
    assert "use first_seq" in dump.log
    assert "use last_seq" not in dump.log


def test_low_level_keywords_that_are_not_fields(paddle):
    paddle.write(
        "net.py",
        """
Layer(name="x", type="data", size=2)
Layer(name="a", type="clip", inputs="x", min=-1, max=3)
Layer(name="b", type="featmap_expand", inputs="a", num_filters=2, as_row_vector=False)
Layer(name="c", type="seqfirstins", inputs="b", stride=4)
Layer(name="d", type="print", inputs="c", format="seen %s")""",
    )
    dump = paddle.succeed("dump_config", "net.py").stdout
    for line in ["max: 3", '"as_col_vec"', "select_first: true", "seq_pool_stride: 4", '"seen %s"']:
        assert line in dump
    assert "bias" not in dump


def test_habits_of_old_configs(paddle):
    paddle.write(
        "net.py",
        """from paddle.trainer_config_helpers import *
from paddle.trainer.PyDataProvider2 import integer_value_sequence
x = data_layer("x", integer_value_sequence(value_range=3).dim)
both = concat_layer(map(lambda size: fc_layer(x, size), [1, 2]), name="both")
logger.info("%s has size %d", both.full_name, both.size)""",
    )
    assert "both has size 3" in paddle.succeed("dump_config", "net.py").stderr


def test_functions_on_tensors(config):
    dump = config.dump(
        DATA
        + """
pairs = Shaped(a, [-1, 2, 2])
scores = tensor_op("matmul", pairs, TensorWeight([3, 2]), transpose_y=True, name="scores")
outputs(elementwise("subtract", 1, scores, name="rest"))
"""
    )
    assert dump.layers["scores"]["size"] == dump.parameters["_scores.w1"]["size"] == 6
    assert dump.layers["rest"]["tensor"] == {"function": "subtract", "values": 1}
    assert dump.layers["rest"]["reversed"]


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        ('elementwise("clip", 0, a, 1)', "all numbers on one side"),
        ('Port("x", [-1], "int8")', "type is 'int8'"),
        ('addto_layer(a, layer_attr=ExtraAttr(port=Port("x", [-1, -1])))', "at most one -1"),
        ('data_layer("c", 4, layer_attr=ExtraAttr(port=Port("x", [-1, 3])))', "rows of 4"),
        ('data_layer("c", 4, layer_attr=ExtraAttr(port=Port("a", [-1, 4])))', "port name 'a'"),
    ],
)
def test_mistakes_with_tensors_and_ports(config, call, problem):
    assert problem in config.error(DATA + call)
