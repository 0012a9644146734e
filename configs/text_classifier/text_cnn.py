"""A convolutional network that classifies short texts, from lines of a label and then text.

    paddle train --config=text_cnn.py --config_args=train=FILE --num_passes=6 --save_dir=run

A tenth of the lines are kept for validation, unless `--config_args` has test=FILE. It also takes
encoding=NAME. wordnet.sh prints lines to try it on.
"""

from paddle.trainer_config_helpers import *

test = get_config_arg("test", str, "") or None
words, shapes, category = columns.read(
    get_config_arg("train", str, "train.txt"),
    columns.words(name="words", min_count=2),
    # Of a rare word, the network still knows whether it is Capitalised, UPPER CASE or a number.
    columns.words(name="shapes", shape=True, min_count=2),
    columns.label(until=":"),  # LOC:city is of the class LOC
    test=test,
    validation=None if test else 0.1,
    format="text",
    encoding=get_config_arg("encoding", str, "utf-8"),
)
settings(
    batch_size=50,
    learning_rate=2e-3,
    learning_method=AdamOptimizer(),
    model_average=ModelAverage(average_window=0.5),
)


def embed(ids: LayerOutput, size: int) -> LayerOutput:
    return embedding_layer(ids, size, param_attr=ParamAttr(initial_std=0.1))


vectors = concat_layer([embed(words, 120), embed(shapes, 8)], layer_attr=ExtraAttr(drop_rate=0.3))
phrases = [text_conv_pool(vectors, length, 100, fc_act=ReluActivation()) for length in (2, 3, 4)]
features = concat_layer(phrases, layer_attr=ExtraAttr(drop_rate=0.5))
guess = fc_layer(features, category.size, act=SoftmaxActivation())
outputs(classification_cost(guess, category))
