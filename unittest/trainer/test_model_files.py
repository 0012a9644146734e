"""Stored models in every form, binary configs, and merge_model."""

import gzip
import io
import os
import resource
import shutil
import struct
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest

PASS = "out/pass-00000"
NAMES = ["_hidden.w0", "_hidden.wbias", "_guess.w0", "_guess.wbias"]
DIMS = [(6, 8), (1, 8), (8, 3), (1, 3)]
FORMS = ["ours", "legacy", "v2_merged", "tar", "tar_gz"]


class Store:
    """A trained model, which it can store in each form. All go by the same, meaningless name."""

    def __init__(self, project):
        self.project = project
        self.paddle = project.paddle
        self.path = project.folder / "model"
        project.train()
        self.files = project.files(PASS)

    def merge(self, *flags):
        flags = ["--config_file=net.pbtxt", f"--model_dir={PASS}", "--model_file=model", *flags]
        return ["merge_model", *flags]

    def ours(self):
        self.paddle.succeed(*self.merge())

    def legacy(self):
        self.paddle.succeed(*self.merge("--legacy_format"))

    def binary_network(self):
        words = [self.paddle.binary, "dump_config", "net.pbtxt", "--binary"]
        return subprocess.check_output(words, cwd=self.project.folder)

    def v2_merged(self):
        config = self.binary_network()
        parameters = b"".join(self.files[name] for name in NAMES)
        self.path.write_bytes(struct.pack("<q", len(config)) + config + parameters)

    def tar(self, dims=DIMS):
        stream = io.BytesIO()
        archive = tarfile.TarFile(fileobj=stream, mode="w", format=tarfile.GNU_FORMAT)
        for name, (rows, columns) in zip(NAMES, dims, strict=True):
            # ParameterConfig's name, size and dims, all short enough for one byte
            config = bytes(
                [10, len(name), *name.encode(), 16, rows * columns, 72, rows, 72, columns]
            )
            for member, content in ((name, self.files[name]), (name + ".protobuf", config)):
                entry = tarfile.TarInfo(member)
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
        self.path.write_bytes(stream.getvalue())  # never closed, so it has no closing blocks

    def tar_gz(self):
        self.tar()
        self.path.write_bytes(gzip.compress(self.path.read_bytes(), compresslevel=0))

    def write(self, form):
        getattr(self, form)()
        return self.path.read_bytes()

    def score(self, *flags):
        return self.project.reports(self.paddle.succeed("train", "--job=test", *flags).stderr)

    def error(self, content):
        self.path.write_bytes(content)
        return self.project.fail("--job=test", "--init_model_path=model")

    def offset_of(self, name):
        """Where a parameter's values begin in the model."""
        return self.path.read_bytes().index(self.files[name][16:])


@pytest.fixture
def store(project):
    return Store(project)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_holds_the_same_values(store, form):
    store.write(form)
    wanted = store.score(f"--init_model_path={PASS}")
    assert store.score("--config=net.pbtxt", "--init_model_path=model") == wanted != []


@pytest.mark.parametrize("form", ["ours", "legacy"])
def test_a_model_supplies_the_config(store, form):
    store.write(form)
    wanted = store.score(f"--init_model_path={PASS}")
    (store.project.folder / "net.pbtxt").unlink()
    assert store.score("--init_model_path=model") == wanted
    assert store.score("--config=model", f"--init_model_path={PASS}") == wanted
    store.paddle.write("list", f"model\n{PASS}\n")
    assert store.score("--model_list=list") == [*wanted, wanted[0].replace("Pass=0", "Pass=1")]


def test_training_from_a_model_saves_its_config_as_text(store):
    store.ours()
    store.paddle.succeed("train", "--init_model_path=model", "--num_passes=1", "--save_dir=more")
    assert store.project.files("more/pass-00000")["path.txt"] == b"model.pbtxt"
    store.paddle.succeed("train", "--start_pass=1", "--num_passes=1", "--save_dir=more")
    assert store.project.saved("more") == ["pass-00000", "pass-00001"]


def test_an_archive_supplies_no_config(store):
    store.tar()
    assert "model holds no network" in store.paddle.fail("train", "--init_model_path=model")
    assert "model is a v2 archive; expected a config" in store.project.fail("--config=model")


@pytest.mark.parametrize("form", FORMS)
def test_an_absent_parameter_follows_the_strategy(store, form):
    store.write(form)
    store.project.edit_config('softmax"', 'softmax" bias_attr { name: "new" initial_std: 1 }')
    flags = ["--config=net.pbtxt", "--init_model_path=model"]
    assert "model has no values for parameter 'new'" in store.project.fail(*flags)
    scores = {}
    for strategy in ("zero", "rand"):
        flag = f"--load_missing_parameter_strategy={strategy}"
        scores[strategy] = store.score(*flags, flag)
        assert scores[strategy] == store.score(*flags, flag, f"--init_model_path={PASS}")
    assert scores["zero"] != scores["rand"]


@pytest.mark.parametrize("form", FORMS)
def test_a_mismatch_names_the_parameter_and_both_sizes(store, form):
    content = store.write(form)
    store.project.edit_config(" size: 8", " size: 9")
    error = store.error(content)
    assert "parameter '_hidden.w0': model holds 48 values; the config expects 54" in error


def test_a_matrix_of_another_shape_is_refused(store):
    store.tar([(8, 6), *DIMS[1:]])
    assert "holds 8 x 6 values; the config expects 6 x 8" in store.error(store.path.read_bytes())


@pytest.mark.parametrize("form", FORMS)
def test_a_short_file_names_the_parameter_and_both_sizes(store, form):
    content = store.write(form)
    error = store.error(content[: store.offset_of("_guess.w0") + 40])
    sizes = "has 40 bytes; expected 96" if form == "ours" else "holds 10 values; expected 24"
    assert "_guess.w0'" in error and sizes in error


@pytest.mark.parametrize(
    ("form", "message"),
    [("ours", "'parameter/_guess.w0' does not match its checksum"), ("tar_gz", "is damaged")],
)
def test_a_changed_value_is_noticed_where_there_are_checksums(store, form, message):
    content = bytearray(store.write(form))
    content[store.offset_of("_guess.w0")] ^= 1
    assert message in store.error(content)


def test_absurd_lengths_are_refused(store):
    huge = struct.pack("<q", 1 << 50)
    content = store.write("legacy")
    assert f"announces a config of {1 << 50} bytes" in store.error(huge + content[8:])
    for form in ("ours", "legacy", "tar"):
        content = store.write(form)
        start = store.offset_of("_hidden.w0")
        length = start - (32 if form == "ours" else 8)  # ours has the name in between
        error = store.error(content[:length] + huge + content[length + 8 :])
        assert "_hidden.w0'" in error and str(1 << 50) in error


@pytest.mark.parametrize("content", [b"", b"words", gzip.compress(b"words" * 200)])
def test_a_file_that_is_no_model_is_refused(store, content):
    assert "model is damaged" in store.error(content)


def test_the_legacy_format_is_a_config_and_then_the_parameter_files(store):
    content = store.write("legacy")
    (length,) = struct.unpack_from("<q", content)
    assert content[8 + length :] == b"".join(store.files[name] for name in NAMES)
    (store.project.folder / "config").write_bytes(content[8 : 8 + length])
    initial = f"--init_model_path={PASS}"
    assert store.score("--config=config", initial) == store.score(initial)


def test_a_network_alone_is_a_config_where_no_data_is_needed(store):
    paddle = store.paddle
    text = paddle.succeed("dump_config", "net.pbtxt").stdout
    paddle.write("text", text)
    (paddle.folder / "binary").write_bytes(store.binary_network())
    for name in ("text", "binary"):
        assert paddle.succeed("dump_config", name).stdout == text
        assert f"{name}: the config is a network alone" in paddle.fail("train", "--config", name)
    paddle.write("text", 'layers { name: "x" type: "data" size: 2 }\nlayers { type: "cf" }')
    assert "text:2: " in paddle.fail("dump_config", "text")
    paddle.write("text", 'layers { name: "x" type: "data" size: 2 }\nopt_config {}')
    assert "text:2: 'opt_config' belongs beside" in paddle.fail("dump_config", "text")


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--config_file=", "--config_file is missing"),
        ("--model_dir=", "--model_dir is missing"),
        ("--model_file=", "--model_file is missing"),
        ("--model_dir=out", "out has no values for parameter '_hidden.w0'"),
        ("--model_file=net.pbtxt", "net.pbtxt is the config"),
        ("--model_file=out", "it is no plain file"),
        ("--model_file=absent/model", "No such file"),
        ("--num_passes=1", "unknown flag"),
    ],
)
def test_merge_model_refuses(store, flag, message):
    assert message in store.paddle.fail(*store.merge(flag))
    assert not store.path.exists()


@pytest.mark.parametrize("flag", ["--legacy_format", "--nolegacy_format"])
def test_a_failed_merge_leaves_the_old_file(store, flag):
    store.path.write_text("old")
    before = sorted(os.listdir(store.project.folder))
    error = store.paddle.fail(
        *store.merge(flag),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
    )
    assert "File too large" in error
    assert store.path.read_text() == "old"
    assert sorted(os.listdir(store.project.folder)) == before


def test_version_1_of_our_format_still_loads(paddle):
    """It holds one fc layer, with the weights [[1, 2], [3, 4]] and the bias [0.5, -0.5]."""
    shutil.copy(Path(__file__).with_name("model_v1.paddle"), paddle.folder)
    np.save(paddle.folder / "x.npy", np.float32([[1, 0], [1, 1]]))
    paddle.succeed(
        "train", "--job=test", "--init_model_path=model_v1.paddle", "--predict_output_dir=."
    )
    assert (paddle.folder / "rank-00000").read_text() == "1.5 1.5;\n4.5 5.5;\n"
