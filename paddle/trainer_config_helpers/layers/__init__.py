"""The layer functions, one module for each family."""

# ruff: noqa: F403
from paddle.trainer_config_helpers.layer_output import LayerOutput
from paddle.trainer_config_helpers.layers import (
    arithmetic,
    convolutions,
    core,
    costs,
    custom,
    detection,
    groups,
    image_pools,
    image_transforms,
    images,
    labelling,
    matching,
    mixed,
    pairwise,
    recurrent,
    selection,
    sequence_pooling,
    sequence_rows,
    steps,
    tensors,
    transformer,
    weighted,
)
from paddle.trainer_config_helpers.layers.arithmetic import *
from paddle.trainer_config_helpers.layers.convolutions import *
from paddle.trainer_config_helpers.layers.core import *
from paddle.trainer_config_helpers.layers.costs import *
from paddle.trainer_config_helpers.layers.custom import *
from paddle.trainer_config_helpers.layers.detection import *
from paddle.trainer_config_helpers.layers.groups import *
from paddle.trainer_config_helpers.layers.image_pools import *
from paddle.trainer_config_helpers.layers.image_transforms import *
from paddle.trainer_config_helpers.layers.images import *
from paddle.trainer_config_helpers.layers.labelling import *
from paddle.trainer_config_helpers.layers.matching import *
from paddle.trainer_config_helpers.layers.mixed import *
from paddle.trainer_config_helpers.layers.pairwise import *
from paddle.trainer_config_helpers.layers.recurrent import *
from paddle.trainer_config_helpers.layers.selection import *
from paddle.trainer_config_helpers.layers.sequence_pooling import *
from paddle.trainer_config_helpers.layers.sequence_rows import *
from paddle.trainer_config_helpers.layers.steps import *
from paddle.trainer_config_helpers.layers.tensors import *
from paddle.trainer_config_helpers.layers.transformer import *
from paddle.trainer_config_helpers.layers.weighted import *

__all__ = [
    "LayerOutput",
    *core.__all__,
    *costs.__all__,
    *custom.__all__,
    *detection.__all__,
    *image_transforms.__all__,
    *groups.__all__,
    *steps.__all__,
    *convolutions.__all__,
    *image_pools.__all__,
    *images.__all__,
    *labelling.__all__,
    *matching.__all__,
    *mixed.__all__,
    *arithmetic.__all__,
    *pairwise.__all__,
    *selection.__all__,
    *sequence_pooling.__all__,
    *recurrent.__all__,
    *tensors.__all__,
    *transformer.__all__,
    *sequence_rows.__all__,
    *weighted.__all__,
]
