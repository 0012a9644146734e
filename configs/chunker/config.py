"""Finds the phrases of English sentences, with a bidirectional LSTM under a CRF.

DIR holds train.txt.gz and test.txt.gz, in the columns of CoNLL-2000: `word POS chunk` on each line,
and an empty line after each sentence. The sentences to tag need no third column.

    paddle train --config=config.py --config_args=data=DIR --num_passes=7 --save_dir=run
    paddle predict --model=run/best.paddle --input=new.txt --keep=word --output=tags.jsonl
"""

from paddle.trainer_config_helpers import *

data = get_config_arg("data", str, ".")
passes = get_config_arg("passes", int, 7)  # over which the rate falls to 0

EMBEDDINGS = {"word": 56, "prefix": 8, "short_suffix": 8, "suffix": 16, "shape": 8, "pos": 32}

# What occurs only once counts as unknown, so that training meets the unknown too.
plain = {"lowercase": True, "zero_digits": True, "min_count": 2}
*features, tags = columns.read(
    f"{data}/train.txt.gz",
    columns.list("word", **plain),
    columns.list("word", name="prefix", prefix=3, **plain),
    columns.list("word", name="short_suffix", suffix=2, **plain),
    columns.list("word", name="suffix", suffix=3, **plain),
    columns.list("word", name="shape", shape=True, min_count=2),
    columns.list("pos", min_count=2),
    columns.tags(),
    test=f"{data}/test.txt.gz",
    format="conll",
)
settings(
    batch_size=32,
    learning_method=AdamOptimizer(beta2=0.99),
    learning_rate=0.006,
    learning_rate_schedule="cosine",
    learning_rate_decay_a=passes * columns.training_rows(),
)


def embed(ids: LayerOutput) -> LayerOutput:
    table = ParamAttr(name=f"{ids.name}_embedding", initial_std=0.2)
    return embedding_layer(ids, EMBEDDINGS[ids.name], param_attr=table)


tokens = dropout_layer(concat_layer([embed(ids) for ids in features]), 0.35)
in_context = dropout_layer(bidirectional_lstm(tokens, 96, return_seq=True), 0.35)
scores = fc_layer(in_context, tags.size, act=LinearActivation(), name="scores")

transitions = ParamAttr(name="transitions")
best = crf_decoding_layer(scores, tags.size, param_attr=transitions, name="best")
chunk_evaluator(best, tags, "IOB", tags.size // 2, name="chunk_f1")
outputs(crf_layer(scores, tags, param_attr=transitions))
