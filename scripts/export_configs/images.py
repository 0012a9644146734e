from paddle.trainer_config_helpers import *

image, label = columns.read(
    "rows.jsonl", columns.numbers("image", height=7, width=6), columns.label("label")
)
settings(batch_size=4, learning_rate=0)

features = batch_norm_layer(img_conv_layer(image, 3, 6, padding=1, bias_attr=False))
small = img_pool_layer(addto_layer([features, img_conv_layer(features, 1, 6)]), 3, stride=2)
guess = fc_layer(small, 2, SoftmaxActivation())
pools = [(MaxPooling(), None), (AvgPooling(), True), (AvgPooling(), False)]

outputs(
    classification_cost(guess, label, name="cost"),
    guess,
    img_conv_layer(image, 3, 4, groups=2, stride=2, padding=1, filter_size_y=2, dilation=2),
    img_conv_layer(image, 2, 3, shared_biases=False),
    img_conv_layer(image, 3, 6, groups=2, stride=2, padding=1, stride_y=3, trans=True),
    mixed_layer(input=[conv_projection(image, 3, 2), conv_projection(features, 3, 2)]),
    *(
        img_pool_layer(
            image,
            size,
            pool_type=kind,
            stride=stride,
            padding=padding,
            ceil_mode=ceil_mode,
            exclude_mode=exclude_mode,
        )
        for kind, exclude_mode in pools
        for size, stride, padding in [(2, 2, 0), (3, 2, 1), (2, 3, 1), (1, 4, 0), (2, 2, 3)]
        for ceil_mode in (True, False)
    ),
    *(adaptive_pool_layer(image, size, kind) for kind, _ in pools[:2] for size in (1, 3, 9)),
    *(spp_layer(image, pool_type=kind, pyramid_height=4) for kind, _ in pools[:2]),
    *(img_cmrnorm_layer(features, size, scale=0.5) for size in (3, 4, 8)),
    cross_channel_norm_layer(features),
    concat_layer([image, features]),
    prelu_layer(features, channel_shared=False),
    mixed_layer(input=slice_projection(features, [(0, 1), (3, 5)])),
    maxout_layer(features, 3),
    pad_layer(image, [1, 0], [0, 2], [3, 1]),
    crop_layer(image, [1, 2, 1], axis=1, shape=[1, 2, 3, 4]),
    *(bilinear_interp_layer(image, x, y) for x, y in [(11, 9), (3, 1)]),
    rotate_layer(image, 7, 6),
    switch_order_layer(features, reshape_axis=1),
)
