"""Terms that an optimizer adds to a parameter's gradient."""

import dataclasses

__all__ = ["L1Decay", "L1DecayRegularizer", "L2Decay", "L2DecayRegularizer"]


@dataclasses.dataclass
class L1Decay:
    """The coefficient times the value's sign."""

    regularization_coeff: float = 0.0


@dataclasses.dataclass
class L2Decay:
    """The coefficient times the value."""

    regularization_coeff: float = 0.0


L1DecayRegularizer = L1Decay
L2DecayRegularizer = L2Decay
Regularizer = L1Decay | L2Decay


def attributes_for(regularizer: Regularizer | None) -> dict[str, float]:
    """Both rates are set, so that a parameter's own regularizer replaces the optimizer's."""
    if regularizer is None:
        return {}
    if not isinstance(regularizer, Regularizer):
        raise TypeError(f"the regularizer is {regularizer!r}; expected an L1Decay or an L2Decay")
    own = "decay_rate_l1" if isinstance(regularizer, L1Decay) else "decay_rate"
    return {"decay_rate": 0, "decay_rate_l1": 0, own: regularizer.regularization_coeff}
