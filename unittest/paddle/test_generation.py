"""Generation through the command: the result file, and what a search refuses."""

import math

import pytest

PROVIDER = """
from paddle.trainer.PyDataProvider2 import *

@provider(input_types={"odds": dense_vector(3)})
def rows(settings, name):
    yield [0.1, 0.6, 0.3]
    yield [0.0, 1.0, 0.0]

@provider(input_types={"odds": dense_vector_sequence(3)})
def sequences(settings, name):
    yield [[0.1, 0.6, 0.3], [0.1, 0.2, 0.7]]
"""

CONFIG = """
from paddle.trainer_config_helpers import *

settings(batch_size=2)
define_py_data_sources2(None, ["all"], "feeder", "{source}")

def search(odds):
    inputs = [StaticInput(odds), GeneratedInput(3, "words", 2)]
    return beam_search(lambda odds, word: addto_layer(odds), inputs, 0, 1, max_length=2, {options})

odds = data_layer("odds", 3)
text = search(odds) if "{source}" == "rows" else recurrent_group(search, odds)
seqtext_printer_evaluator(text, "result.txt", dict_file="words.txt")
outputs(text)
"""


@pytest.fixture
def command(paddle):
    def prepare(options, source="rows"):
        paddle.write("feeder.py", PROVIDER)
        paddle.write("words.txt", "<s>\n<e>\nla\n")
        paddle.write("conf.py", CONFIG.format(options=options, source=source))
        (paddle.folder / "model").mkdir(exist_ok=True)
        start = "--init_model_path=model", "--load_missing_parameter_strategy=zero"
        return "train", "--job=test", "--config=conf.py", *start

    return prepare


def test_several_results_are_written_with_ranks_and_scores(paddle, command):
    log = paddle.succeed(*command("beam_size=5, num_results_per_sample=2")).stderr
    assert (paddle.folder / "result.txt").read_text() == (
        "0\n0\t-0.510826\t <e>\n1\t-1.7148\t la <e>\n\n1\n0\t0\t <e>\n\n"
    )
    assert f"AvgCost={(math.log(0.6 * 0.18) - 3) / 2:g}" in log


def test_a_search_in_a_group_has_one_result_at_each_step(paddle, command):
    paddle.succeed(*command("beam_size=2, num_results_per_sample=1", "sequences"))
    assert (paddle.folder / "result.txt").read_text() == "0\t <e>\n\t la la\n\n"
    assert "expected 1 inside the group" in paddle.fail(*command("beam_size=2", "sequences"))
