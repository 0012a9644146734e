"""How a parameter is named, started and trained."""

import dataclasses
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from paddle._core import Parameter
from paddle.dygraph.initializer import Initializer
from paddle.dygraph.regularizer import Regularizer, attributes_for

__all__ = ["ParamAttr"]


@dataclasses.dataclass
class ParamAttr:
    """`learning_rate` multiplies the optimizer's, and `regularizer` replaces the optimizer's."""

    name: str | None = None
    initializer: Initializer | None = None
    learning_rate: float = 1.0
    regularizer: Regularizer | None = None
    trainable: bool = True


# False asks for no parameter, and None or True for the usual one.
AttrLike = ParamAttr | Initializer | Regularizer | str | bool | None


def as_param_attr(attr: AttrLike) -> ParamAttr:
    if isinstance(attr, ParamAttr):
        return attr
    if attr is None or attr is True:
        return ParamAttr()
    if isinstance(attr, str):
        return ParamAttr(name=attr)
    if isinstance(attr, Initializer):
        return ParamAttr(initializer=attr)
    if isinstance(attr, Regularizer):
        return ParamAttr(regularizer=attr)
    raise TypeError(
        f"a parameter's attributes are {attr!r}; "
        "expected a fluid.ParamAttr, a name, an initializer or a regularizer"
    )


def expect_float32(dtype: Any) -> None:
    if dtype is not None and np.dtype(dtype) != np.float32:
        raise ValueError(f"dtype is {dtype!r}; parameters are always 'float32'")


def make_parameter(
    shape: Sequence[int], attr: ParamAttr, name: str, initializer: Initializer, **attributes: Any
) -> Parameter:
    """The name and the initializer are for an `attr` that has none."""
    name = attr.name or name
    lengths = [operator.index(length) for length in shape]
    if min(lengths, default=1) < 1:
        raise ValueError(f"parameter '{name}' has the shape {lengths}; expected lengths above 0")
    parameter = Parameter(
        (attr.initializer or initializer).values(lengths),
        {"name": name, "learning_rate": attr.learning_rate}
        | attributes_for(attr.regularizer)
        | attributes,
    )
    parameter.trainable = parameter.trainable and attr.trainable
    return parameter
