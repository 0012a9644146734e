"""A user's own files, whose columns become data layers. docs/your-files.md has every setting.

Each function but `read` and `split` describes one slot. Its keywords are the fields of SlotConfig.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from paddle import _core
from paddle.trainer.config_parser.data import DataConfig, TestData, TrainData
from paddle.trainer.config_parser.diagnostics import ConfigError, expect
from paddle.trainer.config_parser.state import Fields, as_list, current, given
from paddle.trainer_config_helpers.layer_output import LayerOutput, add_layer

_Path = str | os.PathLike[str]
_Files = _Path | Sequence[_Path]


@dataclass(frozen=True)
class Slot:
    fields: Fields


@dataclass(frozen=True)
class Split:
    fields: Fields


def read(
    files: _Files,
    *slots: Slot,
    test: _Files | None = None,
    validation: float | Split | _Files | None = None,
    format: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    header: bool | None = None,
    names: Sequence[str] | None = None,
    skip_lines: int | None = None,
    decimal: str | None = None,
    max_bad_rows: int | None = None,
    shuffle: bool | None = None,
    shuffle_megabytes: float | None = None,
    cache: bool | None = None,
    cache_dir: _Path | None = None,
    extend_vocabulary: bool | None = None,
) -> Sequence[LayerOutput]:
    """Makes `files` the training data, fits the slots on it, and returns a data layer for each.

    `validation` is a share of the rows, a `split`, or other files. `names` are for the columns of a
    file that has no header.
    """
    reading = given(
        type=format,
        encoding=encoding,
        delimiter=delimiter,
        header=header,
        column=names,
        skip_lines=skip_lines,
        decimal=decimal,
    )
    wanted = [expect(one, Slot, "a slot", "one such as columns.label(...)") for one in slots]
    fields = given(
        file_names=as_list(files),
        slot=[one.fields for one in wanted],
        format=reading or None,
        validation=_validation_fields(validation),
        max_bad_rows=max_bad_rows,
        shuffle=shuffle,
        shuffle_megabytes=shuffle_megabytes,
        cache=cache,
        cache_dir=cache_dir,
        extend_vocabulary=extend_vocabulary,
    )
    fitted = _core.fit_columns(fields)
    TrainData(DataConfig(**fields, fitted=fitted))
    if test is not None:
        TestData(DataConfig(file_names=as_list(test)))
    return [_data_layer(one) for one in fitted.slot[: len(slots)]]


def _validation_fields(validation: object) -> Fields | None:
    if validation is None:
        return None
    if isinstance(validation, Split):
        return validation.fields
    if isinstance(validation, int | float):
        return {"share": validation}
    if not (files := as_list(validation)):
        raise ConfigError("validation is empty, expected a share, a split or files")
    return {"file_names": files}


def _data_layer(fitted: _core.Message) -> LayerOutput:
    name = fitted.slot.name
    if fitted.slot.keys:
        return add_layer("data", name, [], holds_keys=True)
    height, width = fitted.height or None, fitted.width or None
    return add_layer("data", name, [], size=fitted.size, height=height, width=width)


def split(
    share: float | None = None,
    *,
    by_time: str | None = None,
    by_group: str | None = None,
    by_class: str | None = None,
    since: str | float | None = None,
    seed: int | None = None,
) -> Split:
    """Keeps rows for validation: at random, the latest, whole groups, or a share of each class."""
    columns = {"by_time": by_time, "by_group": by_group, "by_class": by_class}
    start = None if since is None else str(since)
    return Split(given(share=share, since=start, seed=seed, **columns))


def training_rows() -> int:
    """How many rows `read` fitted on, as a rate schedule may need to know."""
    data = current().trainer.get("data_config")
    if data is None or not data.fitted.HasField("training_rows"):
        raise ConfigError("the rows were not counted, expected a columns.read() that fits a slot")
    return int(data.fitted.training_rows)


def _slot(type: str, columns: Sequence[object], settings: Fields) -> Slot:
    fields = {"type": type, "column": [name for item in columns for name in as_list(item)]}
    fields |= settings
    # A class may be written as the number or truth value that the file has.
    if settings.get("positive") is not None:
        fields["positive"] = str(settings["positive"])
    if settings.get("classes") is not None:
        fields["classes"] = [str(name) for name in _items(settings["classes"])]
    if settings.get("class_weight") is not None:
        weights: Mapping[object, float] = expect(
            settings["class_weight"], dict, "class_weight", "a dict of weights by class"
        )
        fields["class_weight"] = [{"name": str(k), "weight": v} for k, v in weights.items()]
    _core.Message("SlotConfig", fields)  # so that an error names this call's line
    return Slot(fields)


def _items(value: Any) -> Sequence[object]:
    return value if isinstance(value, range) else as_list(value)


def numbers(*columns: str | Sequence[str], **settings: Any) -> Slot:
    """A dense row, standardised unless `scale` says otherwise; or with `buckets`, ids."""
    return _slot("numbers", columns, settings)


def category(*columns: str | Sequence[str], **settings: Any) -> Slot:
    """An id for an embedding, or with `bag=True` a sparse row for a fully connected layer."""
    return _slot("category", columns, settings)


def cross(*columns: str | Sequence[str], **settings: Any) -> Slot:
    """One category for each combination of the columns' values."""
    return _slot("cross", columns, settings)


def list(*columns: str | Sequence[str], **settings: Any) -> Slot:
    """The items of a cell, or the tokens of a CoNLL column, as a sequence or a `bag`."""
    return _slot("list", columns, settings)


def words(*columns: str | Sequence[str], **settings: Any) -> Slot:
    """Text as words and their `ngrams`, in lower case, as a sequence or a `bag`."""
    return _slot("words", columns, settings)


def characters(*columns: str | Sequence[str], **settings: Any) -> Slot:
    """Text as characters and their `ngrams`, as a sequence or a `bag`."""
    return _slot("characters", columns, settings)


def features(*columns: str | Sequence[str], **settings: Any) -> Slot:
    """The named numbers of a LIBSVM or Vowpal Wabbit line, as a sparse row."""
    return _slot("features", columns, settings)


def image(*columns: str, **settings: Any) -> Slot:
    """A picture file or an array of pixels, standardised by channel. It may take an `augment`."""
    return _slot("image", columns, settings)


def label(*columns: str, **settings: Any) -> Slot:
    """A class, by its name. The layer's size is the number of classes."""
    return _slot("label", columns, settings)


def binary(*columns: str, **settings: Any) -> Slot:
    """A yes or no, which needs no fitting."""
    return _slot("binary", columns, settings)


def labels(*columns: str, **settings: Any) -> Slot:
    """Any number of classes, as a sparse row."""
    return _slot("labels", columns, settings)


def tags(*columns: str, **settings: Any) -> Slot:
    """A class for each token. Chunk tags are numbered as `chunk_evaluator` expects."""
    return _slot("tags", columns, settings)


def target(*columns: str | Sequence[str], **settings: Any) -> Slot:
    """Numbers to predict."""
    return _slot("target", columns, settings)


def target_text(
    column: str, unit: str = "words", name: str | None = None, **settings: Any
) -> tuple[Slot, Slot]:
    """Text to generate, as two slots: <s> and its tokens, for the decoder; its tokens and <e>."""
    if unit not in ("words", "characters", "list"):
        raise ConfigError(f"unit is {unit!r}, expected 'words', 'characters' or 'list'")
    name = name or column
    before = {**settings, "name": f"{name}_before", "start_token": True}
    answer = {**settings, "name": name, "end_token": True, "min_count": None, "max_size": None}
    answer["vocabulary_of"] = settings.get("vocabulary_of") or before["name"]
    return _slot(unit, [column], before), _slot(unit, [column], answer)


def weight(*columns: str, **settings: Any) -> Slot:
    """What a row counts for. The costs read it, unless some layer of the config does."""
    return _slot("weight", columns, settings)


def query(*columns: str, **settings: Any) -> Slot:
    """The list that a row is ranked in."""
    return _slot("query", columns, settings)
