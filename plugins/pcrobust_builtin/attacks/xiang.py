"""The point perturbation and independent point addition of Xiang, Qi and Li (CVPR 2019)."""

from typing import Literal

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from pcrobust import Classifier, CloudRandom, Clouds, Goal, Threat
from pcrobust.attacks import SAFE_MARGIN, nearest_sq, take_rows, top_rows, uphill
from pcrobust_builtin.attacks.weighted import WeightSearchAttack

START_NOISE = 1e-7
ADDED_POINTS = 512
# The first weight of each distance, and the upper end of its bisection.
WEIGHTS = {"l2": (10, 80), "hausdorff": (200, 900), "chamfer": (5000, 40_000)}


class Xiang(WeightSearchAttack):
    """Moves every point, or adds the threat's number of points (default 512), as little as will succeed."""

    name = "xiang"
    modes = ("move", "add")

    distance: Literal["hausdorff", "chamfer"] = "hausdorff"
    """In add mode, the squared distance from the added points to the cloud. Move mode uses the L2 norm."""
    rounds: PositiveInt = 10
    """Bisections of the distance's weight."""
    steps: PositiveInt = 500
    """Adam steps in each round."""
    learning_rate: PositiveFloat = 0.01
    """Adam's rate."""

    def most_points(self, threat: Threat) -> int | None:
        return threat.points or (ADDED_POINTS if threat.mode == "add" else None)

    def run(
        self, model: Classifier, clouds: Clouds, labels: Tensor, threat: Threat, random: CloudRandom
    ) -> Clouds:
        goal, adding = self.goal(model, labels), threat.mode == "add"
        places = (
            _starting_places(model, clouds, goal, threat.points or ADDED_POINTS) if adding else clouds.xyz
        )

        def build(shifts: Tensor) -> tuple[Clouds, Tensor]:
            if not adding:
                shifts = shifts * clouds.mask[..., None]
                return clouds.with_xyz(places + shifts), torch.linalg.vector_norm(shifts, dim=(1, 2))
            squares = nearest_sq(places + shifts, clouds)
            distance = squares.mean(1) if self.distance == "chamfer" else squares.amax(1)
            return clouds.append(places + shifts), distance

        search = self.search(*WEIGHTS[self.distance if adding else "l2"])
        return search.run(
            model,
            goal,
            loss=lambda logits: (goal.margin(logits) + SAFE_MARGIN).relu(),
            start=lambda: START_NOISE * random.normal(*places.shape[1:]).to(places.dtype),
            build=build,
        )


def _starting_places(model: Classifier, clouds: Clouds, goal: Goal, count: int) -> Tensor:
    """The points that win the most channels or, where the model cannot say, those with the most gradient."""
    if "critical_points" in model.capabilities:
        scores = model.critical_points(clouds).float()
    else:
        scores = uphill(model, clouds, goal)[0].norm(dim=-1)
    return take_rows(clouds.xyz, top_rows(scores, clouds.mask, count))
