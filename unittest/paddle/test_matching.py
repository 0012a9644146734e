import math

import pytest

PAIR = 'x, y = data_layer("x", 6), data_layer("y", 6)\n'
UNIFORM = 1


def test_a_matcher_has_fluids_weights(config):
    dump = config.dump("""
        x, y = data_layer("x", 6), data_layer("y", 6)
        images, u = match_matrix_tensor(x, y, 2, "tanh", name="match")
        told, _ = match_matrix_tensor(x, y, 2, param_attr=ParamAttr("told", initial_std=0.5))
        conv = var_conv_2d(images, x, y, 2, 4, [3, 5], [1, 2], ParamAttr("filters"), name="conv")
        row, col = get_output_layer(conv, "row"), get_output_layer(conv, "col")
        assert (u.size, sequence_topk_avg_pooling(conv, row, col, [1, 3], 4).size) == (1, 8)
    """)
    assert dump.start_of("_match.w0") == [0, math.sqrt(6 / (6 * (2 + 6))), UNIFORM]
    assert dump.start_of("filters") == [0, math.sqrt(6 / (4 + 30)), UNIFORM]
    assert dump.start_of("told") == [0, 0.5, 0]
    assert [dump.parameters[name]["dims"] for name in ("told", "filters")] == [[6, 12], [4, 30]]
    assert dump.layers["match"]["active_type"] == "tanh"
    window = {"channels": 2, "filter_size_y": 3, "filter_size": 5, "stride_y": 1, "stride": 2}
    assert dump.layers["conv"]["inputs"][0]["conv_conf"] == window
    assert "no effect" not in dump.log


def test_the_low_level_form_warns_of_padding(config):
    dump = config.dump("""
        x = data_layer("x", 1)
        image = Input("x", conv=Conv(3, 2, padding=1))
        Layer("conv", "var_conv_2d", inputs=[image, "x", "x"], num_filters=4)
    """)
    assert dump.parameters["_conv.w0"]["dims"] == [4, 18]
    assert "padding has no effect" in dump.log


def test_a_functor_list_may_be_one_string(config):
    layer = config.dump("""
        x, y = data_layer("x", 2), data_layer("y", 6)
        fused_elemwise_activation(x, y, "scale, elementwise_mul", 0, 2, name="f", y_dims=[-1, 2, 3])
    """).layers["f"]
    assert (layer["size"], layer["scale"], layer["axis"]) == (6, 2, 0)
    assert layer["inputs"][1]["dims"] == [-1, 2, 3]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("match_matrix_tensor(x, y, 2, dtype='float64')", "expected 'float32'"),
        ("var_conv_2d(x, x, y, 1, 1, [1, 2, 3])", "filter_size is [1, 2, 3]"),
        ("var_conv_2d(x, x, y, 1, 1, 3)", "input 'x' has size 6; expected 1"),
    ],
)
def test_mistakes(config, call, message):
    assert message in config.error(PAIR + call)
