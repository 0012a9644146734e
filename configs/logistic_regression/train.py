"""Logistic regression on LIBSVM files with two classes. A batch costs only the features it has.

paddle train --config=train.py --config_args=train=train.list,test=test.list,features=123

Run it in this folder, or with this folder in PYTHONPATH. The two lists name the data files,
one a line. `features` is the highest feature number.
"""

from paddle.trainer_config_helpers import *

features = get_config_arg("features", int, 1 << 22)
define_py_data_sources2(
    get_config_arg("train", str, "train.list"),
    get_config_arg("test", str, "test.list"),
    module="libsvm_provider",
    obj="process",
    args={"features": features},
)
settings(batch_size=64, learning_rate=0.1, learning_method=AdaGradOptimizer())

weights = ParamAttr(sparse_update=True, initial_std=0)
guess = fc_layer(data_layer("x", features + 1), 2, act=SoftmaxActivation(), param_attr=weights)
label = data_layer("label", 2)
auc_evaluator(guess, label, name="auc")
outputs(classification_cost(guess, label))
