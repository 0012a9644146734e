"""The module in which Fluid's programs look for these."""

from paddle.dygraph.tensor import enabled, guard, no_grad, to_variable

__all__ = ["enabled", "guard", "no_grad", "to_variable"]
