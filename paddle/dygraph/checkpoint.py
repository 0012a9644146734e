"""The state of a layer, PATH.pdparams, and of an optimizer, PATH.pdopt.

Each is an .npz archive with no pickle in it. Its `header` is JSON, with the format's version and
the state's `keys`; `arr_0`, `arr_1` and so on are their values.
"""

import json
import os
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np

from paddle._core import Error, Parameter
from paddle.dygraph.layers import NAME_TABLE
from paddle.dygraph.optimizer_base import SCHEDULE_STEP

__all__ = ["load_dygraph", "save_dygraph"]

_VERSION = 1
_OF_LAYER, _OF_OPTIMIZER = ".pdparams", ".pdopt"
_State = dict[str, Any]


def save_dygraph(state_dict: Mapping[str, Any], model_path: str | os.PathLike[str]) -> None:
    """Adds the suffix. A file that is there is replaced only by a whole one."""
    path = Path(_stem(model_path) + (_OF_OPTIMIZER if SCHEDULE_STEP in state_dict else _OF_LAYER))
    arrays = {key: np.asarray(value) for key, value in state_dict.items() if key != NAME_TABLE}
    for key, array in arrays.items():
        if not isinstance(key, str) or array.dtype.kind not in "biuf":
            raise TypeError(f"the state's {key!r} is no array of numbers under a str")
    names = {key: value.name for key, value in state_dict.items() if isinstance(value, Parameter)}
    header = {"version": _VERSION, "keys": list(arrays), "names": state_dict.get(NAME_TABLE, names)}

    path.parent.mkdir(parents=True, exist_ok=True)
    staging = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with staging.open("xb") as file:
            np.savez(file, *arrays.values(), header=json.dumps(header).encode())
            file.flush()
            os.fsync(file.fileno())
        staging.replace(path)
    finally:
        staging.unlink(missing_ok=True)


def load_dygraph(
    model_path: str | os.PathLike[str], keep_name_table: bool = False
) -> tuple[Any, Any]:
    """The arrays of the layer's state and of the optimizer's; None for one that was not saved."""
    of_layer, of_optimizer = (Path(_stem(model_path) + end) for end in (_OF_LAYER, _OF_OPTIMIZER))
    if not of_layer.exists() and not of_optimizer.exists():
        raise RuntimeError(f"there is no {of_layer}, and no {of_optimizer}")
    return (
        _read(of_layer, keep_name_table) if of_layer.exists() else None,
        _read(of_optimizer, keep_name_table=False) if of_optimizer.exists() else None,
    )


def _stem(model_path: str | os.PathLike[str]) -> str:
    stem = os.fspath(model_path).removesuffix(_OF_LAYER).removesuffix(_OF_OPTIMIZER)
    if not os.path.basename(stem):
        raise ValueError(f"the path '{model_path}' is a folder; expected FOLDER/NAME")
    return stem


def _read(path: Path, keep_name_table: bool) -> _State:
    with path.open("rb") as file:
        if file.peek(1).startswith(b"\x80"):
            raise Error(
                f"{path} is a pickle, as PaddlePaddle Fluid wrote them. Reading one can run any "
                "code, so it is not read. If you trust it, give what "
                "pickle.load(file, encoding='latin1') returns to the layer's set_dict"
            )
        try:
            with np.lib.npyio.NpzFile(cast(Any, file), allow_pickle=False) as archive:
                header = json.loads(archive["header"].item())
                if (version := header["version"]) != _VERSION:
                    raise Error(f"{path} has format version {version}; expected {_VERSION}")
                state = {key: archive[f"arr_{i}"] for i, key in enumerate(header["keys"])}
                return state | {NAME_TABLE: header["names"]} if keep_name_table else state
        except Error:
            raise
        except Exception as error:  # zipfile, json and NumPy each have several kinds
            raise Error(f"{path} is damaged, or was not made by save_dygraph: {error}") from error
