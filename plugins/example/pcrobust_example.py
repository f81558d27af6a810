"""One plugin of each kind."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

import pcrobust
from pcrobust import Classifier, CloudRandom, Clouds, Samples, Threat


class Nudge(pcrobust.Attack):
    """Moves the points with the steepest gradients by one radius."""

    name = "nudge"

    def run(
        self, model: Classifier, clouds: Clouds, labels: Tensor, threat: Threat, random: CloudRandom
    ) -> Clouds:
        xyz = clouds.xyz.clone().requires_grad_()
        (gradient,) = torch.autograd.grad(pcrobust.margin(model(clouds.with_xyz(xyz)), labels).sum(), xyz)
        rank = gradient.norm(dim=-1, keepdim=True).argsort(1, descending=True).argsort(1)
        step = (threat.radius or 0.1) * nn.functional.normalize(gradient, dim=-1)
        return clouds.with_xyz(clouds.xyz - step * (rank < (threat.points or 10)))


class Clamp(pcrobust.Defense):
    """Pulls every point into a cube about the origin."""

    name = "clamp"

    limit: float = 1.0
    """Half the cube's side."""

    def defend(self, model: Classifier) -> Classifier:
        def clamped(clouds: Clouds) -> Clouds:
            return clouds.with_xyz(clouds.xyz.clamp(-self.limit, self.limit))

        return pcrobust.preprocess(model, clamped, random=False)


class Extents(nn.Module):
    def forward(self, points: Tensor) -> Tensor:
        sides = points.amax(1) - points.amin(1)
        return 10 * torch.stack([sides[:, 0], sides[:, 1]], 1)


class Ruler(pcrobust.Model):
    """Calls a cloud wide or tall by its bounding box."""

    name = "ruler"

    def load(self) -> nn.Module:
        return pcrobust.wrap(Extents(), class_names=["wide", "tall"])


class Eggs(pcrobust.Dataset):
    """Ellipsoids that are a little wide or a little tall."""

    name = "eggs"

    count: int = 40
    """How many clouds there are."""

    def load(self, folder: Path) -> Samples:
        labels = np.arange(self.count) % 2
        points = np.random.default_rng(int(self.split == "train")).normal(size=(self.count, 256, 3))
        axes = 0.93 + 0.07 * np.eye(3)[labels, None]
        ids = [f"{self.split}-{index}" for index in range(self.count)]
        return Samples.of(
            axes * points / np.linalg.norm(points, axis=2, keepdims=True), labels, ids, ["wide", "tall"]
        )


@pcrobust.hookimpl
def pcrobust_attacks() -> list[type[pcrobust.Attack]]:
    return [Nudge]


@pcrobust.hookimpl
def pcrobust_defenses() -> list[type[pcrobust.Defense]]:
    return [Clamp]


@pcrobust.hookimpl
def pcrobust_models() -> list[type[pcrobust.Model]]:
    return [Ruler]


@pcrobust.hookimpl
def pcrobust_datasets() -> list[type[pcrobust.Dataset]]:
    return [Eggs]
