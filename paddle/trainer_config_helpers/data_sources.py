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
from paddle.trainer.config_parser.state import Fields, given

__all__ = ["Augment", "define_array_data_sources", "define_py_data_sources2"]

_Path = str | os.PathLike[str]
# Fields of ArrayConfig, each with its values by the names of data layers.
_ByLayer = Mapping[str, Mapping[str, object]]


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


def Augment(
    crop_height: int | None = None,
    crop_width: int | None = None,
    *,
    padding: int = 0,
    flip: bool = False,
) -> Fields:
    """A random window of each training image, which may reach `padding` pixels past its edges.

    `flip` mirrors half of them. Outside training the window is in the centre.
    """
    return given(crop_height=crop_height, crop_width=crop_width, padding=padding, flip=flip)


def define_array_data_sources(
    train: Mapping[str, _Path] | None,
    test: Mapping[str, _Path] | None = None,
    *,
    validation: Mapping[str, _Path] | None = None,
    mean: Mapping[str, float] = {},
    std: Mapping[str, float] = {},
    shuffle: bool = True,
    augment: Mapping[str, Fields] = {},
) -> None:
    """Feeds the network from IDX or NumPy files, each under the name of its data layer.

    A layer named in `mean` or `std` is fed (x - mean) / std. `shuffle` is for the training data.
    `augment` gives layers of images an `Augment(...)`.
    """
    if train is None and test is None:
        raise ConfigError("train and test are both None, expected at least one")
    settings: _ByLayer = {"mean": mean, "std": std, "augment": augment}
    if train is not None:
        TrainData(DataConfig(type="arrays", array=_arrays(train, settings), shuffle=shuffle))
    if test is not None:
        TestData(DataConfig(type="arrays", array=_arrays(test, settings)))
    if validation is not None:
        ValidationData(DataConfig(type="arrays", array=_arrays(validation, settings)))


def _arrays(files: Mapping[str, _Path], settings: _ByLayer) -> list[dict[str, Any]]:
    for argument, by_layer in (("a data source", files), *settings.items()):
        expect(by_layer, dict, argument, "a dict by the names of data layers")
        if unknown := by_layer.keys() - files.keys():
            raise ConfigError(f"{argument} names {sorted(unknown)}, expected some of {list(files)}")
    return [
        {"layer": layer, "file": file} | {field: one.get(layer) for field, one in settings.items()}
        for layer, file in files.items()
    ]
