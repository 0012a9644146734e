import re
import shutil
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "configs/click"
INPUTS = """
a, b, tags = (data_layer(name, 10) for name in ("a", "b", "tags"))
numbers, crosses = data_layer("numbers", 3), data_layer("crosses", 100)
"""


@pytest.mark.parametrize("model", ["logistic", "wide_and_deep", "deep_fm", "dlrm"])
def test_all_but_logistic_regression_learn_an_interaction(paddle, model):
    shutil.copytree(EXAMPLE, paddle.folder, dirs_exist_ok=True)
    done = paddle.succeed(
        "train", "--config=config.py", f"--config_args=model={model}", "--num_passes=3"
    )
    auc = float(re.findall(r"Test .*auc=([\d.]+)", done.stderr)[-1])
    assert 0.55 < auc < 0.7 if model == "logistic" else auc > 0.85


def test_tables_get_their_attributes_and_sparse_updates(config):
    dump = config.dump(
        INPUTS
        + "shared = ParamAttr('ids', initial_std=0.5, learning_rate=3)\n"
        + "attrs = [shared, shared, ParamAttr(is_static=True)]\n"
        + "deep_fm([a, b], sequences=tags, dense=numbers, sparse=crosses, table_attr=attrs,"
        + " name='m')\n"
        + "assert 'sparse_update' not in shared.fields"
    )
    sparse = {name for name, each in dump.parameters.items() if each.get("sparse_update")}
    unnamed = {"_m_crosses_embedding.w0", "_m_crosses_linear.w0", "_m_tags_linear.w0"}
    assert sparse == {"ids", "ids.linear"} | unnamed
    assert [dump.parameters[name]["learning_rate"] for name in ("ids", "ids.linear")] == [3, 3]
    assert dump.start_of("ids") == [0, 0.5, 0]
    assert dump.start_of("ids.linear") == [0, 0, 0]


def test_the_linear_tables_are_never_static_or_pruned(config):
    dump = config.dump(
        INPUTS
        + "pruned = ParamAttr('b', update_hooks=HookAttr('pruning', 0.5))\n"
        + "wide_and_deep([a, b], table_attr=[ParamAttr('a', is_static=True), pruned])"
    )
    held = {n for n, p in dump.parameters.items() if p.get("is_static") or p.get("update_hooks")}
    assert held == {"a", "b"}


def test_dlrm_puts_the_bottom_output_before_the_pairs(config):
    dump = config.dump(
        INPUTS
        + "dlrm_interaction([a, b], dense=numbers, sparse_update=False, name='both')\n"
        + "dlrm_interaction([a, b], sequences=tags, sparse_update=False, name='ids')"
    )
    parts = [dump.layers[each["input_layer_name"]] for each in dump.layers["both"]["inputs"]]
    assert [(part["type"], part["size"]) for part in parts] == [("fc", 16), ("pairwise_dot", 3)]
    assert dump.layers["ids"]["size"] == 3
    assert not any(each.get("sparse_update") for each in dump.parameters.values())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("deep_fm(a, dense=numbers)", "expected two or more to pair"),
        ("wide_and_deep(sparse=crosses)", "the deep part has no input"),
        ("wide_and_deep([a, b], table_attr=[ParamAttr()])", "one for each of 2 fields"),
        ("dlrm_interaction([a, 'b'])", "fields is 'b'"),
    ],
)
def test_a_mistake_is_explained(config, call, message):
    assert message in config.error(INPUTS + call)
