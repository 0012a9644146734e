"""Where samples come from."""

import os
import pickle
from collections.abc import Mapping, Sequence
from typing import Any

from paddle.trainer.config_parser.data import (
    DataConfig,
    TestData,
    TrainData,
    ValidationData,
    file_fields,
)
from paddle.trainer.config_parser.diagnostics import ConfigError, expect

__all__ = ["define_array_data_sources", "define_py_data_sources2"]

_Path = str | os.PathLike[str]


def define_py_data_sources2(
    train_list: _Path | Sequence[_Path] | None,
    test_list: _Path | Sequence[_Path] | None,
    module: str | Sequence[str],
    obj: str | Sequence[str],
    args: dict[str, Any] | Sequence[dict[str, Any] | None] | None = None,
    *,
    validation_list: _Path | Sequence[_Path] | None = None,
) -> None:
    """Feeds the network from the `@provider` function `obj` of `module`.

    A list is a file with one name a line, or the names themselves. `args` go to the provider's
    `init_hook`. Each of `module`, `obj` and `args` may be a (training, test) pair. Validation
    data is read as test data is.
    """
    if train_list is None and test_list is None:
        raise ConfigError("train_list and test_list are both None, expected at least one")
    train, test = zip(*(_for_both(value) for value in (module, obj, args)), strict=True)
    if train_list is not None:
        TrainData(_provider_source(train_list, *train))
    if test_list is not None:
        TestData(_provider_source(test_list, *test))
    if validation_list is not None:
        ValidationData(_provider_source(validation_list, *test))


def _for_both(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) and len(value) == 2 else (value, value)


def _provider_source(files: object, module: str, obj: str, args: object) -> DataConfig:
    source = DataConfig(
        type="py2", load_data_module=module, load_data_object=obj, **file_fields(files)
    )
    if args is not None:
        source.load_data_args = pickle.dumps(expect(args, dict, "args", "a dict"), protocol=0)
    return source


def define_array_data_sources(
    train: Mapping[str, _Path] | None,
    test: Mapping[str, _Path] | None = None,
    *,
    validation: Mapping[str, _Path] | None = None,
    mean: Mapping[str, float] = {},
    std: Mapping[str, float] = {},
    shuffle: bool = True,
) -> None:
    """Feeds the network from IDX or NumPy files, each under the name of its data layer.

    A layer named in `mean` or `std` is fed (x - mean) / std. `shuffle` is for the training data.
    """
    if train is None and test is None:
        raise ConfigError("train and test are both None, expected at least one")
    if train is not None:
        TrainData(DataConfig(type="arrays", array=_arrays(train, mean, std), shuffle=shuffle))
    if test is not None:
        TestData(DataConfig(type="arrays", array=_arrays(test, mean, std)))
    if validation is not None:
        ValidationData(DataConfig(type="arrays", array=_arrays(validation, mean, std)))


def _arrays(
    files: Mapping[str, _Path], mean: Mapping[str, float], std: Mapping[str, float]
) -> list[dict[str, Any]]:
    for argument, by_layer in (("a data source", files), ("mean", mean), ("std", std)):
        expect(by_layer, dict, argument, "a dict by the names of data layers")
        if unknown := by_layer.keys() - files.keys():
            raise ConfigError(f"{argument} names {sorted(unknown)}, expected some of {list(files)}")
    return [
        {"layer": layer, "file": file, "mean": mean.get(layer), "std": std.get(layer)}
        for layer, file in files.items()
    ]
