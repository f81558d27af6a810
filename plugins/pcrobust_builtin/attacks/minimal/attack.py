"""The `minimal` plugin: the attack as its authors' released code runs it."""

from typing import Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from pcrobust import Classifier, CloudRandom, Clouds, TargetableAttack, Threat
from pcrobust.attacks import has_only_pools, hinge
from pcrobust_builtin.attacks.minimal.iterates import START_NOISE, Iterate, Iterates
from pcrobust_builtin.attacks.minimal.stride import Schedule, StridedMargins

BOX_PADDING = 0.01
POOLS_STRIDE = 4


class Minimal(TargetableAttack):
    """Moves or adds as few points as it can, with one learned gate and one offset per point."""

    name = "minimal"
    version = 2
    modes = ("move", "add")
    keeps_limits = False

    distance: Literal["hausdorff", "chamfer", "euclidean"] = "hausdorff"
    """The distance in the loss: squared Hausdorff, squared Chamfer, or the mean length of the shifts."""
    start: Literal["random", "critical", "all"] = "random"
    """Which gates start open: a random half, the model's critical points, or all."""
    sparsity_weight: NonNegativeFloat = 0.15
    """The cost of one open gate (the paper's lambda 1)."""
    distance_weight: NonNegativeFloat = 50.0
    """The weight of the distance (the paper's lambda 2)."""
    steps: PositiveInt = 250
    """Adam steps."""
    learning_rate: PositiveFloat = 0.01
    """Adam's rate, for gates and offsets alike."""
    keep: Literal["best", "last"] = "best"
    """The successful iterate with the lowest loss, or the last iterate, as in the paper."""
    stride: PositiveInt | None = None
    """Steps per call of the model. Default: 4 with `keep: best` on a model like PointNet, and otherwise 1."""

    @property
    def needs(self) -> frozenset[str]:
        return frozenset({"critical_points"} if self.start == "critical" else ())

    @property
    def model_calls(self) -> int:
        return Schedule(self.steps, self.stride or 1, self.keep == "best").model_calls

    def run(
        self, model: Classifier, clouds: Clouds, labels: Tensor, threat: Threat, random: CloudRandom
    ) -> Clouds:
        gates = self._starting_gates(model, clouds, random).requires_grad_()
        offsets = (START_NOISE * random.normal(*clouds.xyz.shape[1:]).clamp(-2, 2)).requires_grad_()
        low, high = _padded_box(clouds)
        optimiser = torch.optim.Adam([gates, offsets], lr=self.learning_rate, fused=True)
        iterates = Iterates(clouds, threat, self.distance, drops_noise=self.keep == "best")
        margins = StridedMargins(model, self.goal(model, labels), iterates, self._schedule(model, clouds))

        for step in range(self.steps + 1):
            # The variables are never projected: a gate that passes below 0 stays shut.
            openings = gates.clamp(0, 1) * clouds.mask
            iterate = iterates.at(step, openings[..., None] * offsets.clamp(low, high), openings > 0)
            margin = margins.at(step, iterate, cost=self._cost(iterate.points, iterate))
            if step < self.steps:
                loss = self._cost(openings.sum(1), iterate) + hinge(margin)
                optimiser.zero_grad()
                loss.sum().backward()
                optimiser.step()

        return iterates.result(margins.best.shifts_or(iterate.shifts.detach()))

    def _cost(self, points: Tensor, iterate: Iterate) -> Tensor:
        return self.sparsity_weight * points + self.distance_weight * iterate.distance

    def _starting_gates(self, model: Classifier, clouds: Clouds, random: CloudRandom) -> Tensor:
        size = clouds.xyz.shape[1]
        is_open = random.uniform(size) < 0.5
        if self.start != "random":
            is_open = model.critical_points(clouds) > 0 if self.start == "critical" else clouds.mask
        jitter = random.uniform(size)
        return torch.where(is_open, 1 - 1e-4 * jitter, 1e-5 * jitter)

    def _schedule(self, model: Classifier, clouds: Clouds) -> Schedule:
        # Where neighbours are chosen, the margin jumps, and tangents would lose the hard clouds.
        keeps_best = self.keep == "best"
        stride = self.stride or (POOLS_STRIDE if keeps_best and has_only_pools(model, clouds) else 1)
        return Schedule(self.steps, stride, keeps_best)


def _padded_box(clouds: Clouds) -> tuple[Tensor, Tensor]:
    xyz = clouds.filled()[..., :3]
    return xyz.amin(1, keepdim=True) - BOX_PADDING, xyz.amax(1, keepdim=True) + BOX_PADDING
