"""PyData, SimpleData and MultiData, seen through the command."""

import textwrap

import pytest

SOURCE = 'PyData(["a", "b"], load_data_module="feeder", load_data_object="process", {})'


def prepare(paddle, body, options, top="", source="", layers='data_layer("x", 2)'):
    paddle.write(
        "config.py",
        "import pickle\nfrom paddle.trainer_config_helpers import *\n"
        f"TestData({SOURCE.format(source)})\nsettings(batch_size=3)\noutputs({layers})\n",
    )
    paddle.write(
        "feeder.py",
        f"from paddle.trainer.PyDataProviderWrapper import *\n{textwrap.dedent(top)}\n"
        f"@provider({options})\ndef process(obj, name):\n" + textwrap.indent(body, "    "),
    )


def predict(paddle, run):
    (paddle.folder / "model").mkdir(exist_ok=True)
    flags = "--job=test", "--init_model_path=model", "--predict_output_dir=out"
    return run("train", "--config=config.py", *flags)


def rows(paddle):
    return (paddle.folder / "out/rank-00000").read_text().split("\n")[:-1]


def test_nesting_is_told_from_the_first_sample_which_is_still_fed(paddle):
    body = """\
print(name, end="", flush=True)
if name == "b":
    yield [[], [map(float, "12"), (3, 4)]], iter([[0], [1, 0]]), [[[(1, 5)]], [[]]], [1, 2]
    yield [[[5, 6]]], [[]], [[[(0, 7)]]], [0]
"""
    slots = "[DenseSlot(2), SparseNonValueSlot(2), SparseValueSlot(2), IndexSlot(3)]"
    layers = "[data_layer(name, 2) for name in 'abc'] + [data_layer('d', 3)]"
    prepare(paddle, body, f"{slots}, use_seq=True, debug=True", layers=layers)
    done = predict(paddle, paddle.succeed)
    assert done.stdout == "ab"
    assert "option `debug` has no effect" in done.stderr
    assert rows(paddle) == ["1 2;0;1:5;1;", "3 4;1 0;;2;", "5 6;;0:7;0;"]


@pytest.mark.parametrize(
    ("hook", "options", "args"),
    [
        (
            "def hook(obj, *files, load_data_args):\n"
            "    obj.slots, obj.row = [DenseSlot(2)], [len(files), int(load_data_args)]",
            "init_hook=hook",
            "'7'",
        ),
        (
            "def hook(obj, *files, **args):\n"
            "    obj.row = [len(files), int(args['load_data_args'])]\n"
            "    return [DenseSlot(2)]",
            "slots=hook",
            "'7'",
        ),
        (
            "@init_hook_wrapper\ndef hook(obj, file_list, n):\n    obj.row = [len(file_list), n]",
            "[DenseSlot(2)], init_hook=hook",
            "pickle.dumps({'n': 7})",
        ),
    ],
)
def test_hooks_get_the_files_and_arguments(paddle, hook, options, args):
    prepare(paddle, "yield [obj.row]", options, hook, f"load_data_args={args}")
    predict(paddle, paddle.succeed)
    assert rows(paddle) == ["2 7;", "2 7;"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "slots is None"),
        ("[StringSlot(1)]", "slot 'x' is a StringSlot"),
        ("[DenseSlot]", "expected one like DenseSlot(10)"),
        ("[DenseSlot(2)], pool_size=PoolSize(0)", "expected at least 1"),
        ("[DenseSlot(2)]", "file 'a': sample 1: slot 'x': found 3 values; expected 2"),
        ("[DenseSlot(2)], use_seq=True", "slot 'x': row 1: found 1; expected a list"),
    ],
)
def test_a_mistake_is_named(paddle, options, message):
    prepare(paddle, "yield [[1, 2, 3]]", options)
    assert message in predict(paddle, paddle.fail)


def test_the_other_generations_decorator_is_refused(paddle):
    prepare(paddle, "yield", "", "from paddle.trainer.PyDataProvider2 import provider")
    assert "@provider of paddle.trainer.PyDataProviderWrapper" in predict(paddle, paddle.fail)


def test_multi_data_copies_its_sources(config):
    dump = config.dump("""
        source = SimpleData("train.list", feat_dim=2, context_len=0, data_ratio=3)
        both = MultiData([source])
        source.feat_dim = 5
        TrainData(both)
        outputs(data_layer("x", 2))
    """)
    data = dump.whole["data_config"]
    assert data["type"] == "multi"
    wanted = {"type": "simple", "files": "train.list", "feat_dim": 2, "data_ratio": 3}
    assert wanted.items() <= data["sub_data_configs"].items()
    assert "conf.py:2: an item of sub_data is 'a'" in config.error("MultiData(['a'])")
