"""Runs a Python config, and defines the low-level calls that a config has without any import."""

# ruff: noqa: F403
from paddle.trainer.config_parser.data import create_data_config_proto
from paddle.trainer.config_parser.diagnostics import ConfigError
from paddle.trainer.config_parser.runner import Import, parse_config
from paddle.trainer.config_parser.vocabulary import *
from paddle.trainer.config_parser.vocabulary import __all__ as _vocabulary

__all__ = ["ConfigError", "Import", "create_data_config_proto", "parse_config", *_vocabulary]
