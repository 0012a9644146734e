"""The functions for layers that rearrange sequences or look through windows."""

INPUTS = 'x, a, b, y = (data_layer(name, 4) for name in "xaby")\n'


def test_positions_are_fed_after_all_other_inputs(config):
    dump = config.dump(
        INPUTS + "outputs(seq_concat_layer(sub_nested_seq_layer(seq_slice_layer(x, a, a), b), y))"
    )
    assert dump.model["input_layer_names"] == ["x", "y", "a", "b"]


def test_slips_of_v1_are_kept_and_warned_of(config):
    dump = config.dump(
        INPUTS
        + """expand_layer(x, y, "e", True); sub_seq_layer(x, a, b, bias_attr=True, name="s")
seq_reshape_layer(x, 2, TanhActivation(), "r"); expand_layer(x, y, "biased", ParamAttr())"""
    )
    assert list(dump.parameters) == ["_biased.wbias"]
    assert dump.layers["r"]["active_type"] == ""
    assert dump.log.count("gives it no bias") == 2
    assert "act has no effect" in dump.log


def test_padding_is_learnt_unless_refused(config):
    dump = config.dump(
        INPUTS
        + """mixed_layer(name="learnt", input=context_projection(x, 4))
mixed_layer(name="zeros", input=context_projection(x, 4, padding_attr=False))
text_conv_pool(x, 3, 2, "text", fc_bias_attr=False)"""
    )
    assert list(dump.parameters) == ["_learnt.w0", "_text_conv_fc.w0"]
    assert dump.parameters["_learnt.w0"]["dims"] == [3, 4]
    assert dump.start_of("_learnt.w0") == [0, 0, 0]
    assert dump.layers["zeros"]["inputs"][0]["proj_conf"]["context_start"] == -2
    assert dump.log == ""


def test_low_level_calls_give_the_same_layers_as_the_functions(config):
    low = config.dump(
        INPUTS
        + """Layer("1", "expand", inputs=["x", "y"]); Layer("2", "seqconcat", inputs=["x", "y"])
Layer("3", "seqreshape", inputs="x", size=2); Layer("4", "subseq", inputs=["x", "a", "b"])
Layer("5", "seq_slice", inputs="x", starts="a", ends=None)
Layer("6", "seq_slice", inputs="x", starts="a", ends="b")
Layer("7", "sub_nested_seq", inputs="x", selected_indices="a")
Layer("8", "row_conv", inputs="x", context_length=3)
ExpressionLayer("9", ContextProjection("x", -1, 2, True))
blocks = BlockExpand(1, block_x=2, block_y=1, stride_x=1, stride_y=1, padding_x=0, padding_y=0)
Layer("10", "blockexpand", inputs=Input("x", block_expand=blocks))"""
    )
    high = config.dump(
        INPUTS
        + """expand_layer(x, y, "1"); seq_concat_layer(x, y, name="2")
seq_reshape_layer(x, 2, name="3"); sub_seq_layer(x, a, b, name="4")
seq_slice_layer(x, a, None, "5"); seq_slice_layer(x, a, b, "6"); sub_nested_seq_layer(x, a, "7")
row_conv_layer(x, 3, name="8"); mixed_layer(name="9", input=context_projection(x, 2))
block_expand_layer(x, 2, 1, 1, 1, num_channels=1, name="10")"""
    )
    assert low.layers == high.layers


def test_a_slice_needs_an_end(config):
    assert "both None" in config.error(INPUTS + "seq_slice_layer(x, None, None)")
