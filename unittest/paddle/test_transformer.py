import pytest

STEPS = 'x = data_layer("x", 8)\n'


def test_weights_start_by_their_layers_rule_unless_told_otherwise(config):
    dump = config.dump("""
        x = data_layer("x", 16)
        x = position_embedding_layer(x, 50, "learnt")
        x = position_embedding_layer(x, name="fixed")
        x = layer_norm_layer(x, name="named", param_attr=ParamAttr(name="scale"))
        x = layer_norm_layer(x, name="told", param_attr=ParamAttr(initial_mean=2, initial_std=0))
        self_attention_layer(x, 2, size=4, name="look", param_attr=[ParamAttr("in"), None])
    """)
    assert dump.start_of("_learnt.w0") == [0, 0.02, 0]
    assert dump.start_of("scale") == [1, 0, 0]
    assert dump.start_of("_told.w0") == [2, 0, 0]
    assert "_fixed.w0" not in dump.parameters
    dims = [dump.parameters[name]["dims"] for name in ("in", "_look.w1", "_look.wbias")]
    assert dims == [[16, 12], [4, 4], [1, 16]]
    assert "no effect" not in dump.log


@pytest.mark.parametrize(
    ("pre_norm", "types"),
    [
        (True, "layer_norm self_attention addto layer_norm fc fc addto layer_norm"),
        (False, "self_attention addto layer_norm fc fc addto layer_norm"),
    ],
)
def test_an_encoder_has_its_norms_where_it_is_told(config, pre_norm, types):
    layers = config.dump(
        STEPS + f"transformer_encoder(x, 1, 2, None, 0.1, {pre_norm}, causal=True, name='t')"
    ).layers
    assert [layer["type"] for layer in layers.values()] == ["data", *types.split()]
    attention, inner = layers["t_0_attention"], layers["t_0_feed_forward_inner"]
    assert (attention["num_heads"], attention["causal"], attention["drop_rate"]) == (2, True, 0.1)
    assert (inner["size"], inner["active_type"], inner["drop_rate"]) == (32, "gelu", 0.1)


def test_an_encoder_needs_a_layer(config):
    assert "num_layers is 0" in config.error(STEPS + "transformer_encoder(x, 0, 2)")
