"""PointCutMix (Zhang et al., Neurocomputing 2022)."""

from typing import Literal

import scipy
import torch
from pydantic import Field
from torch import Tensor

from pcrobust import Learner, Samples, Scheme


class CutMix(Scheme):
    """Replaces some of each cloud's points by their partners in another, and mixes the two labels."""

    name = "cutmix"

    region: Literal["nearest", "random"] = "nearest"
    """Which points are replaced: those nearest to a random one (PointCutMix-K), or any (PointCutMix-R)."""
    chance: float = Field(0.5, ge=0, le=1)
    """The share of batches that are mixed."""

    def loss(self, learner: Learner, samples: Samples) -> Tensor:
        points, labels = learner.batch(samples)
        if torch.rand(()) >= self.chance:
            return learner.loss(points, labels)
        partners, count = torch.randperm(len(points)), max(1, int(torch.rand(()) * points.shape[1]))
        mixed = self.mixed(points.cpu(), points.cpu()[partners], count).to(points.device)
        return learner.loss(mixed, labels, second=(labels[partners.tolist()], count / points.shape[1]))

    def mixed(self, points: Tensor, others: Tensor, count: int) -> Tensor:
        """`points` (B, N, 3 + C), with `count` of each cloud's replaced by their matches among `others`."""
        mixed = points.clone()
        for cloud, other in zip(mixed, others, strict=True):
            xyz, order = cloud[:, :3], torch.randperm(len(cloud))
            matches = torch.from_numpy(
                scipy.optimize.linear_sum_assignment(torch.cdist(xyz, other[:, :3]))[1]
            )
            if self.region == "nearest":
                order = (xyz - xyz[order[0]]).norm(dim=1).argsort()
            cloud[order[:count]] = other[matches[order[:count]]]
        return mixed
