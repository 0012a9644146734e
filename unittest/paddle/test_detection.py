"""Detection, the image layers without a window, and random crops."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

DETECTOR = Path(__file__).parents[2] / "configs/detector"
IMAGE = "x = data_layer('x', 4 * 3 * 5, height=3, width=5)\n"
PRIORS = "p = priorbox_layer(x, x, [], [1, 1, 1, 1], [2], name='p'); t = data_layer('t', 6)\n"
PRIORS_BY_NAME = "inputs=['x', 'x'], min_size=[2], max_size=[], aspect_ratio=[], variance=[1] * 4"

# A function, its default name and size, and the low-level call that makes the same layer.
TWINS = [
    (
        "img_cmrnorm_layer(x, 4, 2.0)",
        "crmnorm",
        60,
        "'norm', inputs=Input('x', norm=Norm('cmrnorm-projection', 4, 4, 2.0, 0.75))",
    ),
    (
        "maxout_layer(x, 2)",
        "maxout_layer",
        30,
        "'maxout', inputs=Input('x', maxout=MaxOut(channels=4, groups=2))",
    ),
    (
        "bilinear_interp_layer(x, 2, 7)",
        "bilinear_interp_layer",
        56,
        "'bilinear_interp', inputs=Input('x', bilinear_interp=BilinearInterp(2, 7, 4))",
    ),
    (
        "pad_layer(x, pad_h=[1, 2])",
        "pad",
        120,
        "'pad', inputs=Input('x', pad=Pad(4, [0, 0], [1, 2], [0, 0]))",
    ),
    (
        "crop_layer(x, [1], shape=[1, 4, 2, 2])",
        "crop_layer",
        16,
        "'crop', inputs='x', axis=2, offset=[1], shape=[1, 4, 2, 2]",
    ),
    ("rotate_layer(x, 3, 5)", "rotate_layer", 60, "'rotate', inputs='x', height=3, width=5"),
    (
        "scale_sub_region_layer(x, t, 2.0)",
        "scale_sub_region",
        60,
        "'scale_sub_region', inputs=['x', 't'], value=2.0",
    ),
    (
        "switch_order_layer(x, reshape_axis=2)",
        "switch_order",
        20,
        "'switch_order', inputs='x', reshape={'height': [0, 1], 'width': [2, 3]}",
    ),
    ("priorbox_layer(x, x, [], [1] * 4, [2])", "priorbox", 120, f"'priorbox', {PRIORS_BY_NAME}"),
    (
        "multibox_loss_layer(x, x, p, t, 4)",
        "multibox_loss",
        1,
        "'multibox_loss', inputs=['p', 't', 'x', 'x'], num_classes=4, background_id=0",
    ),
    (
        "detection_output_layer([x], [x], p, 4)",
        "detection_output",
        1400,
        "'detection_output', inputs=['p', 'x', 'x'], num_classes=4, background_id=0, input_num=1",
    ),
    (
        "roi_pool_layer(x, t, 2, 1, 0.5)",
        "roi_pool",
        8,
        "'roi_pool', inputs=['x', 't'], pooled_width=2, pooled_height=1, spatial_scale=0.5,"
        " num_channels=4",
    ),
]


def test_each_function_makes_what_its_low_level_twin_does(config):
    calls = [f"{call}; Layer('{name}', {low})\n" for call, name, _, low in TWINS]
    dump = config.dump(IMAGE + PRIORS + "".join(calls) + "cross_channel_norm_layer(x)")
    for _, name, size, _ in TWINS:
        assert dump.layers[f"__{name}_0__"] | {"name": name} == dump.layers[name]
        assert dump.layers[name]["size"] == size
    assert dump.layers["crmnorm"]["inputs"][0]["norm_conf"]["scale"] == 0.5
    assert dump.start_of("___cross_channel_norm_0__.w0") == [0, 0.5, 0]
    assert (dump.layers["rotate_layer"]["height"], dump.layers["rotate_layer"]["width"]) == (3, 5)
    assert "hands on planes of height 5 and width 3" in dump.log


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("switch_order_layer(x)", "reshape_axis is None"),
        ("img_cmrnorm_layer(x, 0)", "its window has no size"),
        ("multibox_loss_layer([x, x], x, p, t, 4)", "input_loc has 2 layers and input_conf 1"),
        ("priorbox_layer(x, t, [], [1] * 4, [2])", "'t' has no height and width"),
        ("detection_map_evaluator(x, t, ap_type='integral')", "Integral"),
    ],
)
def test_mistakes_name_their_line(config, call, message):
    error = config.error(IMAGE + PRIORS + call)
    assert "conf.py:4" in error
    assert message in error


def found_by(paddle, *flags):
    done = paddle.succeed("predict", "--input=pictures.npy", "--output_format=jsonl", *flags)
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_the_example_detector_learns_and_predicts_a_list_for_each_picture(paddle):
    shutil.copytree(DETECTOR, paddle.folder, dirs_exist_ok=True)
    flags = "--config_args=pictures=640", "--num_passes=3", "--save_dir=run", "--trainer_count=1"
    log = paddle.succeed("train", "--config=config.py", *flags).stderr
    scores = [float(score) for score in re.findall(r"Pass=.*Detection mAP=(\S+)", log)]
    assert scores[-1] > max(50, scores[0])
    assert "mAP" in (paddle.folder / "run/metrics.jsonl").read_text()

    pictures = np.zeros((3, 32, 32), np.float32)
    pictures[1, 8:20, 2:12] = 1
    pictures[2, 4:14, 18:30] = -1
    np.save(paddle.folder / "pictures.npy", pictures)
    rows = found_by(paddle, "--model=run/best.paddle", "--batch_size=2")
    best = [max(row["found"], key=lambda one: one[1]) for row in rows[1:]]
    assert [one[0] for one in best] == [1, 2]
    assert np.array(best)[:, 2:] * 32 == pytest.approx(
        np.array([[2, 8, 12, 20], [18, 4, 30, 14]]), abs=3
    )

    lines = (DETECTOR / "config.py").read_text().splitlines()
    paddle.write("loss.py", "\n".join(one for one in lines if not re.search('found[ ,]|"mAP', one)))
    decoded = found_by(paddle, "--model=run/best.paddle", "--config=loss.py")
    assert max(decoded[1]["detections"], key=lambda one: one[1]) == pytest.approx(best[0], abs=1e-4)


SOURCES = {
    "arrays": """
files = {"image": "image.npy", "label": "label.npy"}
define_array_data_sources(files, files, shuffle=False, augment={"image": augment})
image, label = data_layer("image", 12, height=3, width=4), data_layer("label", 2)
""",
    "columns": """
slots = columns.image(scale="none", augment=augment), columns.label()
image, label = columns.read("rows.csv", *slots, test="rows.csv", shuffle=False, cache=True)
""",
}
AUGMENTED = """from paddle.trainer_config_helpers import *
augment = Augment(3, 4, padding=1, flip=True)
{source}
settings(batch_size=200, learning_rate=1e-6)
value_printer_evaluator(image)
outputs(cross_entropy(fc_layer(image, 2, SoftmaxActivation()), label))
"""
PICTURE = np.arange(1, 21, dtype=np.uint8).reshape(4, 5)


def write_pictures(paddle):
    np.save(paddle.folder / "image.npy", np.tile(PICTURE, (200, 1, 1)))
    np.save(paddle.folder / "label.npy", np.arange(200) % 2)
    (paddle.folder / "one.pgm").write_bytes(b"P5 5 4 255\n" + PICTURE.tobytes())
    paddle.write("rows.csv", "image,label\n" + "one.pgm,a\none.pgm,b\n" * 100)


def batches_shown(paddle, *flags):
    """For each pass, what training and then the test saw."""
    log = paddle.succeed("train", "--save_dir=run", "--trainer_count=1", *flags).stderr
    rows = [tuple(map(int, row.split())) for row in re.findall(r"^((?:\d+ ){11}\d+) ?$", log, re.M)]
    return [rows[start : start + 200] for start in range(0, len(rows), 200)]


@pytest.mark.parametrize("source", SOURCES)
def test_crops_are_drawn_anew_in_each_pass_and_only_in_training(paddle, source):
    write_pictures(paddle)
    paddle.write("conf.py", AUGMENTED.format(source=SOURCES[source]))
    first, test, second, _ = batches_shown(paddle, "--config=conf.py", "--num_passes=2")

    padded = np.pad(PICTURE, 1)
    windows = [padded[y : y + 3, x : x + 4] for y in range(4) for x in range(4)]
    every = {tuple(one[:, ::step].ravel()) for one in windows for step in (1, -1)}
    assert set(first + second) == every
    assert first != second
    centre = tuple(PICTURE[:3, :4].ravel())
    assert set(test) == {centre}

    resumed = batches_shown(paddle, "--config=conf.py", "--num_passes=2", "--start_pass=1")
    assert resumed[0] == second

    new = "image.npy" if source == "arrays" else "rows.csv"
    flags = "--model=run/pass-00001", f"--input={new}", "--layers=image", "--output_format=jsonl"
    row = json.loads(paddle.succeed("predict", *flags).stdout.splitlines()[0])
    assert tuple(row["image"]) == centre


TEXT_CONFIG = """
data_config {{
  array {{ layer: "image" file: "image.npy" augment {{ {augment} }} }}
  array {{ layer: "label" file: "label.npy" }}
}}
test_data_config {{
  array {{ layer: "image" file: "image.npy" }} array {{ layer: "label" file: "label.npy" }}
}}
opt_config {{ batch_size: 200 learning_rate: 1e-6 }}
model_config {{
  layers {{ name: "label" type: "data" }}
  layers {{ name: "image" type: "data" {shape} }}
  layers {{ name: "guess" type: "fc" size: 2 active_type: "softmax" }}
  layers {{ type: "cross_entropy" input: ["guess", "label"] }}
  evaluators {{ type: "value_printer" input_layers: "image" }}
}}"""


def test_a_crop_shapes_its_layer_and_also_cuts_the_test_data(paddle):
    write_pictures(paddle)
    paddle.write("net.pbtxt", TEXT_CONFIG.format(augment="crop_width: 3", shape=""))
    assert "1 x 4 x 3" in paddle.succeed("inspect", "net.pbtxt").stdout
    training, test = batches_shown(paddle, "--config=net.pbtxt", "--num_passes=1")
    assert len(set(training)) == 3
    assert set(test) == {tuple(PICTURE[:, 1:4].ravel())}


@pytest.mark.parametrize(
    ("augment", "shape", "message"),
    [
        ("crop_height: 7 padding: 1", "", "image.npy: the crop is 7 x 5"),
        ("padding: -1", "", "padding is -1"),
        ("crop_width: 3", "size: 20", "its crops have size 12"),
    ],
)
def test_a_crop_must_fit(paddle, augment, shape, message):
    write_pictures(paddle)
    paddle.write("net.pbtxt", TEXT_CONFIG.format(augment=augment, shape=shape))
    assert message in paddle.fail("train", "--config=net.pbtxt", "--save_dir=run")
