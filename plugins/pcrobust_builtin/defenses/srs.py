"""Simple random sampling."""

import torch
from pydantic import PositiveInt

from pcrobust import Classifier, Clouds, Defense, preprocess
from pcrobust_builtin.defenses.dropping import drop_highest


class RandomSampling(Defense):
    """Drops points at random, afresh on every call."""

    name = "srs"

    points: PositiveInt = 500
    """How many points to drop; never more than half of a cloud."""

    def defend(self, model: Classifier) -> Classifier:
        return preprocess(model, self.thinned, random=True)

    def thinned(self, clouds: Clouds) -> Clouds:
        return drop_highest(clouds, torch.rand(clouds.mask.shape, device=clouds.xyz.device), self.points)
