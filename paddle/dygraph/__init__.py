"""Eager mode: models written as code, on the engine that runs configs."""

# ruff: noqa: F403
from paddle.dygraph import base as base
from paddle.dygraph.checkpoint import *
from paddle.dygraph.config_layer import *
from paddle.dygraph.container import *
from paddle.dygraph.costs import *
from paddle.dygraph.imported_functions import *
from paddle.dygraph.layers import *
from paddle.dygraph.learning_rate_scheduler import *
from paddle.dygraph.nn import *
from paddle.dygraph.optimizer import *
from paddle.dygraph.parallel import *
from paddle.dygraph.param_attr import *
from paddle.dygraph.recurrence import *
from paddle.dygraph.sequences import *
from paddle.dygraph.tensor import *
from paddle.dygraph.tensor_functions import *
