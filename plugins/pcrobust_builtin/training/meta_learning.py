"""What `metasets` and `manifold` share: tasks, each judged after a step of its own."""

from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor

from pcrobust import Learner, Scheme


class MetaScheme(Scheme):
    tasks: PositiveInt = 4
    """Transformations of the batch in each update (K)."""
    inner_rate: NonNegativeFloat = 3e-4
    """The size of each task's own step (eta). It follows the recipe's schedule."""
    validation: float = Field(0.05, gt=0, le=0.5)
    """The share of the training clouds that is held out."""

    @property
    def held_out_share(self) -> float:
        return self.validation

    @property
    def cost(self) -> float:
        return 3.5 * self.tasks  # two passes, and a second derivative

    def task_loss(self, learner: Learner, points: Tensor, labels: Tensor) -> Tensor:
        return learner.loss_after_step(points, labels, self.inner_rate * learner.rate_share)
