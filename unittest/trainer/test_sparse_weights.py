"""Weights in CSR and CSC, and compacted ones."""

import struct

import numpy as np
import pytest

PASS = "out/pass-00000"
HIDDEN = 'layers {{ name: "hidden" type: "fc" size: 8 param_attr {{ name: "w" {} }} }}'
COMPACT = "is_sparse: true need_compact: true"


def file_of(values, indices=()):
    header = struct.pack("<iIQ", 0, 4, np.size(values))
    return header + np.float32(values).tobytes() + np.int32(indices).tobytes()


def arrays_in(content, form, count=13):
    """The values, the offsets and the positions."""
    values = np.frombuffer(content, np.float32, count, offset=16)
    indices = np.frombuffer(content, np.int32, offset=16 + 4 * count)
    if form == "csr":
        return values, indices[:-count], indices[-count:]
    return values, indices[count:], indices[:count]


def configure(project, attributes):
    project.write_config(HIDDEN.format(attributes), "learning_rate: 0.02")


def cost_of(project, model):
    log = project.train("--job=test", f"--init_model_path={model}")
    return project.figures(log, "AvgCost")[0]


@pytest.mark.parametrize("form", ["csr", "csc"])
def test_is_the_dense_weight_with_those_entries_in_every_form(project, form):
    configure(project, f'is_sparse: true format: "{form}" size: 13')
    project.train()
    values, offsets, positions = arrays_in(project.files(PASS)["w"], form)
    lines = 6 if form == "csr" else 8
    assert list(offsets) == [i * 13 // lines for i in range(lines + 1)]
    matrix = np.zeros((lines, 14 - lines))
    matrix[np.repeat(range(lines), np.diff(offsets)), positions] = values
    assert np.count_nonzero(matrix) == 13

    cost = cost_of(project, PASS)
    for flags in [], ["--legacy_format"]:
        merge = ["--config_file=net.pbtxt", f"--model_dir={PASS}", "--model_file=model", *flags]
        project.paddle.succeed("merge_model", *merge)
        assert cost_of(project, "model") == cost
    assert "Parameters: 48 " in project.paddle.succeed("inspect", "model").stdout

    configure(project, "")
    assert f"holds a {form.upper()} matrix" in project.fail("--init_model_path=model")
    (project.folder / PASS / "w").write_bytes(file_of(matrix if form == "csr" else matrix.T))
    assert cost_of(project, PASS) == pytest.approx(cost, 1e-5)


@pytest.mark.parametrize(
    ("indices", "message"),
    [
        ([0, 1, 1, 1, 2, 2, 2, 3], "it has 8 indices; expected 7 offsets and one for each value"),
        ([0, 2, 1, 1, 2, 2, 2, 3, 4], "expected its row offsets to rise from 0 to 2"),
        ([0, 1, 1, 1, 2, 2, 2, 3, 8], "it has an entry in column 8; expected 0 to 7"),
    ],
)
def test_indices_are_checked(project, indices, message):
    configure(project, 'is_sparse: true format: "csr" size: 2')
    (project.folder / "w").write_bytes(file_of([1, 2], indices))
    error = project.fail("--init_model_path=.", "--load_missing_parameter_strategy=rand")
    assert "./w is damaged" in error
    assert message in error


def test_a_compacted_weight_trains_its_entries_and_resumes(project):
    # L1 sets some of the entries to zero for a while, and they must still be entries afterwards.
    configure(project, f"{COMPACT} decay_rate_l1: 0.3")
    pruned = np.where(np.arange(48) % 3 == 0, 0.05, 0)
    (project.folder / "w").write_bytes(file_of(pruned))
    start = ["--init_model_path=.", "--load_missing_parameter_strategy=rand"]
    project.train(*start, "--num_passes=3")
    first, last = project.values(f"{PASS}/w"), project.values("out/pass-00002/w")
    assert not last[pruned == 0].any()
    assert last[first == 0].any()

    whole = project.files("out/pass-00002")
    project.train("--start_pass=1", "--num_passes=2")
    assert project.files("out/pass-00002") == whole

    compacted = cost_of(project, PASS)
    configure(project, "")
    assert cost_of(project, PASS) == pytest.approx(compacted, 1e-5)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('Layer("y", "fc", size=2, inputs=Input("x", format="csr", nnz=7))', "at most 3 x 2"),
        ("default_compact_func(lambda name: True); fc_layer(x, 2)", "gives True for parameter"),
        (
            "default_compact_func(lambda name: (True, 'csr', True)); fc_layer(x, 2, name='y')",
            "parameter '_y.wbias' is_sparse, which only the weight of an fc",
        ),
    ],
)
def test_what_cannot_be_sparse_is_refused(paddle, line, message):
    header = "from paddle.trainer_config_helpers import *\nx = data_layer('x', 3)\n"
    paddle.write("net.py", header + line)
    error = paddle.fail("dump_config", "net.py")
    assert "net.py:3" in error
    assert message in error
