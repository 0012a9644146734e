"""Logistic regression on LIBSVM files with two classes. A batch costs only the features it has.

paddle train --config=train.py --config_args=train=train.libsvm,test=test.libsvm
"""

from paddle.trainer_config_helpers import *

features, label = columns.read(
    get_config_arg("train", str, "train.libsvm"),
    columns.features(),
    columns.binary(),
    test=get_config_arg("test", str, "test.libsvm"),
    format="libsvm",
)
settings(batch_size=64, learning_rate=0.1, learning_method=AdaGradOptimizer())

weights = ParamAttr(sparse_update=True, initial_std=0)
guess = fc_layer(features, 2, act=SoftmaxActivation(), param_attr=weights)
auc_evaluator(guess, label, name="auc")
outputs(classification_cost(guess, label))
