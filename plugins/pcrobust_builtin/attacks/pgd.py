"""Projected gradient ascent on the cross-entropy."""

from typing import Literal, get_args

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional

from pcrobust import Classifier, CloudRandom, Clouds, TargetableAttack, Threat
from pcrobust.attacks import Bound, ascend, bounded, top_rows, unit, uphill

DEFAULT_BUDGETS = {"point": 0.05, "linf": 0.05, "l2": 1.0}
# All steps together can cross the budget's ball, with some to spare (Madry et al., ICLR 2018).
TRAVEL = 2.5


class PGD(TargetableAttack):
    """Gradient steps within a budget on each point's move, on each coordinate, or on the whole cloud."""

    name = "pgd"
    bounds = get_args(Bound)

    norm: Literal["point", "linf", "l2"] = "point"
    """What the budget limits: each point's move, each coordinate's, or all moves' norm."""
    budget: PositiveFloat | None = None
    """Default: the threat's radius, if both or neither are `l2`. Otherwise 0.05, or 1 for `l2`."""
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
        goal, norm = self.goal(model, labels), self.norm
        if norm == "point" and not self.budget and threat.bound in ("linf", "l2"):
            norm = threat.bound
        whole_cloud = norm == "l2"
        shares_unit = whole_cloud == (threat.bound == "l2")
        budget = self.budget or (threat.radius if shares_unit else None) or DEFAULT_BUDGETS[norm]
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
            direction = direction.sign() if norm == "linf" else unit(direction, whole_cloud)
            shifts = bounded(shifts + step * direction, "displacement" if norm == "point" else norm, budget)
            return bounded(shifts, threat.bound, threat.radius)

        return clouds.with_xyz(clouds.xyz + ascend(model, clouds, goal, self.steps, update))
