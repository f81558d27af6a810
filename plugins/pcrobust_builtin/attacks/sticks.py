"""The adversarial sticks of Liu, Yu and Su, in the early form whose 210 points Kim et al. report."""

import sys

import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from pcrobust import Classifier, CloudRandom, Clouds, InputError, TargetableAttack, Threat
from pcrobust.attacks import ascend, nearest_rows, take_rows, top_rows, unit

STICK_NOISE = 0.003


class Sticks(TargetableAttack):
    """Pushes a few points far out, and joins each to the surface with points taken from elsewhere."""

    name = "sticks"
    keeps_limits = False

    sticks: PositiveInt = 10
    """How many points become tips."""
    stick_points: NonNegativeInt = 200
    """How many others are moved onto the sticks."""
    budget: PositiveFloat = 3.0
    """The length of the gradient path that finds the tips, in the L2 norm of the whole cloud."""
    steps: PositiveInt = 10
    """Gradient steps along that path."""

    @property
    def model_calls(self) -> int:
        return self.steps + 1

    def most_points(self, threat: Threat) -> int:
        return min(self.sticks + self.stick_points, threat.points or sys.maxsize)

    def run(
        self, model: Classifier, clouds: Clouds, labels: Tensor, threat: Threat, random: CloudRandom
    ) -> Clouds:
        if (smallest := int(clouds.lengths.min())) < self.sticks + self.stick_points:
            raise InputError(f"a cloud has {smallest} points, fewer than sticks + stick_points; lower those")
        step, xyz = self.budget / self.steps, clouds.filled()[..., :3]
        shifts = ascend(
            model, clouds, self.goal(model, labels), self.steps, lambda now, up: now + step * unit(up, True)
        )
        travelled = shifts.norm(dim=-1)
        tip_rows = top_rows(travelled, clouds.mask, self.sticks)
        spare_rows = top_rows(-travelled, clouds.mask.scatter(1, tip_rows, False), self.stick_points)
        tips = take_rows(xyz + shifts, tip_rows)
        bases = take_rows(xyz, nearest_rows(tips, xyz))
        filling = _along(bases, tips, self.stick_points) + STICK_NOISE * random.normal(self.stick_points, 3)
        rows = torch.cat([tip_rows, spare_rows], 1)[..., None].expand(-1, -1, 3)
        return clouds.with_xyz(clouds.xyz.scatter(1, rows, torch.cat([tips, filling], 1)))


def _along(bases: Tensor, tips: Tensor, count: int) -> Tensor:
    """(B, count, 3): evenly spaced over the sticks, as if those were laid end to end."""
    lengths = (tips - bases).norm(dim=-1).clamp(min=1e-9)
    ends = lengths.cumsum(1)
    places = (torch.arange(count, device=tips.device) + 0.5) / count * ends[:, -1:]
    stick = torch.searchsorted(ends, places).clamp(max=ends.shape[1] - 1)
    from_tip = (ends.gather(1, stick) - places) / lengths.gather(1, stick)
    return take_rows(tips, stick).lerp(take_rows(bases, stick), from_tip[..., None])
