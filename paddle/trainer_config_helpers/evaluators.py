"""Evaluators: the figures that are reported beside the cost."""

from collections.abc import Sequence

from paddle.trainer.config_parser.diagnostics import expect
from paddle.trainer.config_parser.network import Evaluator
from paddle.trainer.config_parser.state import as_list
from paddle.trainer_config_helpers.layer_output import LayerOutput, expect_layer, name_or_default

__all__ = ["auc_evaluator", "classification_error_evaluator", "evaluator_base", "pnpair_evaluator"]


def evaluator_base(
    input: LayerOutput | Sequence[LayerOutput],
    type: str,
    label: LayerOutput | None = None,
    weight: LayerOutput | None = None,
    name: str | None = None,
    chunk_scheme: str | None = None,
    num_chunk_types: int | None = None,
    classification_threshold: float | None = None,
    positive_label: int | None = None,
    dict_file: str | None = None,
    result_file: str | None = None,
    num_results: int | None = None,
    delimited: bool | None = None,
    top_k: int | None = None,
    excluded_chunk_types: Sequence[int] | None = None,
    overlap_threshold: float | None = None,
    background_id: int | None = None,
    evaluate_difficult: bool | None = None,
    ap_type: str | None = None,
) -> None:
    """Adds an evaluator of any type. It needs a `name`."""
    layers = as_list(input) + [layer for layer in (label, weight) if layer is not None]
    Evaluator(
        expect(name, str, "name", "the evaluator's name"),
        type,
        [expect_layer(layer).name for layer in layers],
        chunk_scheme=chunk_scheme,
        num_chunk_types=num_chunk_types,
        classification_threshold=classification_threshold,
        positive_label=positive_label,
        dict_file=dict_file,
        result_file=result_file,
        num_results=num_results,
        delimited=delimited,
        top_k=top_k,
        excluded_chunk_types=excluded_chunk_types,
        overlap_threshold=overlap_threshold,
        background_id=background_id,
        evaluate_difficult=evaluate_difficult,
        ap_type=ap_type,
    )


def classification_error_evaluator(
    input: LayerOutput,
    label: LayerOutput,
    name: str | None = None,
    weight: LayerOutput | None = None,
    top_k: int | None = None,
    threshold: float | None = None,
) -> None:
    """The share of rows whose label is not among their `top_k` largest scores."""
    name = name_or_default(name, "classification_error_evaluator")
    evaluator_base(
        input,
        "classification_error",
        label,
        weight,
        name,
        top_k=top_k,
        classification_threshold=threshold,
    )


def auc_evaluator(
    input: LayerOutput,
    label: LayerOutput,
    name: str | None = None,
    weight: LayerOutput | None = None,
) -> None:
    """The area under the ROC curve of the last column, a score from 0 to 1."""
    evaluator_base(input, "last-column-auc", label, weight, name_or_default(name, "auc_evaluator"))


def pnpair_evaluator(
    input: LayerOutput,
    label: LayerOutput,
    query_id: LayerOutput,
    weight: LayerOutput | None = None,
    name: str | None = None,
) -> None:
    """Within each query, the pairs that the last column puts in order over those out of order."""
    name = name_or_default(name, "pnpair_evaluator")
    evaluator_base([*as_list(input), label, query_id], "pnpair", weight=weight, name=name)
