"""Ranks the sentences that may answer a question, with the three text-matching layers.

DIR holds train.tsv and dev.tsv, with a question, a sentence and 1 or 0 on each line. prepare.py
makes them from WikiQA's files.

    paddle train --config=config.py --config_args=data=DIR --num_passes=3 --save_dir=run
    paddle evaluate --model=run/best.paddle --input=DIR/test.tsv
"""

from paddle.trainer_config_helpers import *

data = get_config_arg("data", str, ".")
passes = get_config_arg("passes", int, 3)  # over which the rate falls to 0

CODE_SIZE = 128
FILTERS = 8

# Hashing gives a word one id in both columns, even if training never met it.
stems = {"hash": 1 << 14, "prefix": 5}
slots = columns.read(
    f"{data}/train.tsv",
    columns.words("question", name="question_stems", **stems),
    columns.words("answer", name="answer_stems", **stems),
    columns.words("question", name="question_words", min_count=60),
    columns.words("answer", name="answer_words", min_count=60),
    columns.binary("label", balance=True),
    columns.query("question", name="query"),
    validation=f"{data}/dev.tsv",
    format="tsv",
    names=["question", "answer", "label"],
)
question_stems, answer_stems, question_words, answer_words, label, query = slots
settings(
    batch_size=32,
    learning_method=AdamOptimizer(),
    learning_rate=0.01,
    learning_rate_schedule="cosine",
    learning_rate_decay_a=passes * columns.training_rows(),
)
early_stopping("map", patience=0)

# A thousand right answers are too few to learn word vectors from, so each stem keeps a random code.
# Both sides go through one matrix: x W (y W)' is near 1 for equal stems, and near 0 for others.
codes = ParamAttr("codes", is_static=True, initial_std=CODE_SIZE**-0.5)
matrix = ParamAttr("matrix", is_static=True, initial_std=CODE_SIZE**-0.5)
question = embedding_layer(question_stems, CODE_SIZE, param_attr=codes)
answer = embedding_layer(answer_stems, CODE_SIZE, param_attr=codes)
answer = fc_layer(answer, CODE_SIZE, LinearActivation(), param_attr=matrix, bias_attr=False)
likeness, _ = match_matrix_tensor(question, answer, channel_num=1, param_attr=matrix)
matches = clip_layer(slope_intercept_layer(likeness, slope=4, intercept=-1.8), 0, 1)

# Filters find matching phrases. Each word of the question keeps its best, and counts by a weight.
phrases = var_conv_2d(matches, question, answer, 1, FILTERS, filter_size=3, act="relu")
best = sequence_topk_avg_pooling(phrases, question, answer, topks=[1, 3], channel_num=FILTERS)
weights = embedding_layer(question_words, 1, param_attr=ParamAttr(initial_std=0, learning_rate=3))
overlap = pooling_layer(best * layer_math.sigmoid(weights), SumPooling())

# Common words show what kind of sentence it is, such as a definition.
wording = embedding_layer(answer_words, 8, param_attr=ParamAttr(initial_std=0.1))
wording = dropout_layer(text_conv_pool(wording, 3, 16, fc_act=ReluActivation()), 0.3)

guess = fc_layer([overlap, wording], 2, SoftmaxActivation())
map_evaluator(guess, label, query, name="map")
mrr_evaluator(guess, label, query, name="mrr")
inputs(*slots)
outputs(cross_entropy(guess, label))
