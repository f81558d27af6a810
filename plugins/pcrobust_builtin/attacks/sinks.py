"""The adversarial sinks of Liu, Yu and Su (2020): a few attractors that pull the surface into spikes."""

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from pcrobust import Classifier, CloudRandom, Clouds, Goal, Threat
from pcrobust.attacks import (
    farthest_points,
    neighbour_distances,
    take_rows,
    top_rows,
    unit,
    uphill,
)
from pcrobust_builtin.attacks.weighted import WeightSearchAttack

CANDIDATES_PER_SINK = 7
HIGHEST_WEIGHT = 1e4
DRIFT_WEIGHT = 5


class Sinks(WeightSearchAttack):
    """Deforms the cloud smoothly towards a few learned points."""

    name = "sinks"

    sinks: int = Field(30, ge=2, le=256)
    """How many attractors there are."""
    reach: PositiveFloat = 7.0
    """The width of each one's pull, in mean distances between nearest neighbours."""
    rounds: PositiveInt = 20
    """Bisections of the distance's weight."""
    steps: PositiveInt = 20
    """Adam steps in each round."""
    learning_rate: PositiveFloat = 0.1
    """Adam's rate."""

    def run(
        self, model: Classifier, clouds: Clouds, labels: Tensor, threat: Threat, random: CloudRandom
    ) -> Clouds:
        goal, xyz = self.goal(model, labels), clouds.xyz
        gaps = neighbour_distances(clouds, 1)[..., 0] * clouds.mask
        spacing = (gaps.sum(1) / clouds.lengths).clamp(min=1e-4)[:, None, None]
        anchors = self._anchors(model, clouds, goal, spacing)
        pull = (-(torch.cdist(xyz, anchors) / (self.reach * spacing)).square()).exp() * clouds.mask[..., None]
        pull = pull * (pull > 1e-12)  # denormal numbers are slow, and move nothing
        first, second = torch.triu_indices(self.sinks, self.sinks, 1, device=xyz.device)

        def build(sinks: Tensor) -> tuple[Clouds, Tensor]:
            shifts = (pull @ sinks - pull.sum(2, keepdim=True) * xyz).tanh()
            drift = (sinks - anchors).norm(dim=-1).amax(1)
            closest_pair = (sinks[:, first] - sinks[:, second]).norm(dim=-1).amin(1)
            distance = torch.linalg.vector_norm(shifts, dim=(1, 2)) + DRIFT_WEIGHT * drift - closest_pair
            return clouds.with_xyz(xyz + shifts), distance

        search = self.search(HIGHEST_WEIGHT / 2, HIGHEST_WEIGHT)
        return search.run(model, goal, goal.cross_entropy, lambda: anchors, build)

    def _anchors(self, model: Classifier, clouds: Clouds, goal: Goal, spacing: Tensor) -> Tensor:
        """Spread out among the points with the most gradient, and two spacings along it."""
        direction, _ = uphill(model, clouds, goal)
        rows = top_rows(direction.norm(dim=-1), clouds.mask, CANDIDATES_PER_SINK * self.sinks)
        candidates = take_rows(clouds.xyz + 2 * spacing * unit(direction), rows)
        return take_rows(candidates, farthest_points(candidates, self.sinks))
