"""A convolutional network that classifies short texts. From this folder:

    paddle train --config=text_cnn.py --num_passes=1 --save_dir=/tmp/glosses

It learns which of WordNet's 45 categories, such as noun.animal or verb.motion, a definition is
from, and needs the Debian package wordnet-base. `--config_args` takes:

    corpus=trec,folder=DIR   six kinds of TREC question, from train.txt.gz and test.txt.gz in DIR
    held_out=1               tests on a tenth of the training set, for choosing settings
"""

from corpora import load

from paddle.trainer_config_helpers import *

source = {
    "corpus": get_config_arg("corpus", str, "wordnet"),
    "folder": get_config_arg("folder", str, "/usr/share/wordnet"),
    "held_out": get_config_arg("held_out", bool, False),
}
corpus = load(**source)
define_py_data_sources2(["train"], ["test"], module="provider", obj="process", args=source)

settings(
    batch_size=50,
    learning_rate=2e-3,
    learning_method=AdamOptimizer(),
    model_average=ModelAverage(average_window=0.5),
)

words = data_layer("words", corpus.vocabulary_size)
vectors = embedding_layer(
    words, 128, param_attr=ParamAttr(initial_std=0.1), layer_attr=ExtraAttr(drop_rate=0.3)
)
phrases = [text_conv_pool(vectors, length, 100, fc_act=ReluActivation()) for length in (2, 3, 4)]
features = concat_layer(phrases, layer_attr=ExtraAttr(drop_rate=0.5))
guess = fc_layer(features, len(corpus.categories), act=SoftmaxActivation())
outputs(classification_cost(guess, data_layer("category", len(corpus.categories))))
