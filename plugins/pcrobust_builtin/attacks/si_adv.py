"""SI-Adv, the shape-invariant attack of Huang et al. (CVPR 2022), in its white-box form."""

import math

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from pcrobust import Classifier, CloudRandom, Clouds, TargetableAttack, Threat
from pcrobust.attacks import capped, surface_normals, unit


class SIAdv(TargetableAttack):
    """Slides the points along the surface, and stops at the first success."""

    name = "si_adv"
    keeps_limits = False

    steps: PositiveInt = 50
    """The most gradient steps."""
    step_size: PositiveFloat = 0.007
    """A step's length over the whole cloud is this times the square root of 3,072."""
    budget: PositiveFloat = 0.16
    """The largest move along each axis."""

    @property
    def model_calls(self) -> int:
        return self.steps

    def run(
        self, model: Classifier, clouds: Clouds, labels: Tensor, threat: Threat, random: CloudRandom
    ) -> Clouds:
        goal, cap = self.goal(model, labels), threat.radius or math.inf
        xyz, active = clouds.xyz.clone(), list(range(len(clouds)))
        for step in range(self.steps):
            moved, aim = clouds.with_xyz(xyz).select(active), goal.select(active)
            points = moved.xyz.detach().requires_grad_()
            logits = model(moved.with_xyz(points))
            # A random model's first answer may be wrong by chance, so every cloud takes one step.
            going = ~aim.reached(logits) | (step == 0)
            if not going.any():
                break
            (downhill,) = torch.autograd.grad(-aim.margin(logits).sum(), points)
            normals, size = surface_normals(moved, estimate=step > 0), points.shape[1]
            along = (downhill - (downhill * normals).sum(-1, keepdim=True) * normals) * going[:, None, None]
            clean = clouds.xyz[active, :size]
            shifts = (
                points.detach() - clean + self.step_size * math.sqrt(3072) * unit(along, whole_cloud=True)
            )
            xyz[active, :size] = clean + capped(shifts.clamp(-self.budget, self.budget), cap)
            active = [row for row, goes in zip(active, going.tolist(), strict=True) if goes or model.random]
        return clouds.with_xyz(xyz)
