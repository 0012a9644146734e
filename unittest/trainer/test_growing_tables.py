"""Tables that grow, from the providers to the stored models."""

import shutil
from pathlib import Path

import numpy as np
import pytest

PROVIDER = """
import numpy as np
from paddle.trainer.PyDataProvider2 import *

def hook(settings, kind, **_):
    one, many, settings.key = {
        "ids": (integer_value(99), integer_value_sequence(99), int),
        "integers": (integer_key(), integer_key_sequence(), lambda i: 2**64 - 1 - i * 2**57),
        "strings": (string_key(), string_key_sequence(), lambda i: "\\xe9" * i),
    }[kind]
    settings.input_types = {"user": one, "seen": many, "label": integer_value(2)}

@provider(init_hook=hook, cache=CacheType.CACHE_PASS_IN_MEM)
def process(settings, name):
    first = 0 if name == "today" else 30
    for number, row in enumerate(np.random.default_rng(first).integers(40, size=(48, 4))):
        user, *seen = (settings.key(first + int(i)) for i in row[: 2 + number % 3])
        if number % 2:  # other spellings of the same keys
            seen = [k.encode() for k in seen] if isinstance(user, str) else np.uint64(seen)
        yield {"user": user, "seen": seen, "label": row[0] % 2}
"""

# One table for two layers, of which one feeds a second table too.
CONFIG = """
from paddle.trainer_config_helpers import *
kind = get_config_arg("kind", str, "strings")
define_py_data_sources2([get_config_arg("day", str, "today")], ["tomorrow"], "data", "process",
                        args={{"kind": kind}})
settings(batch_size=6, learning_rate=0.1, learning_method=AdaGradOptimizer(), {settings})
user, seen = (data_layer(n, 99) if kind == "ids" else key_layer(n) for n in ("user", "seen"))
def embed(keys, name="deep", size=3):
    return embedding_layer(keys, size, param_attr=ParamAttr(name, sparse_update=True, {table}))
parts = [embed(user), embed(user, "wide", 1), last_seq({history})]
guess = fc_layer(concat_layer(parts), 2, SoftmaxActivation())
outputs(classification_cost(guess, data_layer("label", 2)))
"""

IN_A_GROUP = """recurrent_group(
    lambda item, who: addto_layer([embed(item), embed(who), memory("sum", 3)], name="sum"),
    [seen, StaticInput(user)])"""

TEXT_CONFIG = """
data_config { array { layer: "key" file: "keys.npy" } array { layer: "y" file: "y.npy" } }
test_data_config { array { layer: "key" file: "keys.npy" } array { layer: "y" file: "y.npy" } }
opt_config { batch_size: 2 learning_rate: 0.5 }
model_config {
  layers { name: "y" type: "data" size: 1 }
  layers { name: "key" type: "data" holds_keys: true }
  layers { name: "row" type: "embedding" size: 1 param_attr { name: "t" initial_std: 0 } }
  layers { type: "square_error" input: ["row", "y"] }
}
"""


class Clicks:
    def __init__(self, project):
        self.project = project
        project.paddle.write("data.py", PROVIDER)

    def configure(self, table="", settings="", history="embed(seen)"):
        text = CONFIG.format(table=table, settings=settings, history=history)
        self.project.paddle.write("net.py", text)

    def train(self, *flags):
        return self.project.train("--config=net.py", *flags)

    def costs(self, *flags):
        return self.project.figures(self.train(*flags), "(?:Avg)?[cC]ost")


@pytest.fixture
def clicks(project):
    return Clicks(project)


@pytest.mark.parametrize("history", ["embed(seen)", IN_A_GROUP], ids=["plain", "group"])
def test_trains_as_a_fixed_table_does(clicks, history):
    clicks.configure("initial_std=0", history=history)
    fixed = clicks.costs("--config_args=kind=ids", "--num_passes=2")
    assert fixed[2] < fixed[0]
    assert clicks.costs("--config_args=kind=integers", "--num_passes=2") == fixed
    assert clicks.costs("--config_args=kind=strings", "--num_passes=2") == fixed


def test_resumes_with_the_same_bits(clicks, project):
    settings = "regularization=L2Regularization(0.01), model_average=ModelAverage(0.5)"
    clicks.configure("min_count=2, max_megabytes=0.004", settings)
    clicks.train("--num_passes=3")
    whole = project.files("out/pass-00002")
    assert 0 < len(project.values("out/pass-00002/deep")) < 30 * 3
    clicks.train("--start_pass=1", "--num_passes=2")
    assert project.files("out/pass-00002") == whole


def test_goes_on_tomorrow_from_a_folder_or_a_model_file(clicks, project, paddle):
    clicks.configure("unseen='initial'")
    _, tested = clicks.costs()
    merge = ["merge_model", "--config_file=net.py", "--model_dir=out/pass-00000", "--model_file=m"]
    assert "'deep' is a table that grows" in paddle.fail(*merge, "--legacy_format")
    paddle.succeed(*merge)
    today = project.values("out/pass-00000/deep")
    assert f"deep: {len(today) // 3} keys, with rows of 3" in paddle.succeed("inspect", "m").stdout
    assert clicks.costs("--job=test", "--init_model_path=m", "--seed=7") == [tested]

    for model, folder in ("out/pass-00000", "a"), ("m", "b"):
        clicks.train(
            "--config_args=day=tomorrow", f"--init_model_path={model}", f"--save_dir={folder}"
        )
    assert project.files("a/pass-00000") == project.files("b/pass-00000")
    tomorrow = project.values("a/pass-00000/deep")
    assert len(tomorrow) > len(today)
    assert 0.5 < np.mean(tomorrow[: len(today)] == today) < 1


def test_a_missing_table_is_seeded_whatever_the_strategy(clicks, project):
    clicks.configure()
    clicks.train()
    for name in ("deep", "deep.keys"):
        (project.folder / "out/pass-00000" / name).unlink()

    def table(strategy):
        start = "--init_model_path=out/pass-00000", f"--load_missing_parameter_strategy={strategy}"
        log = clicks.train(*start, "--seed=7", f"--save_dir={strategy}")
        assert "'deep', so it starts from its initialiser" in log
        return list(project.values(f"{strategy}/pass-00000/deep"))

    assert table("zero") == table("rand")


def test_gradients_are_right(clicks):
    clicks.configure("min_count=5, unseen='initial'")
    assert " deep step=" in clicks.train("--job=checkgrad")


@pytest.mark.parametrize(
    ("kind", "sample", "message"),
    [
        ("integer_key()", "2**64", "expected one key, an int from -2**63 to 2**64 - 1"),
        ("integer_key_sequence()", "np.ones(2)", "row 1: found"),
        ("string_key()", "5", "found 5; expected one key, a str or bytes"),
        ("string_key()", "'a' * 70000", "a key has 70000 bytes; the limit is 65535"),
        ("dense_vector(1)", "[1]", "slot 'key' feeds a key_layer"),
    ],
)
def test_bad_keys_are_named(project, kind, sample, message):
    header = "import numpy as np\nfrom paddle.trainer.PyDataProvider2 import *\n"
    body = f"@provider([dense_vector(1), {kind}])\ndef f(_, name):\n    yield [1], {sample}\n"
    project.paddle.write("data.py", header + body)
    data = (
        'data_config { type: "py2" file_names: "x" load_data_module: "data" load_data_object: "f" }'
    )
    project.paddle.write("net.pbtxt", data + TEXT_CONFIG[TEXT_CONFIG.index("opt_config") :])
    assert message in project.fail()


def test_arrays_feed_keys_and_files_are_checked(project):
    project.paddle.write("net.pbtxt", TEXT_CONFIG)
    np.save(project.folder / "keys.npy", np.int64([2**62, 2**62 + 1, -1]))
    np.save(project.folder / "y.npy", np.float32([1, 2, 3]))
    project.train()
    assert sorted(project.values("out/pass-00000/t")) == [1, 2, 3]

    folder = project.folder / "out/pass-00000"
    test = ["--job=test", "--init_model_path=out/pass-00000"]
    keys = (folder / "t.keys").read_bytes()
    for damaged in keys[:-9], keys.replace(b"\xff" * 8, b"\xfe" * 8), b"":
        (folder / "t.keys").write_bytes(damaged)
        assert "parameter 't': out/pass-00000/t.keys is " in project.fail(*test)
    (folder / "t.keys").unlink()
    assert "t.keys" in project.fail(*test)


@pytest.mark.parametrize("model", ["keys_v1", "model_v2.paddle"])
def test_stored_formats_still_load(paddle, model):
    """In both, the key 2**62 has the row [1], the next key [2], and -1 has [3]."""
    source = Path(__file__).with_name(model)
    (shutil.copytree if source.is_dir() else shutil.copy)(source, paddle.folder / model)
    paddle.write(
        "net.pbtxt", TEXT_CONFIG.replace("  layers { type", '  output_layer_names: "row" #')
    )
    np.save(paddle.folder / "keys.npy", np.int64([-1, 2**62, 7, 2**62 + 1]))
    np.save(paddle.folder / "y.npy", np.zeros(4, np.float32))
    flags = ["--config=net.pbtxt", f"--init_model_path={model}", "--predict_output_dir=."]
    paddle.succeed("train", "--job=test", *flags)
    assert (paddle.folder / "rank-00000").read_text() == "3;\n1;\n0;\n2;\n"
