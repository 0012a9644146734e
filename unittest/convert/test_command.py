"""`paddle convert`, and predicting through the ports of what it makes."""

import csv
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import paddle as package

HERE = Path(__file__).parent


def drawn(*shape):
    """Scattered values that, unlike a generator's, stay those of the stored model."""
    places = np.arange(np.prod(shape)) + sum(shape)
    return np.sin(places**2 % 997).reshape(shape).astype("f")


FILTERS, MATRIX, BIAS, TABLE = drawn(4, 2, 1, 1), drawn(5, 4), drawn(5), drawn(6, 3)
MEAN, VARIANCE = drawn(4), drawn(4) ** 2 + 1


def add_features(m, dims, scale):
    mixed = m.Conv(m.input("image", dims), FILTERS, name="conv")
    normal = m.BatchNormalization(mixed, [scale] * 4, [1.0] * 4, MEAN, VARIANCE, name="norm")
    return m.Flatten(m.GlobalAveragePool(m.Relu(normal), name="avgpool"))


def save(m, *outputs, name="net.onnx"):
    m.path = m.paddle.folder / name
    m.giving(*outputs).save()


def features_of(images):
    mixed = np.einsum("nchw,oc->nhwo", images, FILTERS[:, :, 0, 0])
    return np.maximum((mixed - MEAN) / np.sqrt(VARIANCE + 1e-5) + 1, 0).mean((1, 2))


def scores_of(images):
    return features_of(images) @ MATRIX.T + BIAS


def assert_close(found, expected):
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def predict(paddle, arrays, *flags, model="net.paddle"):
    np.savez(paddle.folder / "in.npz", **arrays)
    paddle.succeed("predict", f"--model={model}", "--input=in.npz", "--output=out.npz", *flags)
    with np.load(paddle.folder / "out.npz") as results:
        return dict(results)


def files_in(folder):
    return {path: path.is_dir() or path.read_bytes() for path in folder.iterdir()}


def convert(paddle, *flags):
    return paddle.succeed("convert", "--model=net.onnx", "--output=net.paddle", *flags).stdout


@pytest.fixture
def classifier(paddle, m):
    features = add_features(m, ["n", 2, "h", "w"], 1.0)
    save(m, m.Gemm(features, MATRIX, BIAS, transB=1, name="fc", outputs=["out/scores"]))
    paddle.summary = convert(paddle, "--input_shapes=1x2x4x4")
    return paddle


@pytest.fixture
def lookup(paddle, m):
    """Two inputs, and an output of each type."""
    vectors = m.Gather(TABLE, m.input("ids", ["n", "steps"], "int64"))
    scaled = m.Mul(vectors, m.input("gains", ["n", 1, 3]), outputs=["scaled"])
    best = m.ArgMax(scaled, axis=2, keepdims=0, outputs=["best"])
    save(m, scaled, best, m.Greater(scaled, vectors, outputs=["grew"]))
    convert(paddle, "--input_shapes=1x2,1x1x3")
    return paddle


def test_convert_and_inspect_list_the_ports(classifier):
    assert classifier.summary == (
        "Input   image: float32 [?, 2, 4, 4]\nOutput  out/scores: float32 [?, 5]\n"
        "Layers: 5\nWeights: 49\nWrote net.paddle\n"
    )
    assert "out/scores: float32 [?, 5]" in classifier.succeed("inspect", "net.paddle").stdout


@pytest.mark.parametrize("shape", [(1, 2, 4, 4), (7, 2, 4, 4), (1, 2, 3, 5), (7, 2, 6, 1)])
def test_any_batch_and_image_size(classifier, shape):
    results = predict(classifier, {"image": drawn(*shape)}, "--batch_size=3")
    assert list(results) == ["out/scores"]
    assert_close(results["out/scores"], scores_of(drawn(*shape)))


def test_other_files_and_inner_layers(classifier):
    images = drawn(3, 2, 4, 4)
    np.save(classifier.folder / "in.npy", np.asfortranarray(images, np.float64))
    command = "predict", "--model=net.paddle", "--input=in.npy"
    classifier.succeed(*command, "--layers=avgpool", "--output=out.npy")
    assert_close(np.load(classifier.folder / "out.npy"), features_of(images)[..., None, None])
    header, *rows = csv.reader(classifier.succeed(*command).stdout.splitlines())
    assert header[0] == "out/scores_0"
    assert_close(np.float32(rows), scores_of(images))


def test_python_predicts_arrays_of_changing_shapes(classifier):
    model = package.load(classifier.folder / "net.paddle")
    for images in drawn(2, 2, 4, 4), drawn(1, 2, 5, 3), drawn(3, 2, 4, 4):
        assert_close(model.predict(images)["out/scores"], scores_of(images))
    with pytest.raises(package.Error, match=r"cannot take image \[300, 3\]"):
        model.predict({"image": drawn(300, 3)})


@pytest.mark.parametrize("ids", [[[5, 0], [1, 1]], np.int32([[2, 3, 4], [0, 1, 5]])])
def test_ids_and_bools(lookup, ids):
    gains = drawn(2, 1, 3)
    results = predict(lookup, {"gains": gains, "ids": ids})
    scaled = TABLE[np.array(ids)] * gains
    assert [array.dtype.name for array in results.values()] == ["float32", "int64", "bool"]
    assert_close(results["scaled"], scaled)
    assert np.array_equal(results["best"], scaled.argmax(2))
    assert np.array_equal(results["grew"], scaled > TABLE[np.array(ids)])


@pytest.mark.parametrize(
    ("arrays", "problem"),
    [
        ({"id": [[1, 2]], "gains": drawn(1, 1, 3)}, "no array for input 'ids', only 'gains', 'id'"),
        ({"ids": [[1, 2.5]], "gains": drawn(1, 1, 3)}, "input 'ids': it holds 2.5"),
        ({"ids": [[1, 6]], "gains": drawn(1, 1, 3)}, "the id 6; expected"),
        ({"ids": [[1, 2]], "gains": drawn(1, 3)}, "input 'gains': the shape is [1, 3]"),
        ({"ids": [[1, 2]] * 2, "gains": drawn(3, 1, 3)}, "the model cannot take gains"),
        ({"ids": [["a", "b"]], "gains": drawn(1, 1, 3)}, "in.npz, array 'ids'"),
    ],
)
def test_arrays_that_do_not_fit(lookup, arrays, problem):
    np.savez(lookup.folder / "in.npz", **arrays)
    assert problem in lookup.fail("predict", "--model=net.paddle", "in.npz", "--output=out.npz")
    assert not (lookup.folder / "out.npz").exists()


def test_large_ids_are_not_rounded(paddle, m):
    save(m, m.Neg(m.input("ids", ["n", 1], "int64"), outputs=["y"]))
    convert(paddle)
    assert predict(paddle, {"ids": [[2**24 + 1]]})["y"].item() == -(2**24 + 1)
    assert "would round" in paddle.fail("predict", "--model=net.paddle", "in.npz")


def test_an_npz_file_that_is_cut_short(classifier):
    path = classifier.folder / "in.npz"
    np.savez_compressed(path, image=drawn(1, 2, 4, 4))
    path.write_bytes(path.read_bytes()[:-40])
    assert "in.npz is damaged" in classifier.fail("predict", "--model=net.paddle", "in.npz")


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        ("--model=absent.onnx", "absent.onnx does not exist"),
        ("--model=notes", "cannot tell what notes is"),
        ("--model=net.caffemodel", "this file as --weights"),
        ("--from=onx", "did you mean 'onnx'"),
        ("--from=caffe", "suggests --from=onnx"),
        ("--weights=net.caffemodel", "--weights has no effect when importing from onnx"),
        ("--input_shapes=1x2x4x", "it has '1x2x4x'; expected lengths of 1 or more"),
        ("--input_shapes=1x2x4x4:int64", "expected no type"),
        ("--input_shapes=1x3x4x4", "net.onnx"),
        ("--output=net.onnx", "net.onnx is the model"),
        ("--output=notes", "notes exists and is no model file"),
        ("--output=net.py", "expected a .paddle file, or --emit"),
        ("--input_shapes=1,2,4,4", "one shape is written as 1x3x224x224"),
        ("--to=onnx --emit=layer", "both --to and --emit"),
        ("--to=onnx --layers=fc", "--layers has no effect when importing"),
        ("--output=", "--output is missing"),
        ("--emit=config --output=.", "expected a new folder"),
        ("--model=net.paddle", "is a Paddlewheel model already"),
        ("--model=net.paddle --emit=config --input_shapes=1", "--input_shapes has no effect"),
    ],
)
def test_a_mistake_changes_no_file(classifier, flags, problem):
    classifier.write("notes", "some text")
    classifier.write("net.caffemodel", "")
    before = files_in(classifier.folder)
    usual = "convert", "--model=net.onnx", "--output=net.paddle"
    assert problem in classifier.fail(*usual, *flags.split())
    assert files_in(classifier.folder) == before


def test_a_caffe_net_without_weights_and_straight_to_onnx(paddle):
    paddle.write(
        "net.prototxt",
        """input: "x" input_shape { dim: 1 dim: 3 }
        layer {
          name: "fc" type: "InnerProduct" bottom: "x" top: "y" inner_product_param { num_output: 2 }
        }""",
    )
    done = paddle.succeed("convert", "--model=net.prototxt", "--output=net.paddle")
    assert "the model is untrained" in done.stderr
    expected = predict(paddle, {"x": drawn(4, 3)})["y"]
    assert expected.std() > 0
    paddle.succeed("convert", "--model=net.prototxt", "--output=net.onnx")
    convert(paddle)
    assert_close(predict(paddle, {"x": drawn(4, 3)})["y"], expected)


def test_the_stored_format_of_version_1(paddle):
    """The file is what the fixture `classifier` made."""
    shutil.copy(HERE / "converted_v1.paddle", paddle.folder / "net.paddle")
    for shape in (2, 2, 4, 4), (1, 2, 5, 3):
        images = drawn(*shape)
        assert_close(predict(paddle, {"image": images})["out/scores"], scores_of(images))


def test_a_trained_model_keeps_its_graph(classifier):
    np.save(classifier.folder / "images.npy", drawn(8, 2, 4, 4))
    np.save(classifier.folder / "targets.npy", drawn(8, 5))
    network = classifier.succeed("dump_config", "net.paddle").stdout
    network = network[: network.index("input_layer_names")]
    classifier.write(
        "train.pbtxt",
        f"""opt_config {{ batch_size: 4 learning_rate: 0.01 }}
        data_config {{
          array {{ layer: "image" file: "images.npy" }} array {{ layer: "y" file: "targets.npy" }}
        }}
        model_config {{
          {network}
          layers {{ name: "y" type: "data" size: 5 }}
          layers {{ type: "square_error" input: ["fc", "y"] }}
        }}""",
    )
    flags = "--init_model_path=net.paddle", "--save_dir=run", "--num_passes=1"
    classifier.succeed("train", "--config=train.pbtxt", *flags)
    images = drawn(1, 2, 4, 4)
    trained = predict(classifier, {"image": images}, model="run/pass-00000")["out/scores"]
    assert not np.allclose(trained, scores_of(images))
    doubled = predict(classifier, {"image": np.tile(images, 2)}, model="run/pass-00000")
    assert_close(doubled["out/scores"], trained)
    assert_close(predict_from_config(classifier, {"image": images}, "run/pass-00000")[0], trained)


def predict_from_config(paddle, arrays, model="net.paddle"):
    paddle.succeed("convert", f"--model={model}", "--emit=config", "--output=net/")
    results = predict(paddle, arrays, "--config=net/config.py", model="net/weights.paddle")
    return list(results.values())


def test_a_config_is_written_in_the_helpers(classifier):
    images = drawn(3, 2, 4, 4)
    assert_close(predict_from_config(classifier, {"image": images})[0], scores_of(images))
    text = (classifier.folder / "net/config.py").read_text()
    assert 'norm = batch_norm_layer(conv, name="norm")\n' in text
    assert 'avgpool = adaptive_pool_layer(norm, 1, AvgPooling(), name="avgpool")\n' in text


def test_a_config_with_ids(lookup):
    arrays = {"ids": [[5, 0], [1, 2]], "gains": drawn(2, 1, 3)}
    np.testing.assert_equal(
        predict_from_config(lookup, arrays), list(predict(lookup, arrays).values())
    )


def test_a_config_with_a_branch_and_a_shared_weight(paddle, m):
    matrix = drawn(3, 3)
    shared, given, large, small = m.store(matrix), m.input("x", ["n", 3]), m.inner(), m.inner()
    once = m.MatMul(given, shared)
    pair = m.If(
        m.Greater(m.ReduceSum(given, keepdims=0), 1.0),
        then_branch=large.giving(large.MatMul(once, shared), large.Identity(once)),
        else_branch=small.giving(small.Sub(2.0, once), small.Neg(once)),
        outputs=2,
    )
    save(m, m.Add(*pair, outputs=["y"]))
    x = np.ones((2, 3), "f")
    (y,) = predict_from_config(paddle, {"x": x}, "net.onnx")
    assert_close(y, x @ matrix @ matrix + x @ matrix)
    other = predict(paddle, {"x": -x}, "--config=net/config.py", model="net/weights.paddle")
    assert_close(other["y"], 2 * (1 + x @ matrix))


def test_names_stay_text_in_a_config(paddle, m):
    names = ["outputs", "class", "9", "Größe", '")\nraise SystemExit("\\']
    value = m.input(names[0], ["n", 2])
    for name in names[1:]:
        value = m.Neg(value, name=name, outputs=[name])
    save(m, *names[1:])
    paddle.succeed("convert", "--model=net.onnx", "--emit=config", "--output=net")
    x = drawn(1, 2)
    results = predict(paddle, {"outputs": x}, "--config=net/config.py", model="net/weights.paddle")
    np.testing.assert_equal(results, dict(zip(names[1:], [-x, x, -x, x], strict=True)))


def test_the_manuals_recipe_for_fine_tuning(paddle, m):
    section = (HERE.parents[1] / "docs/converting.md").read_text().split("## Fine-tuning")[1]
    emit, head, train = re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)

    def run(commands):
        for line in commands.splitlines():
            paddle.succeed(*shlex.split(line)[1:])

    features = add_features(m, ["n", 2, 2, 2], 10.0)
    save(m, m.Gemm(features, MATRIX, transB=1, name="fc"), name="resnet18.onnx")
    labels = np.arange(3000) % 3
    images = np.float32([[3, 0], [-3, 3], [-3, -3]])[labels, :, None, None] + drawn(3000, 2, 2, 2)
    np.save(paddle.folder / "images.npy", images)
    np.save(paddle.folder / "labels.npy", labels)

    run(emit)
    config = paddle.folder / "resnet/config.py"
    config.write_text(config.read_text().split("fc = ")[0] + head)
    run(train)

    with open(paddle.folder / "classes.csv") as file:
        guesses = [int(row["prediction"]) for row in csv.DictReader(file)]
    assert np.mean(guesses == labels) > 0.95
    np.savez(paddle.folder / "in.npz", image=images)
    assert "an .npz output" in paddle.fail("predict", "--model=tuned/pass-00009", "in.npz")
    before, after = (
        predict(paddle, {"image": images[:4]}, "--layers=avgpool", model=model)
        for model in ("resnet/weights.paddle", "tuned/pass-00009")
    )
    assert_close(after["avgpool"], before["avgpool"])
