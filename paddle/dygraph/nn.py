"""Modules with the names, arguments, weights and defaults that Fluid 1.8 gave them."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from paddle._core import Error, Parameter, Tensor
from paddle.dygraph.initializer import Constant, Normal, Xavier
from paddle.dygraph.layers import Layer
from paddle.dygraph.operations import Pair, height_and_width, is_tracing, one_layer, window_fields
from paddle.dygraph.param_attr import (
    AttrLike,
    ParamAttr,
    as_param_attr,
    expect_float32,
    make_parameter,
)
from paddle.dygraph.tensor import ones, to_variable, zeros
from paddle.dygraph.tensor_functions import where

__all__ = [
    "BatchNorm", "Conv2D", "Conv2DTranspose", "Dropout", "Embedding", "LayerNorm", "Linear",
    "Pool2D",
]  # fmt: skip


class _Weighted(Layer):
    """One layer of a config, with a weight and perhaps a bias."""

    weight: Parameter
    bias: Parameter | None

    def _describe(self, layer: dict[str, Any], act: str | None, **options: Any) -> None:
        # There are both, since `bias` may be assigned later.
        self._plain = one_layer(layer | {"bias": False}, act, **options)
        self._biased = one_layer(layer | {"bias": True}, act, **options)

    def forward(self, input: Any) -> Any:
        if self.bias is None:
            return self._plain(input, self.weight)
        return self._biased(input, self.weight, self.bias)


class Linear(_Weighted):
    """act(input weight + bias) on the last axis. The weight is [input_dim, output_dim]."""

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        param_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        act: str | None = None,
        dtype: Any = "float32",
    ) -> None:
        super().__init__(dtype=dtype)
        shape = [input_dim, output_dim]
        self.weight = self.create_parameter(shape, as_param_attr(param_attr), dtype)
        self.bias = self.create_parameter([output_dim], bias_attr, dtype, is_bias=True)
        self._describe({"type": "fc", "size": self.weight.shape[1]}, act, row_axes=1)


def _convolution(
    type: str, channels: int, filters: int, groups: int, conv: dict[str, int]
) -> dict[str, Any]:
    if groups < 1 or channels % groups or filters % groups:
        raise ValueError(
            f"groups is {groups}; expected a divisor of {channels} channels and {filters} filters"
        )
    return {"type": type, "num_filters": filters, "conv": conv | {"groups": groups}}


class Conv2D(_Weighted):
    """Of [N, C, H, W]. The weight is [num_filters, num_channels / groups, height, width]."""

    def __init__(
        self,
        num_channels: int,
        num_filters: int,
        filter_size: Pair,
        stride: Pair = 1,
        padding: Pair = 0,
        dilation: Pair = 1,
        groups: int | None = None,
        param_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        use_cudnn: bool = True,
        act: str | None = None,
        dtype: Any = "float32",
    ) -> None:
        super().__init__(dtype=dtype)
        groups = 1 if groups is None else groups
        conv = window_fields(
            filter_size=filter_size, stride=stride, padding=padding, dilation=dilation
        )
        self._describe(
            _convolution("exconv", num_channels, num_filters, groups, conv), act, row_axes=3
        )
        window = height_and_width(filter_size, "filter_size")
        self.weight = self.create_parameter(
            [num_filters, num_channels // groups, *window],
            as_param_attr(param_attr),
            dtype,
            default_initializer=Normal(0, math.sqrt(2 / max(1, num_channels * math.prod(window)))),
        )
        self.bias = self.create_parameter([num_filters], bias_attr, dtype, is_bias=True)


class Conv2DTranspose(_Weighted):
    """Of [N, C, H, W]. The weight is [num_channels, num_filters / groups, height, width]."""

    def __init__(
        self,
        num_channels: int,
        num_filters: int,
        filter_size: Pair,
        output_size: Pair | None = None,
        padding: Pair = 0,
        stride: Pair = 1,
        dilation: Pair = 1,
        groups: int | None = None,
        param_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        use_cudnn: bool = True,
        act: str | None = None,
        dtype: Any = "float32",
    ) -> None:
        super().__init__(dtype=dtype)
        groups = 1 if groups is None else groups
        conv = window_fields(
            filter_size=filter_size, stride=stride, padding=padding, dilation=dilation
        )
        if output_size is not None:
            conv["img_size_y"], conv["img_size"] = height_and_width(output_size, "output_size")
        self._describe(
            _convolution("exconvt", num_channels, num_filters, groups, conv), act, row_axes=3
        )
        shape = [num_channels, num_filters // groups, *height_and_width(filter_size, "filter_size")]
        self.weight = self.create_parameter(shape, as_param_attr(param_attr), dtype)
        self.bias = self.create_parameter([num_filters], bias_attr, dtype, is_bias=True)


class Pool2D(Layer):
    """The "max" or "avg" of each window of [N, C, H, W]. An `exclusive` mean skips the padding."""

    def __init__(
        self,
        pool_size: Pair = -1,
        pool_type: str = "max",
        pool_stride: Pair = 1,
        pool_padding: Pair = 0,
        global_pooling: bool = False,
        use_cudnn: bool = True,
        ceil_mode: bool = False,
        exclusive: bool = True,
    ) -> None:
        super().__init__()
        if pool_type not in ("max", "avg"):
            raise ValueError(f"pool_type is {pool_type!r}; expected 'max' or 'avg'")
        pool: dict[str, Any] = {"pool_type": pool_type}
        if global_pooling:
            pool |= {"adaptive": True, "output_x": 1, "output_y": 1}
        else:
            pool["size_y"], pool["size_x"] = height_and_width(pool_size, "pool_size")
            pool |= window_fields(stride=pool_stride, padding=pool_padding)
            pool["ceil_mode"] = ceil_mode
            pool["exclude_mode"] = exclusive if pool_type == "avg" else None
        self._operation = one_layer({"type": "pool", "pool": pool}, row_axes=3)

    def forward(self, input: Any) -> Any:
        return self._operation(input)


class BatchNorm(Layer):
    """Normalises each channel: by the batch's statistics in training, and otherwise by `_mean` and
    `_variance`, which keep `momentum` of themselves at each training call."""

    def __init__(
        self,
        num_channels: int,
        act: str | None = None,
        is_test: bool = False,
        momentum: float = 0.9,
        epsilon: float = 1e-05,
        param_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        dtype: Any = "float32",
        data_layout: str = "NCHW",
        *,
        moving_mean_name: str | None = None,
        moving_variance_name: str | None = None,
        use_global_stats: bool = False,
        trainable_statistics: bool = False,
    ) -> None:
        super().__init__(dtype=dtype)
        if data_layout not in ("NCHW", "NHWC"):
            raise ValueError(f"data_layout is {data_layout!r}; expected 'NCHW' or 'NHWC'")
        shape = [num_channels]
        self.weight = self.create_parameter(
            shape, as_param_attr(param_attr), dtype, default_initializer=Constant(1)
        )
        self.bias = self.create_parameter(shape, as_param_attr(bias_attr), dtype, is_bias=True)
        self._mean, self._variance = (
            make_parameter(shape, ParamAttr(name), self._new_name("w"), start, is_static=True)
            for name, start in [(moving_mean_name, Constant()), (moving_variance_name, Constant(1))]
        )
        self._is_test = is_test
        layer = {
            "type": "frozen_batch_norm" if use_global_stats else "batch_norm",
            "epsilon": epsilon,
            "moving_average_fraction": momentum,
            "use_global_stats": False if trainable_statistics and not use_global_stats else None,
        }
        row_axes = 1 if data_layout == "NHWC" else None
        self._operation = one_layer(layer, act, keeps_shape=True, row_axes=row_axes)

    def forward(self, input: Any) -> Any:
        training = self.training and not self._is_test
        return self._operation(
            input, self.weight, self._mean, self._variance, self.bias, training=training
        )


class LayerNorm(Layer):
    """Normalises the last axes, which have this shape. The weight and the bias are flat."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        scale: bool = True,
        shift: bool = True,
        epsilon: float = 1e-05,
        param_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        act: str | None = None,
        dtype: Any = "float32",
    ) -> None:
        super().__init__(dtype=dtype)
        if (param_attr and not scale) or (bias_attr and not shift):
            raise ValueError("param_attr needs scale=True, and bias_attr needs shift=True")
        shape = normalized_shape
        self._shape = list(shape) if isinstance(shape, Sequence) else [shape]
        flat = [math.prod(self._shape)]
        self.weight = self.create_parameter(
            flat, scale and param_attr, dtype, default_initializer=Constant(1)
        )
        self.bias = self.create_parameter(flat, shift and bias_attr, dtype, is_bias=True)
        self._no_scale, self._no_shift = ones(flat), zeros(flat)
        layer = {"type": "layer_norm", "epsilon": epsilon}
        self._operation = one_layer(layer, act, keeps_shape=True, row_axes=len(self._shape))

    def forward(self, input: Any) -> Any:
        if list(input.shape[-len(self._shape) :]) != self._shape:
            raise Error(f"LayerNorm: the input is {input.shape}; expected to end in {self._shape}")
        return self._operation(
            input,
            self._no_scale if self.weight is None else self.weight,
            self._no_shift if self.bias is None else self.bias,
        )


class Embedding(Layer):
    """A row of `weight`, [ids, width], for each id, along a new last axis. `padding_idx` gives
    zeros, and no gradient. With `is_sparse`, a step costs only the rows that were read."""

    def __init__(
        self,
        size: Sequence[int],
        is_sparse: bool = False,
        is_distributed: bool = False,
        padding_idx: int | None = None,
        param_attr: AttrLike = None,
        dtype: Any = "float32",
    ) -> None:
        super().__init__(dtype=dtype)
        expect_float32(dtype)
        if is_distributed:
            raise ValueError("is_distributed is set; only a config keeps a table on servers")
        if len(size) != 2:
            raise ValueError(f"size is {size!r}; expected [ids, width]")
        attr, name = as_param_attr(param_attr), self._new_name("w")
        self.weight = make_parameter(size, attr, name, Xavier(), sparse_update=is_sparse or None)
        ids, width = self.weight.shape
        if padding_idx is not None and not -ids <= padding_idx < ids:
            raise ValueError(f"padding_idx is {padding_idx}; expected {-ids} to {ids - 1}")
        self._padding = None if padding_idx is None else padding_idx % ids
        self._operation = one_layer({"type": "embedding", "size": width}, id_range=ids)

    def forward(self, input: Any) -> Any:
        ids = to_variable(input)
        if ids.dtype != "int64":
            raise Error(f"Embedding: the input is {ids.dtype}; expected int64 ids")
        rows = self._operation(ids, self.weight)
        return (
            rows if self._padding is None else where((ids != self._padding)[..., None], rows, 0.0)
        )


@functools.lru_cache
def _dropping(rate: float) -> Callable[..., Any]:
    return one_layer({"type": "addto", "drop_rate": rate}, keeps_shape=True)


def _check_dropout(p: float, seed: int | None, implementation: str) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"the dropout probability is {p}; expected 0 to 1")
    if seed is not None:
        raise ValueError("dropout has no seed of its own; call paddle.dygraph.seed")
    if implementation not in ("downgrade_in_infer", "upscale_in_train"):
        raise ValueError(
            f"dropout_implementation is {implementation!r}; "
            "expected 'downgrade_in_infer' or 'upscale_in_train'"
        )


def dropout(
    x: Tensor,
    dropout_prob: float,
    is_test: bool = False,
    seed: int | None = None,
    *,
    dropout_implementation: str = "downgrade_in_infer",
) -> Any:
    """As `Dropout`. It belongs to no layer, so only `is_test` turns it off."""
    _check_dropout(dropout_prob, seed, dropout_implementation)
    upscales = dropout_implementation == "upscale_in_train"
    if dropout_prob == 0 or (upscales and is_test and not is_tracing.get()):
        return to_variable(x)
    if dropout_prob == 1:
        return to_variable(x) * 0.0
    kept = _dropping(dropout_prob)(x, training=not is_test)
    return kept * (1 / (1 - dropout_prob)) if upscales else kept


class Dropout(Layer):
    """In training, zeroes each value with probability p. To keep the mean, "downgrade_in_infer"
    multiplies by 1 - p outside training, and "upscale_in_train" divides by that in training."""

    def __init__(
        self,
        p: float = 0.5,
        seed: int | None = None,
        dropout_implementation: str = "downgrade_in_infer",
        is_test: bool = False,
    ) -> None:
        super().__init__()
        _check_dropout(p, seed, dropout_implementation)
        self._rate, self._kind, self._is_test = p, dropout_implementation, is_test

    def forward(self, input: Any) -> Any:
        is_test = self._is_test or not self.training
        return dropout(input, self._rate, is_test, dropout_implementation=self._kind)
