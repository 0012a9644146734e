"""The parts of an SSD detector, and region pooling. docs/detection.md describes their rows."""

from collections.abc import Sequence

from paddle.trainer.config_parser.diagnostics import ConfigError
from paddle.trainer.config_parser.state import as_list
from paddle.trainer_config_helpers.layer_output import (
    LayerOutput,
    Link,
    add_layer,
    expect_layer,
    name_or_default,
)

__all__ = ["detection_output_layer", "multibox_loss_layer", "priorbox_layer", "roi_pool_layer"]

_Maps = LayerOutput | Sequence[LayerOutput]


def _predictions(input_loc: _Maps, input_conf: _Maps) -> list[LayerOutput]:
    offsets, logits = as_list(input_loc), as_list(input_conf)
    if len(offsets) != len(logits):
        raise ConfigError(
            f"input_loc has {len(offsets)} layers and input_conf {len(logits)}, expected as many"
        )
    return offsets + logits


def priorbox_layer(
    input: LayerOutput,
    image: LayerOutput,
    aspect_ratio: Sequence[float],
    variance: Sequence[float],
    min_size: Sequence[int],
    max_size: Sequence[int] = [],
    name: str | None = None,
) -> LayerOutput:
    """The default boxes of each cell of `input`, with sizes in pixels of `image`.

    Its `num_filters` is that of a convolution which predicts their offsets.
    """
    conf = {
        "min_size": min_size,
        "max_size": max_size,
        "aspect_ratio": aspect_ratio,
        "variance": variance,
    }
    name = name_or_default(name, "priorbox")
    return add_layer("priorbox", name, [Link(input, priorbox_conf=conf), image])


def multibox_loss_layer(
    input_loc: _Maps,
    input_conf: _Maps,
    priorbox: LayerOutput,
    label: LayerOutput,
    num_classes: int,
    overlap_threshold: float = 0.5,
    neg_pos_ratio: float = 3.0,
    neg_overlap: float = 0.5,
    background_id: int = 0,
    name: str | None = None,
) -> LayerOutput:
    """The cost of predicted offsets and logits. `num_classes` counts the background."""
    conf = {
        "num_classes": num_classes,
        "overlap_threshold": overlap_threshold,
        "neg_pos_ratio": neg_pos_ratio,
        "neg_overlap": neg_overlap,
        "background_id": background_id,
    }
    return add_layer(
        "multibox_loss",
        name_or_default(name, "multibox_loss"),
        [Link(priorbox, multibox_loss_conf=conf), label, *_predictions(input_loc, input_conf)],
    )


def detection_output_layer(
    input_loc: _Maps,
    input_conf: _Maps,
    priorbox: LayerOutput,
    num_classes: int,
    nms_threshold: float = 0.45,
    nms_top_k: int = 400,
    keep_top_k: int = 200,
    confidence_threshold: float = 0.01,
    background_id: int = 0,
    name: str | None = None,
) -> LayerOutput:
    """A row for each object found: its image's index in the batch, class, score and box."""
    conf = {
        "num_classes": num_classes,
        "nms_threshold": nms_threshold,
        "nms_top_k": nms_top_k,
        "keep_top_k": keep_top_k,
        "confidence_threshold": confidence_threshold,
        "background_id": background_id,
    }
    return add_layer(
        "detection_output",
        name_or_default(name, "detection_output"),
        [Link(priorbox, detection_output_conf=conf), *_predictions(input_loc, input_conf)],
    )


def roi_pool_layer(
    input: LayerOutput,
    rois: LayerOutput,
    pooled_width: int,
    pooled_height: int,
    spatial_scale: float,
    num_channels: int | None = None,
    name: str | None = None,
) -> LayerOutput:
    """Max pooling of regions into bins. A row of `rois` is an image's index, x1, y1, x2, y2."""
    conf = {
        "pooled_width": pooled_width,
        "pooled_height": pooled_height,
        "spatial_scale": spatial_scale,
    }
    channels = expect_layer(input, "input").num_filters if num_channels is None else num_channels
    link = Link(input, roi_pool_conf=conf, image_conf={"channels": channels})
    return add_layer("roi_pool", name_or_default(name, "roi_pool"), [link, rois])
