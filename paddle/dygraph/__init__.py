"""Eager mode: models written as code, on the engine that runs configs."""

from paddle.dygraph.tensor import *  # noqa: F403
from paddle.dygraph.tensor_functions import *  # noqa: F403
