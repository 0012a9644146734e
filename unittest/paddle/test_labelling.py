"""CRF and CTC, from the config functions to the reports."""

import gzip
import math
import re
import shutil
from pathlib import Path

import pytest

START = """
x = fc_layer(data_layer("x", 3), 3, LinearActivation(), name="scores")
tags, text = data_layer("tags", 3), data_layer("text", 2)
"""


def test_each_function_has_its_type_name_and_defaults(config):
    dump = config.dump(
        START
        + "chain, best = crf_layer(x, tags), crf_decoding_layer(x, 3, tags)\n"
        + "assert (chain.size, best.size) == (1, 1)\n"
        + "outputs(chain, best, ctc_layer(x, text), warp_ctc_layer(x, text, norm_by_times=True))"
    )
    expected = {
        "crf": {"coeff": 1},
        "crf_decoding": {},
        "ctc": {"norm_by_times": False},
        "warp_ctc": {"norm_by_times": True, "blank": 0},
    }
    for kind, fields in expected.items():
        assert {"type": kind, "size": 3, **fields}.items() <= dump.layers[
            f"__{kind}_layer_0__"
        ].items()
    assert dump.parameters["___crf_layer_0__.w0"]["dims"] == [5, 3]
    assert dump.start_of("___crf_layer_0__.w0") == [0, 5**-0.5, 0]
    assert dump.log == ""


def test_the_low_level_forms_get_the_same_defaults(config):
    dump = config.dump(
        START
        + 'Layer("a", "crf", size=3, inputs=[Input("scores", parameter_name="w"), "tags"])\n'
        + 'Layer("b", "crf_decoding", size=3, inputs=[Input("scores", parameter_name="w")])\n'
        + 'Layer("c", "warp_ctc", size=3, inputs=["scores", "text"])\n'
        + 'Inputs("x", "tags", "text"), Outputs("a", "b", "c")'
    )
    assert dump.layers["a"]["coeff"] == 1
    assert (dump.layers["c"]["blank"], dump.layers["c"]["norm_by_times"]) == (0, False)
    assert dump.parameters["w"]["dims"] == [5, 3]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("crf_layer(x, text)", "'scores' has size 3, expected 2: one for each id of 'text'"),
        ("crf_decoding_layer(x, 4)", "size is given as 4, but its inputs make it 3"),
        ("crf_decoding_layer(fc_layer(x, 1), 1)", "has size 1; expected at least 2"),
        ("ctc_layer(x, tags)", "expected 4: one for each id of 'tags' and one for the blank"),
        ("warp_ctc_layer(x, text, blank=3)", "blank is 3; expected 0 to 2"),
        ("warp_ctc_layer(fc_layer(x, 3), text)", "expects LinearActivation()"),
    ],
)
def test_mistakes_in_a_config(config, call, message):
    assert message in config.error(START + call)


PROVIDER = """
from paddle.trainer.PyDataProvider2 import *

@provider(input_types=[dense_vector_sequence(3), {kind}(3), dense_vector_sequence(1)])
def process(settings, _):
    yield from {samples}
"""
NETWORK = """
from paddle.trainer_config_helpers import *
define_py_data_sources2("list", None, module="samples", obj="process")
settings(batch_size=9, learning_rate=0)
x, ids, weight = data_layer("x", 3), data_layer("ids", 3), data_layer("weight", 1)
inputs(x, ids, weight)
zeros = ParamAttr(name="chain", initial_std=0, initial_mean=0)
"""
ROWS = [[9, 0, 0], [0, 9, 0], [0, 0, 9]]
CRF = "outputs(crf_layer(x, ids, weight=weight, param_attr=zeros))"
CTC = "outputs(warp_ctc_layer(fc_layer(x, 4, LinearActivation()), ids))"


def training(paddle, ending, samples, kind="integer_value_sequence"):
    paddle.write("list", "samples\n")
    paddle.write("samples.py", PROVIDER.format(kind=kind, samples=samples))
    paddle.write("conf.py", NETWORK + ending)
    return "train", "--config=conf.py", "--num_passes=1"


def test_evaluators_find_both_the_mistakes_and_the_ids(paddle):
    ending = (
        'wrong = crf_decoding_layer(x, 3, ids, zeros, name="wrong")\n'
        + 'sum_evaluator(wrong, name="share"), value_printer_evaluator(wrong)\n'
        + 'chunk_evaluator(wrong, ids, "IOB", 1, name="f1")\n'
        + 'sum_evaluator(get_output_layer(wrong, "ids"), name="mean_id")\n'
        + CRF
    )
    samples = [(ROWS, [0, 1, 0], [[2]]), ([], [], [[5]])]
    log = paddle.succeed(*training(paddle, ending, samples)).stderr
    assert "share=0.333333 " in log and "mean_id=1 " in log
    assert "true_chunks=2 result_chunks=1 correct_chunks=1" in log
    assert "layer=wrong value:\n0 \n0 \n1 \n" in log
    assert "layer=wrong ids:\n[0 1 2 ]" in log
    cost = float(re.search(r"Pass=0 .* AvgCost=(\S+)", log)[1])
    assert cost == pytest.approx(3 * math.log(math.exp(9) + 2) - 18, rel=1e-5)


@pytest.mark.parametrize(
    ("ending", "sample", "message"),
    [
        (CRF, (ROWS, [0, 1], [[1]]), "sample 0 of the batch has 3 rows in 'x' and 2 in 'ids'"),
        (CRF, (ROWS, [0, 1, 2], [[1], [1]]), "'weight' has 2 rows; expected 1, one for each seq"),
        (CRF, (ROWS, 0, [[1]]), "input 'ids' is no sequence"),
        (CTC, (ROWS, [1, 0], [[1]]), "row 1 of the batch has the id 0; expected any but the blank"),
    ],
)
def test_mistakes_in_the_data(paddle, ending, sample, message):
    kind = "integer_value_sequence" if isinstance(sample[1], list) else "integer_value"
    assert message in paddle.fail(*training(paddle, ending, [sample], kind))


def test_the_chunker_example_learns_a_sentence(paddle):
    shutil.copytree(
        Path(__file__).parents[2] / "configs/chunker", paddle.folder, dirs_exist_ok=True
    )
    sentence = b"The DT B-NP\nwheel NN I-NP\nturns VBZ B-VP\n. . O\n\n"
    for part, copies in [("train", 640), ("test", 1)]:
        (paddle.folder / f"{part}.txt.gz").write_bytes(gzip.compress(sentence * copies))
    log = paddle.succeed(
        "train", "--config=config.py", "--num_passes=1", "--trainer_count=1"
    ).stderr
    assert "chunk_f1=1 true_chunks=2 " in log
