"""Transposed and 3-D convolution, convolution terms, and the other pools."""

import pytest

INPUTS = """
x = data_layer("x", 2 * 4 * 6, height=4, width=6)
v = data_layer("v", 2 * 3 * 4 * 6, depth=3, height=4, width=6)
w = data_layer("w", 3 * 2 * 2 * 2)
"""


def test_names_and_shapes(config):
    dump = config.dump(
        INPUTS
        + """
for layer in [
    img_conv_layer(x, (3, 2), 5, stride=2, trans=True),
    img_conv3d_layer(v, (3, 2, 1), 5),
    img_conv3d_layer(dropout_layer(batch_norm_layer(v, img3D=True), 0.5), 2, 5, trans=True),
    img_pool3d_layer(v, 2, stride=2, pool_size_z=1, stride_z=1, stride_y=1),
    adaptive_pool_layer(x, (5, 3), AvgPooling()),
    adaptive_pool_layer(v, 2),
    spp_layer(x, pyramid_height=3),
    mixed_layer(input=conv_projection(x, 3, 5)),
    mixed_layer(input=conv_operator(x, w, 2, 3, trans=True)),
]:
    print(layer.name, layer.layer_type, layer.num_filters, layer.depth, layer.height, layer.width)
    outputs(layer)
"""
    )
    assert dump.log.splitlines() == [
        "__conv_0__ exconvt 5 1 8 13",
        "__conv3d_0__ conv3d 5 3 3 4",
        "__conv3d_1__ deconv3d 5 4 5 7",
        "__pool3d_0__ pool3d 2 3 3 3",
        "__adaptive_pool_0__ pool 2 1 3 5",
        "__adaptive_pool_1__ pool3d 2 2 2 2",
        "__spp_0__ spp 2 1 1 21",
        "__mixed_0__ mixed None 1 2 4",
        "__mixed_1__ mixed None 1 5 7",
    ]
    assert dump.parameters["___conv3d_1__.w0"]["size"] == 5 * 2 * 8
    assert dump.start_of("___conv3d_0__.w0") == [0, 1 / 3, 0]


def test_an_image_layer_reads_the_true_sides_of_a_sum_of_convolutions(config):
    dump = config.dump(
        INPUTS
        + """
m = mixed_layer(input=conv_projection(x, 3, 5, padding_y=0, padding=1))
for source in [m, batch_norm_layer(m, num_channels=5), dropout_layer(m, 0.5), concat_layer([m])]:
    layer = img_pool_layer(source, 1, num_channels=5)
    print(layer.height, layer.width)
    outputs(layer)
outputs(batch_norm_layer(m, name="each"))
"""
    )
    assert dump.log.splitlines() == ["2 6", "2 6", "4 3", "4 3"]
    assert dump.parameters["_each.w0"]["size"] == 5 * 2 * 6


def test_stated_sides_that_belie_a_sum_of_convolutions_get_a_warning(paddle):
    paddle.write(
        "net.pbtxt",
        """model_config {
  layers { name: "x" type: "data" size: 12 height: 2 width: 6 }
  layers { name: "m" type: "mixed" inputs {
    proj_conf { type: "conv" num_filters: 1 conv_conf { filter_size: 1 } } } }
  layers { name: "p" type: "pool" pool { channels: 1 size_x: 1 img_size: 3 img_size_y: 4 } }
}""",
    )
    assert "layer 'p' reads 'm' as 4 x 3" in paddle.succeed("inspect", "net.pbtxt").stderr


def test_a_volume_keeps_its_depth_in_a_group(config):
    dump = config.dump(
        INPUTS + 'outputs(recurrent_group(lambda one: img_pool3d_layer(one, 2, "p"), v, name="g"))'
    )
    assert dump.layers["p@g"]["size"] == 2 * 2 * 3 * 5


def test_a_projection_leaves_its_deviation_in_the_attribute(config):
    dump = config.dump(
        INPUTS
        + """
attr = ParamAttr(learning_rate=0.5)
terms = [conv_projection(x, 3, 2, padding=1, param_attr=attr),
         conv_projection(x, 1, 3, param_attr=attr), conv_projection(x, 1, 4)]
outputs(concat_layer(terms, name="c", bias_attr=ParamAttr(name="b")))
"""
    )
    assert dump.start_of("_c.w0") == [0, 1 / 3, 0]
    assert dump.start_of("_c.w1") == [0, 1 / 3, 0]
    assert dump.start_of("_c.w2") == [0, 1, 0]
    assert dump.parameters["b"]["dims"] == [1, 9]
    assert dump.start_of("b") == [0, 1, 0]


def test_a_padding_of_zero_is_obeyed_with_a_warning(config):
    dump = config.dump(INPUTS + 'outputs(img_conv3d_layer(v, 3, 1, "c", padding=(1, 1, 0)))')
    assert dump.layers["c"]["size"] == 1 * 4 * 6
    assert "replaced it with the x padding" in dump.log


def test_the_model_is_the_same_for_every_device(config):
    body = """
x = img_conv_layer(x, 1, 2, layer_type={})
x = img_conv_layer(x, 1, 2, trans=True, layer_type={})
outputs(img_pool_layer(batch_norm_layer(x, batch_norm_type={}), 2))
"""
    plain = config.dump(INPUTS + body.format(None, None, None)).model
    named = body.format('"mkldnn_conv"', '"cudnn_convt"', '"cudnn_batch_norm"')
    assert config.dump(INPUTS + named, "use_gpu=1,use_mkldnn=1").model == plain


def test_low_level_calls(config):
    dump = config.dump(
        INPUTS
        + """
conv = Conv(2, 2, padding=0, stride=1, groups=1)
Layer("up", "convt", num_filters=3, inputs=Input("x", conv=conv))
Layer("deep", "conv3d", num_filters=3, inputs=Input("v", conv=Conv3D(2, 2, stride=1)))
Layer("norm", "batch_norm", img3D=True, mean_var_names=["mean", "variance"],
      inputs=Input("deep", image=Image(3)))
Layer("half", "pool3d", ceil_mode=False,
      inputs=Input("norm", pool=Pool3d("max-projection", 3, 2, stride=2)))
Layer("levels", "spp", inputs=Input("x", spp=SpatialPyramidPool("avg-projection", 2, 2)))
Layer("down", "mixed", inputs=[ConvProjection("x", 3, conv), ConvOperator(["x", "w"], 3, conv)])
Layer("wide", "mixed",
      inputs=[ConvTransProjection("x", 3, conv), ConvTransOperator(["x", "w"], 3, conv)])
Outputs("up", "half", "levels", "down", "wide")
"""
    )
    sizes = [dump.layers[name]["size"] for name in dump.model["output_layer_names"]]
    assert sizes == [3 * 5 * 7, 3 * 2, 2 * 5, 3 * 3 * 5, 3 * 5 * 7]
    biases = [dump.parameters[f"_{name}.wbias"]["size"] for name in ("up", "deep", "down", "wide")]
    assert biases == [105, 3, 3, 105]
    assert dump.parameters["variance"]["is_static"]
    assert dump.log == ""


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("img_conv3d_layer(v, (1, 1), 1)", "an (x, y, z) triple"),
        ('img_conv_layer(x, 1, 1, trans=True, layer_type="exconv")', "expected 'exconvt'"),
        ("adaptive_pool_layer(x, [])", "output_size is []"),
        ("conv_operator(x, 3, 1, 1)", "filter is 3, expected a layer"),
    ],
)
def test_misuse_is_refused(config, call, message):
    assert message in config.error(INPUTS + call).splitlines()[0]
