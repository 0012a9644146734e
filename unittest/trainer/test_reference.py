from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/layer-reference.md"


def test_the_layer_reference_is_what_the_code_says(paddle):
    written = paddle.succeed("reference").stdout
    assert "`\n\n\n" not in written, "a layer type has no help"
    assert PAGE.read_text() == written, "run: paddle reference > docs/layer-reference.md"
