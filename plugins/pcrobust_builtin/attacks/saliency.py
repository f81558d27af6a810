"""The point rankings of Zheng, Chen, Yuan, Li and Ren (ICCV 2019)."""

from typing import Literal

import torch
from torch import Tensor

from pcrobust import Classifier, Clouds, Goal
from pcrobust.attacks import uphill
from pcrobust_builtin.attacks.selection import SelectionAttack


class Saliency(SelectionAttack):
    """Chooses points by how much the loss would rise if they went to the cloud's centre."""

    name = "saliency"

    rank: Literal["high", "low", "critical"] = "high"
    """The highest saliency first, the lowest first, or the points that win the most pooled channels."""

    @property
    def needs(self) -> frozenset[str]:
        return frozenset({"critical_points"} if self.rank == "critical" else ())

    def scores(self, model: Classifier, clouds: Clouds, goal: Goal) -> Tensor:
        if self.rank == "critical":
            return model.critical_points(clouds).float()
        return saliency(model, clouds, goal) * (1 if self.rank == "high" else -1)


def saliency(model: Classifier, clouds: Clouds, goal: Goal) -> Tensor:
    """(B, N): how much the loss would rise if each point went to the cloud's median."""
    centre = clouds.xyz.masked_fill(~clouds.mask[..., None], torch.nan).nanmedian(1, keepdim=True).values
    outward = clouds.xyz - centre
    return -outward.norm(dim=-1) * (uphill(model, clouds, goal)[0] * outward).sum(-1)
