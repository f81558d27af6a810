"""The smallest rotation that changes the class, or the worst within an angle."""

import math

import torch
from pydantic import Field
from torch import Tensor

from pcrobust import Classifier, CloudRandom, Clouds, TargetableAttack, Threat
from pcrobust.attacks import SAFE_MARGIN, Best, capped, rotated, unit

FIRST_STEP, LAST_STEP = 0.5, 0.01  # as shares of the angle


class Rotation(TargetableAttack):
    """The smallest rotation that changes the class or, if the threat has an angle, the worst within it."""

    name = "rotation"
    modes = ("rotate",)
    default_threat = Threat(mode="rotate")
    needs_gradients = False  # with three unknowns, scores find the optimum as fast, and cannot be masked

    queries: int = Field(200, ge=2)
    """Calls of the model per cloud. Half try rotations at random, and half refine the best."""

    @property
    def model_calls(self) -> int:
        return self.queries

    @torch.no_grad()
    def run(
        self, model: Classifier, clouds: Clouds, labels: Tensor, threat: Threat, random: CloudRandom
    ) -> Clouds:
        goal, best, scouting = self.goal(model, labels), Best(clouds), self.queries // 2
        vector = torch.zeros_like(clouds.xyz[:, :1])  # (B, 1, 3)
        limit = smallest = torch.full_like(vector[..., :1], math.radians(threat.angle or 180))
        lowest = torch.full_like(best.cost, torch.inf)

        for query in range(self.queries):
            progress = max(0, query - scouting) / (self.queries - scouting)
            step = FIRST_STEP * (LAST_STEP / FIRST_STEP) ** progress
            if query < scouting:  # a third of them at the limit, where most of the worst lie
                tried = limit * unit(random.normal(1, 3)) * (1.5 * random.uniform(1, 1)).clamp(max=1).sqrt()
            else:
                tried = capped(vector + step * limit * random.normal(1, 3), limit)
            turned = clouds.with_xyz(rotated(clouds.xyz, tried[:, 0]))
            margins, angles = goal.margin(model(turned)) + SAFE_MARGIN, tried.norm(dim=-1, keepdim=True)
            improved = best.offer(
                turned, margins.isfinite(), margins if threat.angle else angles.flatten(), margins
            )
            vector = tried.where((margins < lowest)[:, None, None], vector)
            lowest = lowest.minimum(margins)
            if not threat.angle:  # look just inside the smallest success
                succeeds = improved & (margins < 0)
                smallest = angles.where(succeeds[:, None, None], smallest)
                limit = smallest * (1 - step / 4 * (best.margins < 0))[:, None, None]
                vector = tried.where(succeeds[:, None, None], vector)
                lowest = lowest.masked_fill(succeeds, torch.inf)
        return best.clouds
