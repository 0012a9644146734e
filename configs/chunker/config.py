"""Finds the phrases of English sentences, with a bidirectional LSTM under a CRF.

Run it in this folder. DIR holds train.txt.gz and test.txt.gz, in the columns of CoNLL-2000:

    paddle train --config=config.py --config_args=data=DIR --num_passes=7
"""

from corpus import vocabulary_of

from paddle.trainer_config_helpers import *

data = get_config_arg("data", str, ".")
passes = get_config_arg("passes", int, 7)  # over which the rate falls to 0

EMBEDDINGS = {"word": 56, "prefix": 8, "short_suffix": 8, "suffix": 16, "shape": 8, "pos": 32}

train_file = f"{data}/train.txt.gz"
vocabulary = vocabulary_of(train_file)
define_py_data_sources2(
    [train_file], [f"{data}/test.txt.gz"], "provider", "process", {"train_file": train_file}
)
settings(
    batch_size=32,
    learning_method=AdamOptimizer(beta2=0.99),
    learning_rate=0.006,
    learning_rate_schedule="cosine",
    learning_rate_decay_a=passes * vocabulary.sentence_count,
)


def embed(feature: str) -> LayerOutput:
    table = ParamAttr(name=f"{feature}_embedding", initial_std=0.2)
    ids = data_layer(feature, vocabulary.sizes[feature])
    return embedding_layer(ids, EMBEDDINGS[feature], param_attr=table)


tokens = dropout_layer(concat_layer([embed(feature) for feature in EMBEDDINGS]), 0.35)
in_context = dropout_layer(bidirectional_lstm(tokens, 96, return_seq=True), 0.35)
tags = data_layer("tags", len(vocabulary.tag_ids))
scores = fc_layer(in_context, tags.size, act=LinearActivation(), name="scores")

transitions = ParamAttr(name="transitions")
best = crf_decoding_layer(scores, tags.size, param_attr=transitions, name="best")
chunk_evaluator(best, tags, "IOB", len(vocabulary.chunk_types), name="chunk_f1")
outputs(crf_layer(scores, tags, param_attr=transitions))
