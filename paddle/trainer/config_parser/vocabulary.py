"""The names that are in a config's scope from its first line."""

# ruff: noqa: F403
from paddle.trainer.config_parser import (
    arguments,
    convolutions,
    data,
    groups,
    image_confs,
    models,
    network,
    operators,
    options,
    parameters,
    projections,
)
from paddle.trainer.config_parser.arguments import *
from paddle.trainer.config_parser.convolutions import *
from paddle.trainer.config_parser.data import *
from paddle.trainer.config_parser.groups import *
from paddle.trainer.config_parser.image_confs import *
from paddle.trainer.config_parser.models import *
from paddle.trainer.config_parser.network import *
from paddle.trainer.config_parser.operators import *
from paddle.trainer.config_parser.options import *
from paddle.trainer.config_parser.parameters import *
from paddle.trainer.config_parser.projections import *

__all__ = [
    *arguments.__all__,
    *convolutions.__all__,
    *data.__all__,
    *groups.__all__,
    *image_confs.__all__,
    *models.__all__,
    *network.__all__,
    *operators.__all__,
    *options.__all__,
    *parameters.__all__,
    *projections.__all__,
]
