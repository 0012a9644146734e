"""The layer functions: names, defaults and wiring."""

import math

import pytest


def sources(layer):
    return [link["input_layer_name"] for link in layer["inputs"]]


def test_default_names_count_for_each_function(config):
    dump = config.dump("""
        x = data_layer("x", 4)
        first, named, second = fc_layer(x, 3), fc_layer(x, 3, name="own"), fc_layer(x, 3)
        with mixed_layer(size=3) as outer:
            inner = mixed_layer(input=full_matrix_projection(x, size=2))
            outer += trans_full_matrix_projection(inner)
        joined = concat_layer([addto_layer([first, dropout_layer(outer, 0.5)]), second])
        outputs(regression_cost(joined, data_layer("y", joined.size)))
    """)
    assert list(dump.layers) == [
        *("x", "__fc_layer_0__", "own", "__fc_layer_1__", "__mixed_1__", "__mixed_0__"),
        *("__dropout_0__", "__addto_0__", "__concat_0__", "y", "__square_error_cost_0__"),
    ]
    assert dump.layers["y"]["size"] == 6
    assert dump.layers["__dropout_0__"]["drop_rate"] == 0.5
    assert dump.parameters["___mixed_0__.w0"]["dims"] == [3, 2]
    assert dump.log == ""


def test_each_layer_has_its_own_default_activation_and_bias(config):
    dump = config.dump("""
        x = data_layer("x", 32, height=4, width=4)
        fc_layer(x, 3, name="fc")
        mixed_layer(3, full_matrix_projection(x), name="mixed")
        addto_layer(x, name="addto")
        img_conv_layer(x, 3, 2, name="conv")
        outputs(batch_norm_layer(x, name="norm"))
    """)
    found = {
        name: (layer.get("active_type", ""), "bias_parameter_name" in layer)
        for name, layer in dump.layers.items()
    }
    assert found == {
        "x": ("", False),
        "fc": ("tanh", True),
        "mixed": ("", False),
        "addto": ("", False),
        "conv": ("relu", True),
        "norm": ("relu", True),
    }


def test_every_activation_is_known_to_the_engine(config):
    dump = config.dump("""
        x = data_layer("x", 1)
        for name in sorted(set(activations.__all__) - {"BaseActivation"}):
            outputs(fc_layer(x, 1, act=globals()[name](), name=name))
    """)
    assert len({layer.get("active_type", "") for layer in dump.layers.values()}) == 23


def test_outputs_finds_the_inputs_depth_first(config):
    dump = config.dump("""
        target, unused, b, a = (data_layer(name, 3) for name in ("target", "unused", "b", "a"))
        outputs(square_error_cost(addto_layer([fc_layer(a, 3), b, a]), target))
        outputs(unused)
    """)
    assert dump.model["input_layer_names"] == ["a", "b", "target"]
    assert dump.model["output_layer_names"] == ["__square_error_cost_0__", "unused"]


def test_inputs_fixes_the_order(config):
    dump = config.dump("""
        a, b = data_layer("a", 3), data_layer("b", 3)
        inputs([b, a])
        outputs(addto_layer([a, b]))
    """)
    assert dump.model["input_layer_names"] == ["b", "a"]


def test_a_network_may_be_deeper_than_pythons_stack(config):
    dump = config.dump("""
        net = data_layer("x", 2)
        for _ in range(2000):
            net = addto_layer([net, net])
        outputs(net)
    """)
    assert dump.model["input_layer_names"] == ["x"]


def test_classification_cost_brings_its_evaluator(config):
    dump = config.dump("""
        guess = fc_layer(data_layer("x", 4), 3, SoftmaxActivation(), "guess")
        label = data_layer("label", 3)
        outputs(classification_cost(guess, label, data_layer("weight", 1), coeff=0.5))
        classification_error_evaluator(guess, label, top_k=2)
    """)
    own, added = dump.model["evaluators"]
    assert own["name"] == "classification_error_evaluator"
    assert own["input_layers"] == sources(dump.layers["__cost_0__"]) == ["guess", "label", "weight"]
    assert (added["name"], added["top_k"]) == ("__classification_error_evaluator_0__", 2)
    assert dump.layers["__cost_0__"]["coeff"] == 0.5


def test_images_take_pairs_and_report_their_shape(config):
    dump = config.dump("""
        x = data_layer("x", 2 * 9 * 8, height=9, width=8)
        conv = img_conv_layer(x, (3, 2), 4, padding=1, padding_y=0, stride=[1, 2])
        up = img_pool_layer(conv, 3, stride=2)
        down = img_pool_layer(conv, 3, stride=2, ceil_mode=False, pool_type=AvgPooling())
        for layer in (conv, up, down):
            print(layer.num_filters, layer.height, layer.width, layer.size)
        outputs(up, down)
    """)
    assert dump.log.splitlines() == ["4 4 8 128", "4 2 4 32", "4 1 3 12"]


def test_a_convolution_leaves_its_deviation_in_the_attribute(config):
    dump = config.dump("""
        attr = ParamAttr(learning_rate=0.5)
        first = img_conv_layer(data_layer("x", 50, height=5, width=5), 3, 4, "a", param_attr=attr)
        outputs(img_conv_layer(first, 1, 2, "b", param_attr=attr), img_conv_layer(first, 1, 2, "c"))
    """)
    assert dump.start_of("_a.w0") == [0, 1 / 3, 0]
    assert dump.start_of("_b.w0") == [0, 1 / 3, 0]
    assert dump.start_of("_c.w0") == [0, math.sqrt(2 / 4), 0]


def test_batch_norm_names_its_statistics(config):
    dump = config.dump("""
        x = data_layer("x", 4)
        outputs(batch_norm_layer(x, name="a", mean_var_names=["mean", "variance"]))
        outputs(batch_norm_layer(x, name="b", param_attr=ParamAttr(name="scale")))
    """)
    assert list(dump.parameters)[:4] == ["_a.w0", "mean", "variance", "_a.wbias"]
    assert dump.parameters["variance"]["is_static"]
    assert dump.start_of("_a.w0") == [1, 0, 0]
    assert dump.start_of("scale") == [0, 0.5, 0]
    assert dump.start_of("_b.w2") == [0, 0, 0]


def test_groups_name_their_parts(config):
    dump = config.dump("""
        net = simple_img_conv_pool(data_layer("x", 100), 3, 2, 2, num_channel=1)
        net = img_conv_bn_pool(net, 3, 2, 2, act=TanhActivation())
        outputs(img_conv_group(net, [3, 2], 2, conv_with_batchnorm=[True, False],
                               conv_batchnorm_drop_rate=[0.25, 0]))
    """)
    assert [(name, layer.get("active_type", "")) for name, layer in dump.layers.items()][1:] == [
        ("__conv_pool_0___conv", "relu"),
        ("__conv_pool_0___pool", ""),
        ("__conv_bn_pool_0___conv", ""),
        ("__conv_bn_pool_0___bn", "tanh"),
        ("__conv_bn_pool_0___pool", ""),
        ("__conv_0__", ""),
        ("__batch_norm_0__", "relu"),
        ("__conv_1__", "relu"),
        ("__pool_0__", ""),
    ]
    assert dump.layers["__batch_norm_0__"]["drop_rate"] == 0.25
    assert dump.log == ""


def test_vgg_16_has_its_published_number_of_weights(config):
    dump = config.dump('outputs(vgg_16_network(data_layer("x", 3 * 224 * 224), 3))')
    assert sum(parameter["size"] for parameter in dump.parameters.values()) == 138_357_544


def test_small_vgg(config):
    dump = config.dump('outputs(small_vgg(data_layer("x", 3 * 32 * 32), 3, 10))')
    types = [layer["type"] for layer in dump.layers.values()]
    assert [types.count(each) for each in ("exconv", "batch_norm", "pool", "fc")] == [10, 11, 5, 2]
    assert dump.parameters["___fc_layer_0__.w0"]["dims"] == [512, 512]


def test_low_level_calls_mix_with_the_rest(config):
    dump = config.dump("""
        data_layer("x", 16)
        Layer("conv", "exconv", num_filters=2, inputs=Input("x", conv=Conv(3, 1, stride=1)))
        Layer("pool", "pool", inputs=Input("conv", pool=Pool("max-projection", 2, 2)))
        Layer("norm", "batch_norm", inputs=Input("pool", image=Image(2)), bias=False)
        ExpressionLayer("sum", [FullMatrixProjection("norm", 3), FullMatrixProjection("x")])
        outputs(fc_layer(LayerOutput("sum", "mixed"), 2))
    """)
    assert dump.parameters["_conv.wbias"]["size"] == 8
    assert dump.start_of("_conv.w0") == [0, 0.01, 0]
    assert dump.start_of("_norm.w1") == [0, 0, 0]
    assert dump.parameters["___fc_layer_0__.w0"]["dims"] == [3, 2]
    assert dump.log == ""


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ('fc_layer("x", 2)', "an input is 'x', expected a layer"),
        ("fc_layer(x, 2, act=ReluActivation)", "write ReluActivation()"),
        ("fc_layer([x, x], 2, param_attr=ParamAttr('w'))", "names one weight for 2 inputs"),
        ("fc_layer([x, x], 2, param_attr=[ParamAttr()])", "param_attr has 1 items"),
        ("fc_layer(x, 2, bias_attr=ParamAttr(sparse_update=True))", "only for weights"),
        ("fc_layer(x, 2, layer_attr=ExtraAttr(drop_rate=-1))", "drop_rate"),
        ("ParamAttr(initial_min=1)", "initial_max is None"),
        ("addto_layer([])", "has no inputs"),
        ("mixed_layer(2, x)", "expected a projection"),
        ("m = mixed_layer(2, full_matrix_projection(x)); m += x", "is complete"),
        ("concat_layer([x, x], bias_attr=True)", "cannot have a bias"),
        ("classification_cost(fc_layer(x, 2), x)", "expects SoftmaxActivation()"),
        ("img_conv_layer(x, (1, 1, 1), 1)", "an (x, y) pair"),
        ("img_pool_layer(x, 2, pool_type=SumPooling())", "SumPooling() cannot pool an image"),
        ("img_conv_group(x, [2, 2], 2, conv_padding=[1])", "conv_padding has 1 items"),
    ],
)
def test_misuse_is_refused(config, call, message):
    report = config.error(f'x = data_layer("x", 4, height=2, width=2)\n{call}')
    assert "conf.py:3: " in report
    assert message in report.splitlines()[0]
