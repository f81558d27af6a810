"""Projected gradient ascent on the cross-entropy."""

from typing import Literal

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional

from pcrobust import Classifier, CloudRandom, Clouds, TargetableAttack, Threat
from pcrobust.attacks import ascend, capped, top_rows, unit, uphill

DEFAULT_BUDGETS = {"point": 0.05, "linf": 0.05, "l2": 1.0}
# All steps together can cross the budget's ball, with some to spare (Madry et al., ICLR 2018).
TRAVEL = 2.5


class PGD(TargetableAttack):
    """Gradient steps within a budget on each point's move, on each coordinate, or on the whole cloud."""

    name = "pgd"

    norm: Literal["point", "linf", "l2"] = "point"
    """What the budget limits: each point's move, each coordinate's, or the norm of all moves together."""
    budget: PositiveFloat | None = None
    """Default: the threat's radius for `point` and `linf`, or else 0.05; 1 for `l2`."""
    steps: PositiveInt = 50
    """Gradient steps, each of 2.5 / steps of the budget."""
    momentum: float = Field(0, ge=0, le=1)
    """The share of the last direction that is added to each gradient, scaled to an L1 norm of 1."""

    @property
    def model_calls(self) -> int:
        return self.steps + 1

    def run(
        self, model: Classifier, clouds: Clouds, labels: Tensor, threat: Threat, random: CloudRandom
    ) -> Clouds:
        goal, whole_cloud = self.goal(model, labels), self.norm == "l2"
        budget = self.budget or (None if whole_cloud else threat.radius) or DEFAULT_BUDGETS[self.norm]
        step, free = TRAVEL * budget / self.steps, clouds.mask
        if threat.points:
            strongest = top_rows(
                uphill(model, clouds, goal)[0].norm(dim=-1), free, min(threat.points, free.shape[1])
            )
            free = torch.zeros_like(free).scatter(1, strongest, True)

        velocity = torch.zeros_like(clouds.xyz)

        def update(shifts: Tensor, direction: Tensor) -> Tensor:
            direction = direction * free[..., None]
            if self.momentum:
                scaled = functional.normalize(direction, p=1, dim=(1, 2), eps=1e-30)
                direction = velocity.mul_(self.momentum).add_(scaled)
            if self.norm == "linf":
                shifts = (shifts + step * direction.sign()).clamp(-budget, budget)
            else:
                shifts = capped(shifts + step * unit(direction, whole_cloud), budget, whole_cloud)
            return capped(shifts, threat.radius) if threat.radius else shifts

        return clouds.with_xyz(clouds.xyz + ascend(model, clouds, goal, self.steps, update))
