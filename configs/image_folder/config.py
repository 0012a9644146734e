"""Classifies pictures, from a folder that has a folder of them for each class.

    paddle train --config=config.py --config_args=folder=DIR --save_dir=run
    paddle predict --model=run/best.paddle --input=NEW_DIR --keep=image --output=classes.csv

Pictures are resized to size=32 pixels a side. fashion.py writes some to try it on.
"""

from paddle.trainer_config_helpers import *

size = get_config_arg("size", int, 32)
image, label = columns.read(
    get_config_arg("folder", str, "pictures"),
    columns.image(height=size, width=size),
    columns.label(),
    validation=columns.split(0.2, by_class="label"),
)
settings(batch_size=32, learning_rate=0.002, learning_method=AdamOptimizer())
early_stopping("error", patience=4)

features = image
for filters in (16, 32, 64):
    features = img_conv_layer(features, 3, filters, padding=1, act=ReluActivation())
    features = img_pool_layer(features, 2, stride=2)
hidden = fc_layer(features, 64, ReluActivation(), layer_attr=ExtraAttr(drop_rate=0.3))
guess = fc_layer(hidden, label.size, SoftmaxActivation())
classification_error_evaluator(guess, label, name="error")
outputs(cross_entropy(guess, label))
