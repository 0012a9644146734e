"""Eager mode under the names of PaddlePaddle Fluid 1.8. There are no programs and no executor."""

import sys
from collections.abc import Sequence
from typing import Any

from paddle import dygraph
from paddle._core import Tensor
from paddle.dygraph import gradient_clip as clip
from paddle.dygraph import initializer, optimizer, param_attr, regularizer, unique_name
from paddle.dygraph.checkpoint import load_dygraph, save_dygraph
from paddle.dygraph.layers import Layer
from paddle.dygraph.param_attr import ParamAttr
from paddle.dygraph.tensor import enabled as in_dygraph_mode
from paddle.fluid import contrib, layers

__all__ = [
    "CPUPlace", "Layer", "ParamAttr", "clip", "contrib", "create_lod_tensor", "dygraph",
    "enable_dygraph", "in_dygraph_mode", "initializer", "is_compiled_with_cuda", "layers",
    "load_dygraph", "optimizer", "param_attr", "regularizer", "save_dygraph", "unique_name",
]  # fmt: skip


class CPUPlace:
    """The only place that eager mode has."""


def is_compiled_with_cuda() -> bool:
    """Programs ask in order to choose their place, so the answer is about eager mode."""
    return False


def enable_dygraph(place: CPUPlace | None = None) -> None:
    """Eager mode is always on, so this only checks the place."""
    with dygraph.guard(place):
        pass


def create_lod_tensor(
    data: Any, recursive_seq_lens: Sequence[Sequence[int]], place: CPUPlace | None = None
) -> Tensor:
    """An array's rows, in sequences of these lengths."""
    with dygraph.guard(place):
        return dygraph.to_variable(data).with_lengths(recursive_seq_lens)


def _register_import_paths() -> None:
    """So that `import paddle.fluid.dygraph.nn` finds the one module, and makes no second copy."""
    for name, module in list(sys.modules.items()):
        if f"{name}.".startswith("paddle.dygraph."):
            sys.modules[name.replace("paddle", __name__, 1)] = module
    for name in ("clip", "initializer", "optimizer", "param_attr", "regularizer", "unique_name"):
        sys.modules[f"{__name__}.{name}"] = globals()[name]


_register_import_paths()
