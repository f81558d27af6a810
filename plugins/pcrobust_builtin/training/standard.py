"""Plain training."""

from pydantic import Field
from torch import Tensor

from pcrobust import Learner, Samples, Scheme
from pcrobust.attacks import random_vectors, rotated


class Standard(Scheme):
    """The loss on augmented clouds, as the recipe says."""

    name = "standard"

    angle: float = Field(0, ge=0, le=180)
    """Also turn each cloud about any axis by up to this many degrees. 180 is every rotation alike."""

    def loss(self, learner: Learner, samples: Samples) -> Tensor:
        points, labels = learner.batch(samples)
        if self.angle:
            points = rotated(points, random_vectors(len(points), self.angle).to(learner.device))
        return learner.loss(points, labels)
