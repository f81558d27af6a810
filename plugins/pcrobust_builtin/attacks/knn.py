"""The kNN attack of Tsai, Yang, Ho and Jin (AAAI 2020)."""

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from pcrobust import Classifier, CloudRandom, Clouds, Threat
from pcrobust.attacks import hinge, nearest_sq, outlying_gaps, surface_normals
from pcrobust_builtin.attacks.capping import CappedAttack

NEIGHBOURS = 5


class KNN(CappedAttack):
    """Moves every point, with a penalty on those that stray from their neighbours."""

    name = "knn"
    authors_cap = 0.1

    steps: PositiveInt = 2500
    """Adam steps."""
    learning_rate: PositiveFloat = 1e-3
    """Adam's rate."""
    confidence: NonNegativeFloat = 15.0
    """How far past the boundary it keeps pushing, in logits."""
    chamfer_weight: NonNegativeFloat = 3.0
    """The weight of each point's squared distance from the clean cloud."""
    gap_weight: NonNegativeFloat = 5.0
    """The weight of a stray point's mean squared distance to its 5 nearest."""

    @property
    def model_calls(self) -> int:
        return self.steps

    def run(
        self, model: Classifier, clouds: Clouds, labels: Tensor, threat: Threat, random: CloudRandom
    ) -> Clouds:
        goal, normals = self.goal(model, labels), surface_normals(clouds)
        shifts = torch.zeros_like(clouds.xyz).requires_grad_()
        optimiser = torch.optim.Adam([shifts], lr=self.learning_rate, fused=True)
        for _ in range(self.steps):
            moved = clouds.with_xyz(clouds.xyz + shifts)
            penalty = self.chamfer_weight * nearest_sq(moved.xyz, clouds) * clouds.mask
            penalty = penalty + self.gap_weight * outlying_gaps(moved, NEIGHBOURS)
            optimiser.zero_grad()
            (hinge(goal.margin(model(moved)) + self.confidence).sum() + penalty.sum()).backward()
            optimiser.step()
            with torch.no_grad():
                inward = (shifts * normals).sum(-1, keepdim=True).clamp(max=0) * normals
                shifts.copy_(self.within_cap(shifts - inward, threat))
        return clouds.with_xyz(clouds.xyz + shifts.detach())
