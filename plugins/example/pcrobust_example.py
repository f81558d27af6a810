"""An attack, a metric, a defense, a model and a dataset."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

import pcrobust
from pcrobust import Classifier, CloudPair, CloudRandom, Clouds, Samples, Threat
from pcrobust.attacks import SAFE_MARGIN, Best, apply_shifts, project, unit, uphill


class Nudge(pcrobust.TargetableAttack):
    """Pushes the points with the steepest gradients, as far as the threat allows."""

    name = "nudge"
    modes = ("move", "add", "drop")
    default_threat = Threat(points=10, radius=0.1)

    steps: int = 10
    """Gradient steps."""

    def run(
        self, model: Classifier, clouds: Clouds, labels: Tensor, threat: Threat, random: CloudRandom
    ) -> Clouds:
        goal, best = self.goal(model, labels), Best(clouds)
        shifts, scores = torch.zeros_like(clouds.xyz), torch.zeros_like(clouds.xyz[..., 0])
        for _ in range(self.steps):
            direction, _ = uphill(model, clouds.with_xyz(clouds.xyz + shifts), goal)
            scores += direction.norm(dim=-1)
            shifts = project(shifts + (threat.radius or 0.1) / 2 * unit(direction), clouds, threat, scores)
            attacked = apply_shifts(shifts, clouds, threat)
            margins = goal.margin(model(attacked)) + SAFE_MARGIN
            best.offer(attacked, margins.isfinite(), shifts.any(-1).sum(1), margins)
        return best.clouds


class Drift(pcrobust.Metric):
    """How far the centroid has moved."""

    name = "drift"
    header = "drift (1e-3)"
    scale = 1e3

    def measure(self, pair: CloudPair) -> float:
        return float(np.linalg.norm(pair.attacked.mean(0) - pair.clean.mean(0)))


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


@pcrobust.hookimpl
def pcrobust_metrics() -> list[type[pcrobust.Metric]]:
    return [Drift]
