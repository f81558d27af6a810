"""Training against an attack (Goodfellow, Shlens and Szegedy, ICLR 2015)."""

from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from pcrobust import AttackScheme, Learner, Samples


class Adversarial(AttackScheme):
    """Part of each batch is replaced by what an attack makes of it."""

    name = "adversarial"

    attack: str | dict[str, Any] = {"name": "pgd", "points": 32, "radius": 0.1, "steps": 2}
    """Any attack, written as in a suite, with its threat."""
    share: float = Field(0.5, gt=0, le=1)
    """The share of each batch that is attacked."""

    def loss(self, learner: Learner, samples: Samples) -> Tensor:
        points, labels = learner.batch(samples)
        count = max(1, round(self.share * len(points)))
        clouds = learner.attacked(Samples.of(points[:count], labels[:count], class_names=samples.class_names))
        clouds += list(points[count:].cpu().numpy())
        # Smaller clouds repeat points, so that none of the attack's is lost and batch norm sees no padding.
        size = max(map(len, clouds))
        batch = np.stack([np.resize(cloud, (size, cloud.shape[1])) for cloud in clouds])
        return learner.loss(torch.from_numpy(batch).to(learner.device), labels)
