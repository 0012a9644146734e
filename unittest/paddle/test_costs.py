"""The cost functions: names, defaults and wiring."""

START = 'x, one, label = data_layer("x", 4), data_layer("one", 1), data_layer("label", 6)\n'


def test_each_function_has_its_type_name_and_defaults(config):
    dump = config.dump(
        START
        + "cross_entropy_with_selfnorm(x, label)\n"
        + "multi_binary_label_cross_entropy(fc_layer(x, 6, SigmoidActivation()), label)\n"
        + "huber_regression_cost(x, x), huber_classification_cost(one, label)\n"
        + "smooth_l1_cost(x, x), sum_cost(x), rank_cost(one, one, one, coeff=2)\n"
        + "outputs(lambda_cost(one, one), hsigmoid(x, label), nce_layer(x, label))\n"
    )
    expected = {
        "cross_entropy_with_selfnorm": {"softmax_selfnorm_alpha": 0.1},
        "multi_binary_label_cross_entropy": {"type": "multi_binary_label_cross_entropy"},
        "huber_regression_cost": {"type": "huber_regression", "delta": 1},
        "huber_classification_cost": {"type": "huber_classification"},
        "smooth_l1_cost": {"type": "smooth_l1"},
        "sum_cost": {"type": "sum_cost"},
        "rank_cost": {"type": "rank-cost", "coeff": 2},
        "lambda_cost": {"NDCG_num": 5, "max_sort_size": -1},
        "hsigmoid": {"num_classes": 6, "bias_parameter_name": "___hsigmoid_0__.wbias"},
        "nce_layer": {"num_classes": 6, "num_neg_samples": 10, "active_type": "sigmoid"},
    }
    for function, fields in expected.items():
        assert fields.items() <= dump.layers[f"__{function}_0__"].items()
    assert dump.parameters["___hsigmoid_0__.w0"]["dims"] == [5, 4]
    assert dump.parameters["___nce_layer_0__.wbias"]["dims"] == [1, 6]
    assert dump.log == ""


def test_only_the_features_of_nce_have_weights(config):
    call = 'nce_layer([x, x], label, weight=one, param_attr=ParamAttr(name="w"), name="n")'
    links = config.dump(f"{START}outputs({call})").layers["n"]["inputs"]
    assert [link.get("input_parameter_name") for link in links] == ["w", "w", None, None]
    assert "of size 4, expected size 1" in config.error(START + "nce_layer(x, label, weight=x)")


def test_a_multi_label_cost_warns_without_a_sigmoid(config):
    log = config.dump(START + "outputs(multi_binary_label_cross_entropy(x, x))").log
    assert "conf.py:3: layer 'x' has no sigmoid" in log


def test_the_cost_of_a_beam_lists_its_stages_in_order(config):
    stages = "[BeamInput(one, x, label), BeamInput(one, x, label)]"
    dump = config.dump(f"{START}outputs(cross_entropy_over_beam({stages}))")
    links = dump.layers["__cross_entropy_over_beam_0__"]["inputs"]
    assert [link["input_layer_name"] for link in links] == ["one", "x", "label"] * 2
    assert "expected a BeamInput" in config.error(START + "cross_entropy_over_beam(x)")
