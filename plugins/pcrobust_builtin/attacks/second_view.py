"""What the attacks share that make a second view of the cloud mislead too, so that they transfer."""

from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from pcrobust import Classifier, CloudRandom, Clouds, Threat
from pcrobust.attacks import hinge
from pcrobust_builtin.attacks.capping import CappedAttack

START_NOISE = 1e-7


class View(NamedTuple):
    free_part: Callable[[Tensor], Tensor]  # of the coordinates: what a step may change
    shown: Callable[[Tensor], Clouds]  # for that part


class SecondViewAttack(CappedAttack):
    authors_cap = 0.18

    view_share: float = Field(0.25, ge=0, le=1)
    """The second view's share of the loss."""
    rounds: PositiveInt = 2
    """Fresh starts."""
    steps: PositiveInt = 200
    """Adam steps in each round."""
    learning_rate: PositiveFloat = 0.01
    """Adam's rate."""
    confidence: NonNegativeFloat = 30.0
    """How far past the boundary it keeps pushing, in logits."""

    @property
    def model_calls(self) -> int:
        return 2 * self.rounds * (self.steps + 1)

    @abstractmethod
    def view(self, clouds: Clouds) -> View: ...

    def run(
        self, model: Classifier, clouds: Clouds, labels: Tensor, threat: Threat, random: CloudRandom
    ) -> Clouds:
        goal, clean, view = self.goal(model, labels), clouds.xyz, self.view(clouds)
        best, least = clean, clean.new_full((len(clouds),), torch.inf)
        for _ in range(self.rounds):
            xyz = clean + START_NOISE * random.normal(*clean.shape[1:]) * clouds.mask[..., None]
            free = torch.zeros_like(clean).requires_grad_()
            optimiser = torch.optim.Adam([free], lr=self.learning_rate, fused=True)
            for step in range(self.steps + 1):
                rest = xyz - free.detach().copy_(view.free_part(xyz))
                whole, second = model(clouds.with_xyz(free + rest)), model(view.shown(free))
                distance = torch.linalg.vector_norm(xyz - clean, dim=(1, 2))
                misleads = goal.reached(whole) & (goal.reached(second) | (self.view_share == 0))
                better = misleads & (distance < least) & (step > 0)
                least = distance.where(better, least)
                best = xyz.where((better | least.isinf())[:, None, None], best)
                if step < self.steps:
                    losses = [hinge(goal.margin(logits) + self.confidence) for logits in (whole, second)]
                    optimiser.zero_grad()
                    # The last term keeps a graph where both hinges are flat.
                    (losses[0].lerp(losses[1], self.view_share).sum() + 0 * free.sum()).backward()
                    optimiser.step()
                    xyz = clean + self.within_cap(free.detach() + rest - clean, threat)
        return clouds.with_xyz(best)
