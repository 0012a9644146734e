"""The functions for the recurrent layers and their composites."""

X = 'x = data_layer("x", 12)\n'


def test_defaults_and_parameter_shapes(config):
    dump = config.dump(X + "outputs(recurrent_layer(x), lstmemory(x, size=3), grumemory(x))")
    assert {name: each["dims"] for name, each in dump.parameters.items()} == {
        "___recurrent_layer_0__.w0": [12, 12],
        "___recurrent_layer_0__.wbias": [1, 12],
        "___lstmemory_0__.w0": [3, 3, 4],
        "___lstmemory_0__.wbias": [1, 21],
        "___gru_0__.w0": [4, 12],
        "___gru_0__.wbias": [1, 12],
    }
    lstm = dump.layers["__lstmemory_0__"]
    activations = [lstm[f"active_{part}type"] for part in ("", "gate_", "state_")]
    assert activations == ["tanh", "sigmoid", "tanh"]
    assert dump.log == ""


def test_low_level_defaults(config):
    lstm = config.dump(X + 'Layer("y", "lstmemory", inputs="x")').layers["y"]
    assert (lstm["active_state_type"], lstm["reversed"], lstm["size"]) == ("sigmoid", False, 3)


def test_each_direction_gets_its_own_arguments(config):
    dump = config.dump(
        X
        + """a = bidirectional_lstm(x, 2, "a", bwd_lstm_cell_attr=ExtraAttr(drop_rate=0.5))
b = bidirectional_gru(x, 2, "b", return_seq=True, fwd_mixed_bias_attr=True)"""
    )
    assert " ".join(dump.layers) == (
        "x lstm_transform_a_fw a_fw lstm_transform_a_bw a_bw a_fw_last a_bw_last a "
        "b_fw_transform b_fw b_bw_transform b_bw b"
    )
    assert [name for name, layer in dump.layers.items() if "drop_rate" in layer] == ["a_bw"]
    assert [name for name in dump.layers if dump.layers[name].get("reversed")] == ["a_bw", "b_bw"]
    assert [name for name in dump.parameters if "form.wbias" in name] == ["_b_fw_transform.wbias"]
    assert dump.log == ""


def test_mistakes_are_named(config):
    assert "given as 12, but its inputs make it 3" in config.error(X + "lstmemory(x, size=12)")
    log = config.dump(X + "last_seq(grumemory(x, reverse=True, layer_attr=ExtraAttr(0, 0.5)))").log
    assert "drop_rate has no effect" in log
    assert "runs backwards" in log
