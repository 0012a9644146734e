"""Evaluators: the figures that are reported beside the cost."""

from collections.abc import Sequence

from paddle.trainer.config_parser.diagnostics import expect
from paddle.trainer.config_parser.network import Evaluator
from paddle.trainer.config_parser.state import as_list
from paddle.trainer_config_helpers.layer_output import LayerOutput, expect_layer, name_or_default

__all__ = [
    "auc_evaluator",
    "chunk_evaluator",
    "classification_error_evaluator",
    "classification_error_printer_evaluator",
    "column_sum_evaluator",
    "ctc_error_evaluator",
    "detection_map_evaluator",
    "evaluator_base",
    "gradient_printer_evaluator",
    "log_loss_evaluator",
    "mae_evaluator",
    "map_evaluator",
    "maxframe_printer_evaluator",
    "maxid_printer_evaluator",
    "mrr_evaluator",
    "ndcg_evaluator",
    "pnpair_evaluator",
    "precision_recall_evaluator",
    "rmse_evaluator",
    "seqtext_printer_evaluator",
    "sum_evaluator",
    "value_printer_evaluator",
]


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


def detection_map_evaluator(
    input: LayerOutput,
    label: LayerOutput,
    overlap_threshold: float = 0.5,
    background_id: int = 0,
    evaluate_difficult: bool = False,
    ap_type: str = "11point",
    name: str | None = None,
) -> None:
    """The mean average precision of detections, in percent. The other `ap_type` is "Integral"."""
    evaluator_base(
        [input, label],
        "detection_map",
        label,
        name=name_or_default(name, "detection_map_evaluator"),
        overlap_threshold=overlap_threshold,
        background_id=background_id,
        evaluate_difficult=evaluate_difficult,
        ap_type=ap_type,
    )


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


def precision_recall_evaluator(
    input: LayerOutput,
    label: LayerOutput,
    positive_label: int | None = None,
    weight: LayerOutput | None = None,
    name: str | None = None,
) -> None:
    """Precision, recall and F1 of the column `positive_label`, or else averaged over all."""
    name = name_or_default(name, "precision_recall_evaluator")
    evaluator_base(input, "precision_recall", label, weight, name, positive_label=positive_label)


def ctc_error_evaluator(input: LayerOutput, label: LayerOutput, name: str | None = None) -> None:
    """The edit distance from the labels to the best path, whose blank is the last column."""
    name = name_or_default(name, "ctc_error_evaluator")
    evaluator_base(input, "ctc_edit_distance", label, name=name)


def chunk_evaluator(
    input: LayerOutput,
    label: LayerOutput,
    chunk_scheme: str,
    num_chunk_types: int,
    name: str | None = None,
    excluded_chunk_types: Sequence[int] | None = None,
) -> None:
    """The F1 score of the chunks that a sequence of tags marks."""
    name = name_or_default(name, "chunk_evaluator")
    evaluator_base(
        input,
        "chunk",
        label,
        name=name,
        chunk_scheme=chunk_scheme,
        num_chunk_types=num_chunk_types,
        excluded_chunk_types=excluded_chunk_types,
    )


def sum_evaluator(
    input: LayerOutput, name: str | None = None, weight: LayerOutput | None = None
) -> None:
    """The mean of the rows' sums, or of their ids."""
    name = name_or_default(name, "sum_evaluator")
    evaluator_base(input, "sum", weight=weight, name=name)


def column_sum_evaluator(
    input: LayerOutput, name: str | None = None, weight: LayerOutput | None = None
) -> None:
    """The mean of the last column."""
    name = name_or_default(name, "column_sum_evaluator")
    evaluator_base(input, "last-column-sum", weight=weight, name=name)


def log_loss_evaluator(
    input: LayerOutput,
    label: LayerOutput,
    name: str | None = None,
    weight: LayerOutput | None = None,
) -> None:
    """The mean of minus the logarithm of the probability given to the label."""
    name = name_or_default(name, "log_loss_evaluator")
    evaluator_base(input, "log_loss", label, weight, name)


def rmse_evaluator(
    input: LayerOutput,
    label: LayerOutput,
    name: str | None = None,
    weight: LayerOutput | None = None,
) -> None:
    """The root of the mean squared difference between `input` and `label`."""
    name = name_or_default(name, "rmse_evaluator")
    evaluator_base(input, "rmse", label, weight, name)


def mae_evaluator(
    input: LayerOutput,
    label: LayerOutput,
    name: str | None = None,
    weight: LayerOutput | None = None,
) -> None:
    """The mean absolute difference between `input` and `label`."""
    name = name_or_default(name, "mae_evaluator")
    evaluator_base(input, "mae", label, weight, name)


def _ranking(
    type: str,
    input: LayerOutput,
    label: LayerOutput,
    query_id: LayerOutput | None,
    top_k: int | None,
    name: str | None,
) -> None:
    layers = [input, label] if query_id is None else [input, label, query_id]
    evaluator_base(layers, type, name=name_or_default(name, f"{type}_evaluator"), top_k=top_k)


def ndcg_evaluator(
    input: LayerOutput,
    label: LayerOutput,
    query_id: LayerOutput | None = None,
    top_k: int | None = None,
    name: str | None = None,
) -> None:
    """Normalised discounted cumulative gain, over sequences or over the rows of each `query_id`."""
    _ranking("ndcg", input, label, query_id, top_k, name)


def map_evaluator(
    input: LayerOutput,
    label: LayerOutput,
    query_id: LayerOutput | None = None,
    top_k: int | None = None,
    name: str | None = None,
) -> None:
    """Mean average precision, over sequences or over the rows of each `query_id`."""
    _ranking("map", input, label, query_id, top_k, name)


def mrr_evaluator(
    input: LayerOutput,
    label: LayerOutput,
    query_id: LayerOutput | None = None,
    top_k: int | None = None,
    name: str | None = None,
) -> None:
    """Mean reciprocal rank, over sequences or over the rows of each `query_id`."""
    _ranking("mrr", input, label, query_id, top_k, name)


def value_printer_evaluator(
    input: LayerOutput | Sequence[LayerOutput], name: str | None = None
) -> None:
    """Logs each input at every batch."""
    name = name_or_default(name, "value_printer_evaluator")
    evaluator_base(input, "value_printer", name=name)


def gradient_printer_evaluator(
    input: LayerOutput | Sequence[LayerOutput], name: str | None = None
) -> None:
    """Logs each input's gradient, past its activation, at every training batch."""
    name = name_or_default(name, "gradient_printer_evaluator")
    evaluator_base(input, "gradient_printer", name=name)


def maxid_printer_evaluator(
    input: LayerOutput | Sequence[LayerOutput],
    num_results: int | None = None,
    name: str | None = None,
) -> None:
    """Logs the `num_results` largest columns of each row."""
    name = name_or_default(name, "maxid_printer_evaluator")
    evaluator_base(input, "max_id_printer", name=name, num_results=num_results)


def maxframe_printer_evaluator(
    input: LayerOutput | Sequence[LayerOutput],
    num_results: int | None = None,
    name: str | None = None,
) -> None:
    """Logs the `num_results` largest steps of each sequence of size 1."""
    name = name_or_default(name, "maxframe_printer_evaluator")
    evaluator_base(input, "max_frame_printer", name=name, num_results=num_results)


def seqtext_printer_evaluator(
    input: LayerOutput,
    result_file: str,
    id_input: LayerOutput | None = None,
    dict_file: str | None = None,
    delimited: bool | None = None,
    name: str | None = None,
) -> None:
    """Writes sequences of ids to `result_file`, as numbers or as lines of `dict_file`."""
    name = name_or_default(name, "seqtext_printer_evaluator")
    layers = [input] if id_input is None else [id_input, input]
    evaluator_base(
        layers,
        "seq_text_printer",
        name=name,
        dict_file=dict_file,
        result_file=result_file,
        delimited=delimited,
    )
    if id_input is not None:
        input.parents.append(id_input)  # so that outputs(input) feeds it


def classification_error_printer_evaluator(
    input: LayerOutput, label: LayerOutput, threshold: float = 0.5, name: str | None = None
) -> None:
    """Logs each row's classification error."""
    name = name_or_default(name, "classification_error_printer_evaluator")
    evaluator_base(
        input, "classification_error_printer", label, name=name, classification_threshold=threshold
    )
