"""Where samples come from: the low-level calls."""

from collections.abc import Sequence
from types import SimpleNamespace

from paddle import _core
from paddle.trainer.config_parser.diagnostics import ConfigError, expect, warn
from paddle.trainer.config_parser.state import current, given

__all__ = ["TestData", "TrainData"]


class DataConfig(SimpleNamespace):
    """Holds the fields of the message of this name as attributes."""


def create_data_config_proto(
    async_load_data: bool = False,
    constant_slots: Sequence[float] | None = None,
    data_ratio: int = 1,
    is_main_data: bool = True,
    usage_ratio: float | None = None,
) -> DataConfig:
    """A data source whose other fields are yet to be assigned."""
    if usage_ratio not in (None, 1):
        warn("usage_ratio has no effect")
    return DataConfig(
        async_load_data=async_load_data,
        constant_slots=constant_slots,
        data_ratio=data_ratio,
        is_main_data=is_main_data,
    )


def TrainData(data_config: DataConfig, async_load_data: bool | None = None) -> None:
    _set_source("data_config", data_config, async_load_data, for_test=False)


def TestData(data_config: DataConfig, async_load_data: bool | None = None) -> None:
    _set_source("test_data_config", data_config, async_load_data, for_test=True)


def _set_source(field: str, source: DataConfig, load_ahead: bool | None, for_test: bool) -> None:
    expect(source, DataConfig, "data_config", "the result of create_data_config_proto()")
    trainer = current().trainer
    if field in trainer:
        raise ConfigError(f"the config already has its {'test' if for_test else 'training'} data")
    fields = vars(source) | given(async_load_data=load_ahead, for_test=for_test)
    trainer[field] = _core.Message("DataConfig", fields)
