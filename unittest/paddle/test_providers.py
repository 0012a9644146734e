"""Python providers, seen through the command."""

import re
import textwrap

import pytest

CONFIG = """
from paddle.trainer_config_helpers import *
define_py_data_sources2(["a", "b"], None, module="feeder", obj="process", args={args})
settings(batch_size=2, learning_rate=0.1)
"""
CLASSIFIER = """
guess = fc_layer(data_layer("x", 2), size=3, act=SoftmaxActivation())
outputs(classification_cost(guess, data_layer("label", 3)))
"""
TYPES = "input_types={'x': dense_vector(2), 'label': integer_value(3)}"
TRAIN = ("train", "--config=config.py", "--num_passes=2")


def prepare(paddle, body, options=TYPES, top="", args=None):
    paddle.write("config.py", CONFIG.format(args=args) + CLASSIFIER)
    paddle.write(
        "feeder.py",
        "import numpy as np\nfrom paddle.trainer.PyDataProvider2 import *\n"
        f"{textwrap.dedent(top)}\n@provider({options})\ndef process(settings, name):\n"
        + textwrap.indent(textwrap.dedent(body), "    "),
    )


def passes(paddle):
    """The sample count and cost of each pass."""
    found = re.findall(
        r"Pass=\d+ Batch=\d+ samples=(\d+) AvgCost=(\S+)", paddle.succeed(*TRAIN).stderr
    )
    return [(int(samples), float(cost)) for samples, cost in found]


def test_every_spelling_of_a_sample_trains_alike(paddle):
    prepare(paddle, "for _ in range(12): yield [1.0, 0.0], 1")
    expected = passes(paddle)
    assert [samples for samples, _ in expected] == [24, 24]
    prepare(
        paddle,
        """
        yield {"x": (1, False), "label": True, "other": "ignored"}
        yield [map(float, "10"), 1.0, "ignored"]
        yield [np.float32(1), np.int8(0)], np.uint8(1)
        yield np.array([1, 0], object), np.array([1])
        yield np.array([[1, 5], [0, 5]])[:, 0], np.array(1)
        for dtype in "?", "u1", ">i4", "f2", "f4", ">f8", "g":
            yield np.array([[1], [0]], dtype), np.dtype(dtype).type(1)
        """,
    )
    assert passes(paddle) == expected


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        ("[1], 0", "slot 'x': found 1 values; expected 2"),
        ("np.zeros(3), 0", "slot 'x': found 3 values; expected 2"),
        ("1.5, 0", "slot 'x': found 1.5; expected a list of 2 numbers"),
        ("'10', 0", "slot 'x': found '10'; expected a list"),
        ("[1, '2'], 0", "slot 'x': value 2 is '2'"),
        ("[1, 1e39], 0", "slot 'x': value 2 is 1e+39"),
        ("np.array([np.nan, 0]), 0", "slot 'x': value 1 is nan"),
        ("[1, 2], 3", "slot 'label': found 3; expected an id"),
        ("[1, 2], -1", "slot 'label': found -1; expected an id"),
        ("[1, 2], [0]", "slot 'label': found [0]; expected one id"),
        ("{'x': [1, 2]}", "the dict has no key 'label'"),
        ("None", "found None; expected a tuple of 2 slots"),
    ],
)
def test_a_bad_sample_is_located(paddle, sample, message):
    prepare(paddle, f"yield [0, 0], 0\nif name == 'b': yield {sample}")
    assert f"file 'b': sample 2: {message}" in paddle.fail(*TRAIN)


@pytest.mark.parametrize(
    ("kind", "value", "message"),
    [
        ("integer_value_sequence(3)", "1", "found 1; expected a list of rows"),
        ("integer_value_sequence(3)", "np.array([0, 7])", "row 2: found 7"),
        ("integer_value_sub_sequence(3)", "[[0], [1, 7]]", "sub-sequence 2: row 2: found 7"),
        ("dense_vector_sequence(3)", "np.zeros((4, 2))", "row 1: found 2 values; expected 3"),
        ("sparse_binary_vector(3)", "1", "found 1; expected a list of columns"),
        ("sparse_binary_vector(3)", "np.array([0, -1])", "entry 2: found -1"),
        ("sparse_binary_vector_sequence(3)", "[[], [3]]", "row 2: entry 1: found 3"),
        ("sparse_float_vector(3)", "[0, 1]", "entry 1: found 0; expected a (column, value) pair"),
        ("sparse_float_vector(3)", "[(0, 1e39)]", "entry 1: the value is 1e+39"),
        ("sparse_float_vector(3)", "np.array([[0.5, 1]])", "entry 1: found 0.5"),
    ],
)
def test_a_bad_row_of_a_sequence_is_located(paddle, kind, value, message):
    prepare(paddle, f"yield [0, 0], {value}", f"[dense_vector(2), {kind}]")
    assert f"slot 'label': {message}" in paddle.fail(*TRAIN)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "input_types is None"),
        ("[dense_vector(2)]", "expected a type each for ['x', 'label']"),
        ("{'x': dense_vector(2)}", "lacks data layers ['label']"),
        ("[dense_vector(5), integer_value(3)]", "its data layer has size 2"),
        ("[sparse_binary_vector(5), integer_value(3)]", "its data layer has size 2"),
        (TYPES + ", should_shuffle='maybe'", "should_shuffle is 'maybe'"),
        (TYPES + ", calc_batch_size=lambda sample: 0.5", "calc_batch_size gave 0.5"),
    ],
)
def test_a_bad_declaration_is_refused(paddle, options, message):
    prepare(paddle, "yield [0, 0], 0", options)
    assert message in paddle.fail(*TRAIN)


@pytest.mark.parametrize(
    ("body", "top", "options"),
    [
        ("yield [0, 0], 0\n1 / 0", "", TYPES),
        ("yield", "1 / 0", TYPES),
        ("yield", "", "init_hook=lambda settings, **_: 1 / 0"),
        ("yield [0, 0], 0", "", TYPES + ", calc_batch_size=lambda sample: 1 / 0"),
    ],
)
def test_an_exception_shows_only_the_users_frames(paddle, body, top, options):
    prepare(paddle, body, options, top)
    error = paddle.fail(*TRAIN)
    assert "ZeroDivisionError" in error
    assert set(re.findall(r'File ".*?([^/]*)", line', error)) == {"feeder.py"}


@pytest.mark.parametrize(
    ("kind", "rows"),
    [
        ("sparse_binary_vector", "[1], [], {0, 1}, np.array([0, 0])"),
        ("sparse_float_vector", "[(1, 1)], (), zip((1, 0), (1, 1.0)), np.array([[0, 2.0]])"),
    ],
)
def test_sparse_rows_train_like_dense_ones(paddle, kind, rows):
    prepare(paddle, "for row in [0, 1], [0, 0], [1, 1], [2, 0]: yield row, 1")
    expected = passes(paddle)
    prepare(paddle, f"for row in {rows}: yield row, 1", f"[{kind}(2), integer_value(3)]")
    assert passes(paddle) == [pytest.approx(each, rel=1e-4) for each in expected]


def test_check_refuses_a_repeated_column(paddle):
    prepare(paddle, "yield [1, 0, 1], 1", "[sparse_binary_vector(2), integer_value(3)], check=True")
    assert "sample 1: slot 'x': column 1 is listed twice" in paddle.fail(*TRAIN)


def test_check_fail_continue_skips_and_says_so(paddle):
    body = "yield [0, 0], 9\nyield [1, 0], 1\nyield [0, 0], 1, 'extra'"
    prepare(paddle, body, TYPES + ", check=True, check_fail_continue=True, pool=3")
    log = paddle.succeed(*TRAIN).stderr
    assert "Pass=1 Batch=1 samples=2 " in log
    assert "file 'a': skipped 2 of 3 samples" in log
    assert "option `pool` has no effect" in log


@pytest.mark.parametrize(("cache", "calls"), [("NO_CACHE", "abab"), ("CACHE_PASS_IN_MEM", "ab")])
def test_a_cached_file_is_read_once(paddle, cache, calls):
    body = "print(name, end='', flush=True)\nyield [1, 0], 1"
    prepare(paddle, body, f"{TYPES}, cache=CacheType.{cache}")
    assert paddle.succeed(*TRAIN).stdout == calls


def test_init_hook_gets_its_arguments_and_sets_options(paddle):
    hook = """
        def hook(settings, word, is_train, file_list, input_order):
            assert (word, is_train, file_list) == ("\\xe9\\u4e2d", True, ["a", "b"])
            assert input_order == ["x", "label"]
            settings.slots = [dense_slot(2), index_slot(3)]
            settings.calc_batch_size = lambda sample: 4 + sample[1]
        """
    prepare(paddle, "yield [1, 0], 1", "init_hook=hook", hook, ascii({"word": "\xe9\u4e2d"}))
    assert [samples for samples, _ in passes(paddle)] == [10, 10]


def test_a_run_can_end_in_the_middle_of_an_endless_file(paddle):
    prepare(paddle, "while True: yield [1, 0], 1", TYPES + ", pool_size=1")
    log = paddle.succeed("train", "--config=config.py", "--job=time", "--test_period=2").stderr
    assert "Stat=FwdBwd" in log


def test_nested_rows_arrive_in_order(paddle):
    body = "yield [np.full((2, 2), ord(name)), [], [[3, 4]]], np.array([1, 2, 3])\nyield [], []"
    prepare(paddle, body, "[dense_vector_sub_sequence(2), integer_value_sequence(4)]")
    config = CONFIG.format(args=None).replace('["a", "b"], None', 'None, ["a", "b"]')
    paddle.write("config.py", config + 'outputs(data_layer("x", 2), data_layer("ids", 4))')
    (paddle.folder / "model").mkdir()
    flags = "--job=test", "--init_model_path=model", "--predict_output_dir=out"
    paddle.succeed("train", "--config=config.py", *flags)
    rows = (paddle.folder / "out/rank-00000").read_text().splitlines()
    assert rows == ["97 97;1;", "97 97;2;", "3 4;3;", "98 98;1;", "98 98;2;", "3 4;3;"]


def test_calc_batch_size_sees_what_an_iterator_held(paddle):
    options = TYPES + ", calc_batch_size=lambda sample: int(sum(sample[0]))"
    prepare(paddle, "yield map(float, '12'), 1\nyield iter([map(abs, [1, -1]), 0])", options)
    assert [samples for samples, _ in passes(paddle)] == [10, 10]


def test_python_2_names_work_in_a_provider_and_its_imports(paddle):
    # {"\u4e2d": np.array([1.0, 0.0], "<f4")}, in the way of Python 2, whose strings are bytes.
    (paddle.folder / "old.pkl").write_bytes(
        b"(dU\x03\xe4\xb8\xadcnumpy.core.multiarray\n_reconstruct\n(cnumpy\nndarray\n(I0\ntU\x01btR"
        b"(I1\n(I2\ntcnumpy\ndtype\n(U\x03<f4tRI00\nU\x08\x00\x00\x80?\x00\x00\x00\x00tbs."
    )
    old = """
        import cPickle, sys
        def row():
            assert isinstance(unicode(long(sys.maxint)), basestring)
            assert reduce(max, xrange(9 / 2)) == 3
            with open("new.pkl", "w") as file:
                cPickle.dump(cPickle.load(open("old.pkl")), file)
            return cPickle.load(open("new.pkl", "rb"))["\\u4e2d"]
        """
    paddle.write("old.py", textwrap.dedent(old))
    prepare(paddle, "yield [1, 0], 1")
    expected = passes(paddle)
    prepare(paddle, "yield old.row(), 1", top="import old")
    assert passes(paddle) == expected


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("print name", "`2to3 -w "),
        ("print >> name, 1", "`print(x, file=stream)`"),
        ("{}.iteritems()", "`.items()`"),
        ("iter([]).next()", "`next(it)`"),
        ("map(int, name)[0]", "`list(...)`"),
        ("len(filter(None, name))", "`list(...)`"),
        ("{}.keys()[0]", "`list(...)`"),
        ("[0] + range(3)", "`list(...)`"),
        ("import random; random.shuffle(range(9))", "`list(...)`"),
        ("list(name)[1 / 2]", "`//`"),
        ("name[: 1 / 2]", "`//`"),
        ("range(4 / 2)", "`//`"),
        ("np.zeros(2)[1 / 2]", "`//`"),
        ("open('bytes').read()", "`encoding=`"),
        ("name.decode('utf-8')", "already decoded"),
        ("raise StopIteration", "`return`"),
    ],
)
def test_a_habit_of_python_2_that_fails_is_explained(paddle, line, advice):
    (paddle.folder / "bytes").write_bytes(b"caf\xe9")
    prepare(paddle, f"{line}\nyield [0, 0], 0")
    error = paddle.fail(*TRAIN)
    assert 'feeder.py", line 6' in error
    assert advice in error.partition("written for Python 2")[2]
