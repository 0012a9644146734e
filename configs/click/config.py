# Click prediction on a synthetic log. In this folder:
#   paddle train --config=config.py --config_args=model=deep_fm --num_passes=3
from click_log import ADS, CONTEXTS, TOPICS, USERS

from paddle.trainer_config_helpers import *

model = get_config_arg("model", str, "deep_fm")

define_py_data_sources2(["train"], ["test"], module="click_log", obj="process")
settings(batch_size=64, learning_rate=0.01, learning_method=AdamOptimizer())

user = data_layer("user", USERS)
ad = data_layer("ad", ADS)
topics = data_layer("topics", TOPICS)
numbers = data_layer("numbers", 2)
context = data_layer("context", CONTEXTS)
clicked = data_layer("clicked", 2)

features = {"sequences": topics, "dense": numbers, "sparse": context, "embedding_size": 8}
if model == "wide_and_deep":
    guess = wide_and_deep([user, ad], hidden_sizes=[32, 16], **features)
elif model == "deep_fm":
    guess = deep_fm([user, ad], hidden_sizes=[32, 16], **features)
elif model == "dlrm":
    pairs = dlrm_interaction([user, ad], bottom_sizes=[16], **features)
    guess = fc_layer(fc_layer(pairs, 32, ReluActivation()), 2, SoftmaxActivation())
elif model == "logistic":
    terms = [embedding_layer(user, 2), embedding_layer(ad, 2)]
    terms.append(pooling_layer(embedding_layer(topics, 2), SumPooling()))
    terms.append(fc_layer([numbers, context], 2, LinearActivation()))
    guess = addto_layer(terms, SoftmaxActivation())
else:
    raise ValueError(f"model is {model!r}, expected wide_and_deep, deep_fm, dlrm or logistic")

auc_evaluator(guess, clicked, name="auc")
outputs(cross_entropy(guess, clicked))
