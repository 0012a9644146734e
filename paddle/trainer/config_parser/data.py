"""Where samples come from: the low-level calls."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from paddle import _core
from paddle.trainer.config_parser.diagnostics import ConfigError, expect, warn
from paddle.trainer.config_parser.state import current, given

__all__ = ["MultiData", "PyData", "SimpleData", "TestData", "TrainData", "ValidationData"]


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
        constant_slots=[] if constant_slots is None else constant_slots,
        data_ratio=data_ratio,
        is_main_data=is_main_data,
    )


def file_fields(files: object) -> dict[str, object]:
    """`files` is a list file, or the names that one would hold."""
    return {"file_names" if isinstance(files, list | tuple) else "files": files}


def SimpleData(
    files: object = None,
    feat_dim: int | None = None,
    context_len: int | None = None,
    buffer_capacity: int | None = None,
    **common: Any,
) -> DataConfig:
    """Text files whose lines are a label, then `feat_dim` * (2 * `context_len` + 1) numbers."""
    return DataConfig(
        type="simple",
        feat_dim=feat_dim,
        context_len=context_len,
        buffer_capacity=buffer_capacity,
        **file_fields(files),
        **vars(create_data_config_proto(**common)),
    )


def PyData(
    files: object = None,
    *,
    load_data_module: str | None = None,
    load_data_object: str | None = None,
    load_data_args: str | bytes = "",
    **common: Any,
) -> DataConfig:
    """A first-generation provider: a function under the `@provider` of PyDataProviderWrapper."""
    return DataConfig(
        type="py",
        load_data_module=load_data_module,
        load_data_object=load_data_object,
        load_data_args=load_data_args,
        **file_fields(files),
        **vars(create_data_config_proto(**common)),
    )


def MultiData(sub_data: Sequence[DataConfig] = ()) -> DataConfig:
    """A source for each sub-network of a "multi_nn" model, in their order."""
    if not isinstance(sub_data, list | tuple):
        raise ConfigError(f"sub_data is {sub_data!r:.80}, expected a list of data sources")
    sources = [_message_of(source, "an item of sub_data") for source in sub_data]
    return DataConfig(type="multi", sub_data_configs=sources)


def _message_of(source: DataConfig, argument: str, **changes: object) -> _core.Message:
    expect(source, DataConfig, argument, "a data source, such as SimpleData(...)")
    return _core.Message("DataConfig", vars(source) | changes)


def TrainData(data_config: DataConfig, async_load_data: bool | None = None) -> None:
    _set_source("data_config", data_config, async_load_data, for_test=False)


def TestData(data_config: DataConfig, async_load_data: bool | None = None) -> None:
    _set_source("test_data_config", data_config, async_load_data, for_test=True)


def ValidationData(data_config: DataConfig) -> None:
    """Data that decides the best pass and early stopping, as test data never does."""
    _set_source("validation_data_config", data_config, None, for_test=True)


def _set_source(field: str, source: DataConfig, load_ahead: bool | None, for_test: bool) -> None:
    trainer = current().trainer
    if field in trainer:
        kind = field.partition("_")[0] if for_test else "training"
        raise ConfigError(f"the config already has its {kind} data")
    changes = given(async_load_data=load_ahead, for_test=for_test)
    trainer[field] = _message_of(source, "data_config", **changes)
