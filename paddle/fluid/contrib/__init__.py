"""What Fluid kept in `contrib`."""

from paddle.fluid.contrib import layers as layers
from paddle.fluid.contrib.layers import *  # noqa: F403
