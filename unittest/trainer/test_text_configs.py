import pytest


def line_of(project, text):
    lines = (project.folder / "net.pbtxt").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


def test_dump_config_completes_the_network(project):
    model = project.paddle.succeed("dump_config", "net.pbtxt").stdout
    assert 'name: "_hidden.w0"\n  size: 48' in model
    assert "opt_config" not in model


def test_a_whole_dump_is_a_config_that_means_the_same(project):
    project.write_stateful_config()
    whole = project.paddle.succeed("dump_config", "net.pbtxt", "", "--whole").stdout
    project.paddle.write("whole.pbtxt", whole)
    assert project.paddle.succeed("dump_config", "whole.pbtxt", "--whole").stdout == whole
    assert project.reports(project.train("--config=whole.pbtxt")) == project.reports(
        project.train()
    )


def test_a_binary_dump_holds_the_model(project):
    dump = project.paddle.succeed("dump_config", "net.pbtxt", "--binary", encoding="latin-1").stdout
    assert "\x12\x02fc" in dump  # a layer's field 2, its type
    assert "x.npy" not in dump


@pytest.mark.parametrize("words", [[], ["a", "b", "c"], ["net.pbtxt", "--whole", "--binary"]])
def test_dump_config_shows_its_usage(paddle, words):
    assert "expected: paddle dump_config" in paddle.fail("dump_config", *words)


def test_any_suffix_a_byte_order_mark_and_crlf_are_fine(project):
    text = "\ufeff# caf\u00e9\n" + (project.folder / "net.pbtxt").read_text()
    (project.folder / "net.conf").write_bytes(text.replace("\n", "\r\n").encode())
    dumps = [project.paddle.succeed("dump_config", name) for name in ("net.conf", "net.pbtxt")]
    assert dumps[0].stdout == dumps[1].stdout


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (" size: 8", " szie: 8", "unknown LayerConfig field 'szie'; did you mean 'size'?"),
        (" size: 8", ' size: "8"', "Expected integer"),
        ('"tanh"', '"tanhh"', "did you mean 'tanh'"),
        ('"cross_entropy"', '"cross_entrpy"', "did you mean 'cross_entropy'"),
        ('"classification_error"', '"classification_eror"', "did you mean"),
        ("batch_size: 8", "batch_size: 0", "batch_size is 0"),
        ('"ty.npy"', '"absent.npy"', "absent.npy"),
        ("opt_config {", "layers {} opt_config {", "'layers' belongs inside model_config"),
    ],
)
def test_an_error_names_the_line(project, old, new, message):
    project.edit_config(old, new)
    error = project.fail()
    assert f"net.pbtxt:{line_of(project, new)}: " in error
    assert message in error


def test_an_error_in_a_list_of_layers_names_its_own_line(paddle):
    paddle.write(
        "net.pbtxt",
        'model_config { layers: [\n{ name: "x" type: "data" size: 2 },\n{ type: "cf" }\n] }',
    )
    assert "net.pbtxt:3: " in paddle.fail("dump_config", "net.pbtxt")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param("", "has no layers", id="empty"),
        pytest.param("\0\1\2", "net.pbtxt:1: ", id="binary"),
        pytest.param("data_config {" + "sub_data_configs {" * 10**5, "too deep", id="deep"),
        pytest.param("#" * (17 << 20), "larger than the limit", id="large"),
    ],
)
def test_a_file_that_is_no_config_is_refused(paddle, content, message):
    paddle.write("net.pbtxt", content)
    assert message in paddle.fail("dump_config", "net.pbtxt")
