"""Training one model in several processes, each on its share of a batch. `mpirun` starts them."""

from typing import Any

from paddle._core import Parameter, Tensor, place_under_mpirun
from paddle.dygraph import job
from paddle.dygraph.layers import Layer

__all__ = ["DataParallel", "Env", "ParallelEnv", "prepare_context"]


class ParallelEnv:
    """This process is number `local_rank` of `nranks`."""

    def __init__(self) -> None:
        self.local_rank, self.nranks = place_under_mpirun()


Env = ParallelEnv


def prepare_context(*, timeout: float = 300) -> ParallelEnv:
    """Waits for the other processes. From then on, a layer's first call gives its parameters the
    values of process 0. A process that shows no life for `timeout` seconds is an Error."""
    job.join(timeout)
    return ParallelEnv()


class DataParallel(Layer):
    """A layer with the same values in every process. Its state is that of the layer itself."""

    def __init__(self, layers: Layer, strategy: ParallelEnv | None = None) -> None:
        super().__init__(f"{layers.full_name()}_data_parallel")
        self._layers = layers
        self._ranks = prepare_context().nranks
        if strategy is not None and strategy.nranks != self._ranks:
            raise ValueError(f"the strategy has {strategy.nranks} ranks; there are {self._ranks}")
        job.broadcast(layers.parameters())

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self._layers(*inputs, **kwargs)

    def scale_loss(self, loss: Tensor) -> Tensor:
        """Divides by the number of processes, so that the sum of their gradients is the mean."""
        return loss if self._ranks == 1 else loss / self._ranks

    def apply_collective_grads(self) -> None:
        """After `backward`, replaces each gradient with its sum over all processes."""
        job.sum_gradients([parameter for parameter in self.parameters() if parameter.trainable])

    def state_dict(
        self,
        destination: dict[str, Parameter] | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
    ) -> dict[str, Parameter]:
        return self._layers.state_dict(destination, include_sublayers, structured_name_prefix)
