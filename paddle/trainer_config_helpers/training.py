"""What steers a run, and what it starts from."""

import os
from collections.abc import Sequence
from typing import TypeVar

from paddle import _core
from paddle.trainer.config_parser.diagnostics import ConfigError, expect
from paddle.trainer.config_parser.options import Settings
from paddle.trainer.config_parser.state import Fields, as_list, current, given
from paddle.trainer_config_helpers.layer_output import LayerOutput

__all__ = ["decision_threshold", "early_stopping", "fine_tune", "word_vectors"]

_Path = str | os.PathLike[str]
_Named = LayerOutput | str
_Embedding = TypeVar("_Embedding", LayerOutput, str)


def early_stopping(
    metric: str = "cost",
    patience: int | None = None,
    *,
    min_delta: float | None = None,
    higher_is_better: bool | None = None,
) -> None:
    """Stops once `metric` on the validation data has gained nothing for `patience` (3) passes.

    The metric is "cost", an evaluator's name, or one of its values. It also picks best.paddle.
    """
    expect(metric, str, "metric", '"cost" or the name of an evaluator')
    fields = given(patience=patience, min_delta=min_delta, higher_is_better=higher_is_better)
    _set_once("early_stopping", {"metric": metric, **fields})


def decision_threshold(
    value: float | None = None,
    *,
    precision: float | None = None,
    recall: float | None = None,
    layer: _Named | None = None,
) -> None:
    """Saves with the model the probability from which a row counts as positive.

    Without a `value` it is chosen on the validation data: for the best F1, or so as to reach a
    `precision` or a `recall`.
    """
    fields = given(value=value, precision=precision, recall=recall)
    if len(fields) > 1:
        raise ConfigError(f"{' and '.join(fields)} are given, expected only one")
    if layer is not None:
        fields["layer"] = _name_of(layer, "layer")
    _set_once("decision_threshold", fields)


def word_vectors(
    embedding: _Embedding, file: _Path, *, freeze: bool = False, dict_file: _Path | None = None
) -> _Embedding:
    """Starts an embedding from a text file of GloVe, word2vec or fastText, and returns it.

    Its words are those of the fitted vocabulary, or else the lines of `dict_file`.
    """
    name = _name_of(embedding, "embedding")
    _add("word_vectors", [given(embedding=name, file=file, freeze=freeze, dict_file=dict_file)])
    return embedding


def fine_tune(
    model: _Path | None = None,
    *,
    replace: _Named | Sequence[_Named] = (),
    freeze: _Named | Sequence[_Named] = (),
    unfreeze: _Named | Sequence[_Named] = (),
) -> None:
    """Starts from `model`, or from the one that --init_model_path names.

    What is in `replace` is not loaded, and what is in `freeze` but not in `unfreeze` is not
    trained. Each holds layers, or names of layers and parameters with * for any letters.
    """
    if model is not None:
        Settings(init_model_path=os.fspath(model))
    _add("replace", [_name_of(one, "replace") for one in as_list(replace)])
    _add("freeze", [_name_of(one, "freeze") for one in as_list(freeze)])
    _add("freeze", ["!" + _name_of(one, "unfreeze") for one in as_list(unfreeze)])


def _name_of(named: _Named, argument: str) -> str:
    if isinstance(named, LayerOutput):
        return named.full_name
    return expect(named, str, argument, "a layer or a name")


def _set_once(field: str, fields: Fields) -> None:
    trainer = current().trainer
    if field in trainer:
        raise ConfigError(f"{field}() is called twice, expected once")
    trainer[field] = getattr(_core.Message("TrainerConfig", {field: fields}), field)


def _add(field: str, items: Sequence[object]) -> None:
    _core.Message("TrainerConfig", {field: items})  # to report a mistake at the line that made it
    current().trainer.setdefault(field, []).extend(items)
