"""Parameter attributes, training settings and data sources."""

import pickle
import re

import numpy as np
import pytest

NETWORK = '\noutputs(fc_layer(data_layer("x", 4), 2, name="fc"))'


@pytest.mark.parametrize(
    ("attr", "start"),
    [
        ("None", [0, 0.5, 0]),
        ("ParamAttr(learning_rate=2)", [0, 0.5, 0]),
        ("ParamAttr(initial_mean=0.5)", [0.5, 0.2, 0]),
        ("ParamAttr(initial_std=0.3)", [0.1, 0.3, 0]),
        ("ParamAttr(initial_min=0, initial_max=1)", [0.5, 0.5, 1]),
    ],
)
def test_initial_values(config, attr, start):
    dump = config.dump(f"""
        default_initial_mean(0.1)
        default_initial_std(0.2)
        outputs(fc_layer(data_layer("x", 4), 2, name="fc", param_attr={attr}))
    """)
    assert dump.start_of("_fc.w0") == start
    assert dump.start_of("_fc.wbias") == [0, 0, 0]


def test_given_values_win_over_a_smart_default(config):
    dump = config.dump("""
        default_initial_smart(True)
        fc_layer(data_layer("x", 4), 2, name="a", param_attr=ParamAttr(initial_std=0.3))
        Layer("b", "fc", size=2, inputs="x")
    """)
    assert dump.start_of("_a.w0") == [0, 0.3, 0]
    assert dump.start_of("_a.wbias") == [0, 0, 0]
    assert dump.start_of("_b.w0") == [0, 0.5, 0]


def test_a_declared_parameter_keeps_its_attributes(config):
    dump = config.dump("""
        Parameter("w", 8, -1, [4, 2], initial_std=0.3, learning_rate=2)
        outputs(fc_layer(data_layer("x", 4), 2, param_attr=ParamAttr("w")))
    """)
    assert dump.start_of("w") == [0, 0.3, 0]
    assert dump.parameters["w"]["learning_rate"] == 2


def test_settings_reach_only_later_parameters_that_give_no_value(config):
    dump = config.dump("""
        early = fc_layer(data_layer("x", 4), 2, name="early")
        settings(8, learning_method=MomentumOptimizer(0.9), regularization=L2Regularization(0.1))
        outputs(fc_layer(early, 2, name="late", bias_attr=ParamAttr(l2_rate=0, momentum=0.5)))
    """)
    found = {
        name: (parameter.get("momentum", 0), parameter.get("decay_rate", 0))
        for name, parameter in dump.parameters.items()
    }
    assert found == {
        "_early.w0": (0, 0),
        "_early.wbias": (0, 0),
        "_late.w0": (0.9, 0.1),
        "_late.wbias": (0.5, 0),
    }


def test_a_parameters_own_hook_replaces_the_default(config):
    dump = config.dump("""
        default_update_hooks(ParameterHook("pruning", sparsity_ratio=0.5))
        attr = ParamAttr(update_hooks=HookAttr("pruning", 0.25), weight_decay=0.1)
        outputs(fc_layer([data_layer("x", 4)] * 2, 2, name="fc", param_attr=[attr, None]))
    """)
    own, default = (dump.parameters[name] for name in ("_fc.w0", "_fc.w1"))
    assert own["update_hooks"] == [{"type": "pruning", "sparsity_ratio": 0.25}]
    assert default["update_hooks"] == [{"type": "pruning", "sparsity_ratio": 0.5}]
    assert own["weight_decay"] == 0.1


@pytest.mark.parametrize(
    ("call", "fields"),
    [
        ("pass", {"algorithm": "async_sgd", "learning_rate": 1, "batch_size": 1}),
        ("settings(8)", {"algorithm": "sgd", "learning_rate": 0.001, "batch_size": 8}),
        ("settings(8, weight_decay=0.1, warmup_samples=9)", {"weight_decay": 0.1}),
        ("settings(8, learning_method=AdamOptimizer(0.5))", {"adam_beta1": 0.5}),
        ("settings(8, learning_method=RMSPropOptimizer(0.5))", {"ada_rou": 0.5}),
        ("settings(8, model_average=ModelAverage(0.5, 7))", {"max_average_window": 7}),
        ("settings(8); Settings(learning_method='adagrad')", {"learning_method": "adagrad"}),
    ],
)
def test_optimization_fields(config, call, fields):
    assert config.dump(call + NETWORK).whole["opt_config"].items() >= fields.items()


def test_providers_take_pairs_and_lists_of_names(config):
    whole = config.dump(
        'define_py_data_sources2(["a", "b"], "test.list", "feed", ["fit", "score"], {"n": "é"})'
        + NETWORK
    ).whole
    train, test = whole["data_config"], whole["test_data_config"]
    assert (train["file_names"], train["load_data_object"]) == (["a", "b"], "fit")
    assert (test["files"], test["load_data_object"]) == ("test.list", "score")
    assert (train["for_test"], test["for_test"]) == (False, True)
    assert pickle.loads(test["load_data_args"].encode("latin-1")) == {"n": "é"}


def test_arrays_share_their_normalisation(config):
    whole = config.dump(
        'define_array_data_sources({"x": "a.npy"}, {"x": "b.npy"}, std={"x": 255})' + NETWORK
    ).whole
    assert whole["data_config"]["array"] == [{"layer": "x", "file": "a.npy", "std": 255}]
    assert whole["test_data_config"]["array"] == [{"layer": "x", "file": "b.npy", "std": 255}]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("Settings(learning_rat=1)", "learning_rate"),
        ("settings(8, learning_method='adam')", "learning_method is 'adam'"),
        ("define_array_data_sources({'x': 'a'}, mean={'y': 1})", "mean names ['y']"),
        (
            "[define_py_data_sources2('a', None, 'm', 'f') for _ in 'ab']",
            "already has its training",
        ),
    ],
)
def test_misuse_is_refused(config, call, message):
    report = config.error(call + NETWORK)
    assert "conf.py:2: " in report
    assert message in report.splitlines()[0]


@pytest.mark.parametrize(
    "call",
    [
        "ParamAttr(is_static=True, learning_rate=2)",
        "ParamAttr(initial_std=1, initial_min=0, initial_max=1)",
        "ParamAttr(initializer=print)",
        "data_layer('half', 4, height=2)",
        "Settings(usage_ratio=0.5)",
        "cluster_config(nodes=2)",
    ],
)
def test_what_has_no_effect_warns(config, call):
    (warning,) = config.dump(call + NETWORK).log.splitlines()
    assert "conf.py:2: " in warning
    assert "no effect" in warning


def test_a_config_trains_from_arrays(paddle):
    points = np.random.default_rng(0).normal(size=(64, 2)).astype(np.float32)
    np.save(paddle.folder / "x.npy", points)
    np.save(paddle.folder / "label.npy", (points[:, 0] > 0).astype(np.int64))
    paddle.write(
        "conf.py",
        """from paddle.trainer_config_helpers import *
files = {"x": "x.npy", "label": "label.npy"}
define_array_data_sources(files, files)
settings(8, learning_rate=0.1)
guess = fc_layer(data_layer("x", 2), 2, SoftmaxActivation())
outputs(classification_cost(guess, data_layer("label", 2)))
""",
    )
    log = paddle.succeed("train", "--config=conf.py", "--num_passes=5").stderr
    assert float(re.findall(r"Test .*evaluator=(\S+)", log)[-1]) < 0.1


def test_a_parameter_may_have_its_own_learning_method(config):
    dump = config.dump("""
        settings(1, learning_method=RowWiseAdaGradOptimizer(epsilon=0.5))
        x = data_layer("x", 4)
        fc_layer(x, 2, param_attr=ParamAttr("a", learning_method=FtrlOptimizer(beta=2)))
        fc_layer(x, 2, param_attr=ParamAttr("b", learning_method=MomentumOptimizer(0.25)))
        outputs(fc_layer(x, 2, param_attr=ParamAttr("c", learning_method="adam")))
    """)
    methods = [dump.parameters[name]["learning_method"] for name in "abc"]
    assert methods == ["ftrl", "momentum", "adam"]
    assert dump.parameters["b"]["momentum"] == 0.25
    wanted = {"learning_method": "rowwise_adagrad", "ada_epsilon": 0.5, "ftrl_beta": 2}
    assert wanted.items() <= dump.whole["opt_config"].items()


@pytest.mark.parametrize("step", [1, -1])
def test_two_methods_cannot_disagree_on_a_shared_setting(config, step):
    lines = [
        "settings(1, learning_method=AdamOptimizer(beta1=0.5))",
        "ParamAttr(learning_method=AdamOptimizer())",
    ]
    assert "adam_beta1 is given as" in config.error("\n".join(lines[::step]) + NETWORK)
