"""A small SSD that finds bright and dark rectangles in pictures that shapes.py draws.

    paddle train --config=config.py --num_passes=10 --save_dir=run
    python3 shapes.py
    paddle predict --model=run/best.paddle --input=pictures.npy --output=found.jsonl

`pictures` is the number that a pass trains on.
"""

from paddle.trainer_config_helpers import *

CLASSES = 3  # with the background
pictures = get_config_arg("pictures", int, 2000)

define_py_data_sources2(
    [f"1:{pictures}"], None, "provider", "process", validation_list=[f"2:{pictures // 8}"]
)
settings(batch_size=16, learning_rate=0.003, learning_method=AdamOptimizer())
early_stopping("mAP", patience=3)

image = data_layer("image", 32 * 32, height=32, width=32)
truths = data_layer("truths", 6)

features = img_conv_layer(image, 3, 16, stride=2, padding=1)
priors, offsets, logits = [], [], []
for smallest, largest in (6, 10), (12, 18):
    features = img_conv_layer(features, 3, 32, stride=2, padding=1)
    features = img_conv_layer(features, 3, 32, padding=1)
    boxes = priorbox_layer(features, image, [2], [0.1, 0.1, 0.2, 0.2], [smallest], [largest])
    each = boxes.num_filters // 4
    priors.append(boxes)
    offsets.append(img_conv_layer(features, 3, each * 4, padding=1, act=LinearActivation()))
    logits.append(img_conv_layer(features, 3, each * CLASSES, padding=1, act=LinearActivation()))

every_prior = concat_layer(priors)
found = detection_output_layer(offsets, logits, every_prior, CLASSES, keep_top_k=10, name="found")
detection_map_evaluator(found, truths, name="mAP")
outputs(multibox_loss_layer(offsets, logits, every_prior, truths, CLASSES))
