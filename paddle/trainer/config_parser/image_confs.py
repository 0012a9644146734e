"""What an Input of an image or detection layer is given: the low-level calls."""

from collections.abc import Sequence

from paddle.trainer.config_parser.diagnostics import expect
from paddle.trainer.config_parser.state import Fields, given

__all__ = ["BilinearInterp", "MaxOut", "Norm", "Pad"]

# The keywords of `Layer` that belong in the conf of its first input, by type.
_CONF_KEYWORDS = {
    "priorbox": "min_size max_size aspect_ratio variance",
    "multibox_loss": "input_num num_classes background_id overlap_threshold neg_pos_ratio"
    " neg_overlap",
    "detection_output": "input_num num_classes background_id confidence_threshold nms_top_k"
    " nms_threshold keep_top_k",
    "roi_pool": "pooled_width pooled_height spatial_scale",
    "scale_sub_region": "value",
}


def Norm(
    norm_type: str,
    channels: int | None,
    size: int,
    scale: float,
    pow: float,
    output_x: int | None = None,
    img_size: int | None = None,
    blocked: bool | None = None,
) -> Fields:
    """`scale` is for the window's mean square. The input decides `output_x` and `img_size`."""
    return given(
        norm_type=norm_type, channels=channels, size=size, scale=scale, pow=pow, blocked=blocked
    )


def Pad(
    channels: int | None,
    pad_c: Sequence[int] | None,
    pad_h: Sequence[int] | None,
    pad_w: Sequence[int] | None,
) -> Fields:
    return {"image_conf": {"channels": channels}, "pad_c": pad_c, "pad_h": pad_h, "pad_w": pad_w}


def MaxOut(channels: int | None, groups: int, img_size_x: int = 0, img_size_y: int = 0) -> Fields:
    image = {"channels": channels, "img_size": img_size_x, "img_size_y": img_size_y}
    return {"image_conf": image, "groups": groups}


def BilinearInterp(
    out_size_x: int | None = None, out_size_y: int | None = None, channels: int | None = None
) -> Fields:
    image = {"channels": channels}
    return {"image_conf": image, "out_size_x": out_size_x, "out_size_y": out_size_y}


def with_scale_of_sum(norm: Fields) -> Fields:
    """A "norm" layer's conf scales the window's sum of squares, and not its mean."""
    if norm.get("norm_type") != "cmrnorm-projection" or not norm.get("size"):
        return norm
    size = expect(norm["size"], int, "size", "a number of channels")
    return norm | {"scale": norm["scale"] / size}


def move_into_confs(layer: Fields) -> None:
    """Translates the keywords that v1's `Layer` took for these types."""
    kind = layer["type"]
    if kind == "switch_order" and "reshape" in layer:
        axes = expect(layer.pop("reshape"), dict, "reshape", "a dict of 'height' and 'width' axes")
        layer["reshape_conf"] = {f"{side}_axis": listed for side, listed in axes.items()}
    if not layer["inputs"]:
        return
    first = layer["inputs"][0]
    if kind == "norm" and "norm_conf" in first:
        first["norm_conf"] = with_scale_of_sum(first["norm_conf"])
    if kind == "roi_pool" and "num_channels" in layer:
        first["image_conf"] = {"channels": layer.pop("num_channels")}
    if kind in _CONF_KEYWORDS:
        keywords = _CONF_KEYWORDS[kind].split()
        first[f"{kind}_conf"] = {word: layer.pop(word) for word in keywords if word in layer}
