"""Ways to pool, for the `pool_type` argument of a layer."""

__all__ = [
    "AvgPooling",
    "BasePoolingType",
    "CudnnAvgInclPadPooling",
    "CudnnAvgPooling",
    "CudnnMaxPooling",
    "MaxPooling",
    "MaxWithMaskPooling",
    "SquareRootNPooling",
    "SumPooling",
]


class BasePoolingType:
    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class MaxPooling(BasePoolingType):
    """The largest value; over a sequence, `output_max_index` gives its position instead."""

    def __init__(self, output_max_index: bool | None = None) -> None:
        super().__init__("max")
        self.output_max_index = output_max_index


class AvgPooling(BasePoolingType):
    """The mean; over a sequence, `strategy` says what the sum is divided by."""

    STRATEGY_AVG = "average"
    STRATEGY_SQROOTN = "squarerootn"
    STRATEGY_SUM = "sum"

    def __init__(self, strategy: str = STRATEGY_AVG) -> None:
        super().__init__("average")
        self.strategy = strategy


class SumPooling(AvgPooling):
    """The sum of a sequence."""

    def __init__(self) -> None:
        super().__init__(self.STRATEGY_SUM)


class SquareRootNPooling(AvgPooling):
    """The sum of a sequence over the square root of its length."""

    def __init__(self) -> None:
        super().__init__(self.STRATEGY_SQROOTN)


class MaxWithMaskPooling(BasePoolingType):
    """The largest value of a window, and its position as a second output."""

    def __init__(self) -> None:
        super().__init__("max-pool-with-mask")


class CudnnMaxPooling(BasePoolingType):
    """The largest value of a window, on any device."""

    def __init__(self) -> None:
        super().__init__("cudnn-max-pool")


class CudnnAvgPooling(BasePoolingType):
    """The mean of a window, on any device."""

    def __init__(self) -> None:
        super().__init__("cudnn-avg-pool")


class CudnnAvgInclPadPooling(BasePoolingType):
    """The mean of a window with its padding counted, on any device."""

    def __init__(self) -> None:
        super().__init__("cudnn-avg-incl-pad-pool")
