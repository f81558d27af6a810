"""The point perturbation and independent point addition of Xiang, Qi and Li (CVPR 2019)."""

from typing import Literal

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from pcrobust import Classifier, CloudRandom, Clouds, Goal, TargetableAttack, Threat
from pcrobust.attacks.goal import SAFE_MARGIN
from pcrobust.attacks.gradients import top_rows, uphill
from pcrobust.attacks.weight_search import WeightSearch
from pcrobust.geometry.distances import nearest_sq
from pcrobust.ops.kernels import take_rows

START_NOISE = 1e-7
ADDED_POINTS = 512
# The first weight of each distance, and the upper end of its bisection.
WEIGHTS = {"l2": (10, 80), "hausdorff": (200, 900), "chamfer": (5000, 40_000)}


class Xiang(TargetableAttack):
    """Moves every point, or adds the threat's number of points (default 512), as little as will succeed."""

    name = "xiang"
    modes = ("move", "add")
    keeps_limits = False

    distance: Literal["hausdorff", "chamfer"] = "hausdorff"
    """In add mode, the squared distance from the added points to the cloud. Move mode uses the L2 norm."""
    rounds: PositiveInt = 10
    """Bisections of the distance's weight."""
    steps: PositiveInt = 500
    """Adam steps in each round."""
    learning_rate: PositiveFloat = 0.01
    """Adam's rate."""

    @property
    def model_calls(self) -> int:
        return self.rounds * (self.steps + 1)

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
            return clouds.append(places + shifts), squares.mean(
                1
            ) if self.distance == "chamfer" else squares.amax(1)

        search = WeightSearch(
            self.rounds, self.steps, self.learning_rate, *WEIGHTS[self.distance if adding else "l2"]
        )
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
