"""Operators, the terms of a "mixed" layer that read several layers: the low-level calls."""

from collections.abc import Sequence
from typing import Any, Generic, TypeVar

from paddle.trainer.config_parser.diagnostics import expect
from paddle.trainer.config_parser.state import Fields, as_list

__all__ = ["DotMulOperator"]

Operand = TypeVar("Operand")


class Operator(Generic[Operand]):
    """Keywords are fields of OperatorConfig."""

    def __init__(self, type: str, operands: Sequence[Operand], **fields: Any) -> None:
        self.operands = operands
        self.fields: Fields = {"type": type, **fields}

    def __repr__(self) -> str:
        return f"<{self.fields['type']} operator>"


class DotMulOperator(Operator[str]):
    def __init__(self, input_layer_names: Sequence[str], scale: float | None = None) -> None:
        super().__init__("dot_mul", operand_names(input_layer_names), dotmul_scale=scale)


def operand_names(names: Sequence[str]) -> list[str]:
    return [expect(name, str, "an operand", "a layer's name") for name in as_list(names)]


def spread_operators(
    items: Sequence[object],
) -> tuple[list[Any], list[Fields]]:
    """A layer's `inputs` and `operator_confs`.

    An operator's first operand takes its place and the others go last, so that each projection
    keeps the position that its weight is named after.
    """
    inputs: list[Any] = []
    others: list[Any] = []
    confs = []
    for item in items:
        if not isinstance(item, Operator):
            inputs.append(item)
            continue
        start = len(items) + len(others)
        indices = [len(inputs), *range(start, start + len(item.operands) - 1)]
        confs.append({**item.fields, "input_indices": indices})
        inputs += item.operands[:1]
        others += item.operands[1:]
    return [*inputs, *others], confs
