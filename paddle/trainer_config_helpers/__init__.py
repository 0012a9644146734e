"""The config language. A config starts with `from paddle.trainer_config_helpers import *`."""

# ruff: noqa: F403
from paddle.trainer_config_helpers import columns as columns
from paddle.trainer_config_helpers import layer_math as layer_math
from paddle.trainer_config_helpers.activations import *
from paddle.trainer_config_helpers.attrs import *
from paddle.trainer_config_helpers.data_sources import *
from paddle.trainer_config_helpers.evaluators import *
from paddle.trainer_config_helpers.layers import *
from paddle.trainer_config_helpers.networks import *
from paddle.trainer_config_helpers.optimizers import *
from paddle.trainer_config_helpers.poolings import *
from paddle.trainer_config_helpers.training import *
