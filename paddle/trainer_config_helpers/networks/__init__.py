"""A network's inputs and outputs, and ready-made groups of layers."""

# ruff: noqa: F403
from paddle.trainer_config_helpers.networks import (
    attention,
    click,
    ends,
    images,
    recurrent,
    text,
    transformer,
    units,
)
from paddle.trainer_config_helpers.networks.attention import *
from paddle.trainer_config_helpers.networks.click import *
from paddle.trainer_config_helpers.networks.ends import *
from paddle.trainer_config_helpers.networks.images import *
from paddle.trainer_config_helpers.networks.recurrent import *
from paddle.trainer_config_helpers.networks.text import *
from paddle.trainer_config_helpers.networks.transformer import *
from paddle.trainer_config_helpers.networks.units import *

__all__ = [
    *attention.__all__,
    *click.__all__,
    *ends.__all__,
    *images.__all__,
    *recurrent.__all__,
    *text.__all__,
    *transformer.__all__,
    *units.__all__,
]
