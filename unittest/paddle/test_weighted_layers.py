"""The functions for projections, operators and the layers with weights."""

import pytest

INPUTS = 'a, b, c = data_layer("a", 4), data_layer("b", 4), data_layer("c", 6)\n'


def sources(layer):
    return [link["input_layer_name"] for link in layer["inputs"]]


def test_later_operands_go_last_but_feed_in_the_order_written(config):
    dump = config.dump(
        INPUTS
        + 'outputs(mixed_layer(0, [dotmul_operator(x=a, y=b), full_matrix_projection(c)], "m"))'
    )
    assert sources(dump.layers["m"]) == ["a", "c", "b"]
    assert dump.model["input_layer_names"] == ["a", "b", "c"]
    assert dump.parameters["_m.w1"]["dims"] == [6, 4]
    assert dump.log == ""


def test_low_level_terms_give_the_same_layer_as_the_functions(config):
    start = INPUTS + 'maps = data_layer("maps", 6, height=1, width=2)\n'
    low = config.dump(
        start
        + """ExpressionLayer("m", [
            DotMulOperator(["a", "b"], scale=2), IdentityProjection("a"), DotMulProjection("b"),
            ScalingProjection("b"), TableProjection("c"), IdentityOffsetProjection("c", 1),
            SliceProjection("maps", [(0, 1), (2, 3)])])"""
    )
    high = config.dump(
        start
        + """mixed_layer(name="m", input=[
            dotmul_operator(a, b, 2), identity_projection(a), dotmul_projection(b),
            scaling_projection(b), table_projection(c), identity_projection(c, 1),
            slice_projection(maps, [(0, 1), (2, 3)])])"""
    )
    assert low.layers["m"] == high.layers["m"]
    assert low.layers["m"]["inputs"][6]["proj_conf"]["slices"] == {"start": 4, "end": 6}
    assert low.start_of("_m.w2") == [0, 0.01, 0]
    assert high.start_of("_m.w2") == [0, 1, 0]
    assert low.log == high.log == ""


def test_the_size_of_an_offset_counts_where_nothing_else_gives_one(config):
    dump = config.dump(
        INPUTS
        + 'mixed_layer(name="own", input=identity_projection(c, 1, 2))\n'
        + 'mixed_layer(name="rest", input=identity_projection(c, 1))\n'
        + 'mixed_layer(name="other", input=[identity_projection(c, 1, 2), identity_projection(a)])'
    )
    assert [dump.layers[name]["size"] for name in ("own", "rest", "other")] == [2, 5, 4]
    assert "layer 'other': the size 2 of the projection of 'c' has no effect" in dump.log


def test_joined_projections_get_a_bias_only_from_a_param_attr(config):
    dump = config.dump(
        INPUTS
        + 'concat_layer([identity_projection(a)], name="none", bias_attr=True)\n'
        + 'concat_layer([identity_projection(a)], name="some", bias_attr=ParamAttr())'
    )
    assert list(dump.parameters) == ["_some.wbias"]
    assert "conf.py:3: bias_attr=True has no effect" in dump.log


def test_default_names_and_parameters(config):
    dump = config.dump("""
        x, image = data_layer("x", 4), data_layer("image", 12, height=2, width=3)
        embedding_layer(x, 2)
        tensor_layer(x, image, 3)
        selective_fc_layer(x, 12, image)
        selective_fc_layer(x, 12, image, has_selected_colums=False, bias_attr=False, name="all")
        factorization_machine(x, 5)
        scale_shift_layer(x)
        prelu_layer(image, channel_shared=False)
        prelu_layer(image, channel_shared=True)
        outputs(gated_unit_layer(x, 2, gate_bias_attr=False))
    """)
    assert {name: each["dims"] for name, each in dump.parameters.items()} == {
        "___embedding_0__.w0": [4, 2],
        "___tensor_layer_0__.w0": [4, 12, 3],
        "___tensor_layer_0__.wbias": [1, 3],
        "___selective_fc_layer_0__.w0": [12, 4],
        "___selective_fc_layer_0__.wbias": [1, 12],
        "_all.w0": [12, 4],
        "_all.w1": [12, 12],
        "___factorization_machine_0__.w0": [4, 5],
        "___scale_shift_0__.w0": [1, 1],
        "___scale_shift_0__.wbias": [1, 1],
        "___prelu_layer_0__.w0": [1, 2],
        "___prelu_layer_1__.w0": [1, 1],
        "___gated_unit_layer_0___input_proj.w0": [4, 2],
        "___gated_unit_layer_0___input_proj.wbias": [1, 2],
        "___gated_unit_layer_0___gate.w0": [4, 2],
    }
    assert dump.model["output_layer_names"] == ["__gated_unit_layer_0___gated_act"]
    assert dump.start_of("___prelu_layer_0__.w0") == [0.25, 0, 0]
    assert dump.start_of("_all.w1") == [0, 0.01, 0]
    assert dump.log == ""


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("concat_layer([a, identity_projection(b)])", "expected a projection"),
        ("dotmul_operator(a)", "b is None, expected a layer"),
        ("slice_projection(a, [(0, 1)])", "no channels to slice"),
        ("slice_projection(data_layer('i', 8, height=2, width=2), [(1, 3)])", "range (1, 3)"),
        ("selective_fc_layer(a, 6)", "select is None"),
        ("prelu_layer(a, channel_shared=True)", "needs an image"),
    ],
)
def test_mistakes_name_the_line(config, call, message):
    error = config.error(INPUTS + call)
    assert "conf.py:3" in error
    assert message in error
