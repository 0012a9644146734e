"""Activations, for the `act` argument of a layer."""

__all__ = [
    "AbsActivation",
    "BReluActivation",
    "BaseActivation",
    "ErfActivation",
    "ExpActivation",
    "GeluActivation",
    "GeluTanhActivation",
    "HardSwishActivation",
    "IdentityActivation",
    "LinearActivation",
    "LogActivation",
    "MishActivation",
    "ReciprocalActivation",
    "Relu6Activation",
    "ReluActivation",
    "STanhActivation",
    "SequenceSoftmaxActivation",
    "SigmoidActivation",
    "SiluActivation",
    "SoftReluActivation",
    "SoftSignActivation",
    "SoftmaxActivation",
    "SqrtActivation",
    "SquareActivation",
    "TanhActivation",
]


class BaseActivation:
    """The activation that the engine knows as `name`. Any of them serves in any layer."""

    def __init__(self, name: str, support_hppl: bool = False) -> None:
        self.name = name
        self.support_hppl = support_hppl

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class _BuiltIn(BaseActivation):
    def __init__(self) -> None:
        super().__init__(self.name)


class IdentityActivation(_BuiltIn):
    """x"""

    name = ""


class SigmoidActivation(_BuiltIn):
    """1 / (1 + exp(-x))"""

    name = "sigmoid"


class TanhActivation(_BuiltIn):
    """tanh(x)"""

    name = "tanh"


class STanhActivation(_BuiltIn):
    """1.7159 tanh(2x / 3)"""

    name = "stanh"


class SoftSignActivation(_BuiltIn):
    """x / (1 + |x|)"""

    name = "softsign"


class ReluActivation(_BuiltIn):
    """max(x, 0)"""

    name = "relu"


class BReluActivation(_BuiltIn):
    """x, held between 0 and 24"""

    name = "brelu"


class SoftReluActivation(_BuiltIn):
    """ln(1 + exp(x))"""

    name = "softrelu"


class GeluActivation(_BuiltIn):
    """x * (1 + erf(x / sqrt(2))) / 2"""

    name = "gelu"


class GeluTanhActivation(_BuiltIn):
    """GELU as GPT-2 approximates it: x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))) / 2"""

    name = "gelu_tanh"


class Relu6Activation(_BuiltIn):
    """x, held between 0 and 6"""

    name = "relu6"


class SiluActivation(_BuiltIn):
    """x / (1 + exp(-x))"""

    name = "silu"


class HardSwishActivation(_BuiltIn):
    """x * (x + 3) / 6, with the second factor held between 0 and 1"""

    name = "hard_swish"


class MishActivation(_BuiltIn):
    """x * tanh(ln(1 + exp(x)))"""

    name = "mish"


class ErfActivation(_BuiltIn):
    """The error function."""

    name = "erf"


class AbsActivation(_BuiltIn):
    """|x|"""

    name = "abs"


class SquareActivation(_BuiltIn):
    """x * x"""

    name = "square"


class ExpActivation(_BuiltIn):
    """exp(x)"""

    name = "exponential"


class LogActivation(_BuiltIn):
    """ln(x)"""

    name = "log"


class SqrtActivation(_BuiltIn):
    """sqrt(x)"""

    name = "sqrt"


class ReciprocalActivation(_BuiltIn):
    """1 / x"""

    name = "reciprocal"


class SoftmaxActivation(_BuiltIn):
    """Softmax across each row."""

    name = "softmax"


class SequenceSoftmaxActivation(_BuiltIn):
    """Softmax down each sequence, whose rows have one value."""

    name = "sequence_softmax"


LinearActivation = IdentityActivation
