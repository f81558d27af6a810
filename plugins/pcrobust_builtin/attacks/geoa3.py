"""GeoA3, the geometry-aware attack of Wen, Lin, Chen, Chen and Jia (TPAMI 2022)."""

import math

from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from pcrobust import Classifier, CloudRandom, Clouds, Threat
from pcrobust.attacks import curvature, nearest_rows, nearest_sq, surface_normals, surroundings, take_rows
from pcrobust_builtin.attacks.weighted import WeightSearchAttack

NEIGHBOURS = 16
START_NOISE = 1e-3
FIRST_WEIGHT, HAUSDORFF_WEIGHT = 10, 0.1


class GeoA3(WeightSearchAttack):
    """Moves every point, keeping the surface's place and its curvature as nearly as will succeed."""

    name = "geoa3"

    rounds: PositiveInt = 10
    """Tries at the distance's weight."""
    steps: PositiveInt = 500
    """Adam steps in each round."""
    learning_rate: PositiveFloat = 0.01
    """Adam's rate."""

    def run(
        self, model: Classifier, clouds: Clouds, labels: Tensor, threat: Threat, random: CloudRandom
    ) -> Clouds:
        goal, xyz, normals = self.goal(model, labels), clouds.filled()[..., :3], surface_normals(clouds)
        clean_curvature = curvature(surroundings(clouds, NEIGHBOURS)[0], normals)

        def build(shifts: Tensor) -> tuple[Clouds, Tensor]:
            moved = clouds.with_xyz(clouds.xyz + shifts * clouds.mask[..., None])
            nearest = nearest_rows(moved.xyz, xyz)
            outward_sq = (moved.xyz - take_rows(xyz, nearest)).square().sum(-1) * clouds.mask
            bend = curvature(surroundings(moved, NEIGHBOURS)[0], take_rows(normals, nearest))
            errors = (
                outward_sq + nearest_sq(xyz, moved) + (bend - clean_curvature.gather(1, nearest)).square()
            )
            mean_error = (errors * clouds.mask).sum(1) / clouds.lengths
            return moved, mean_error + HAUSDORFF_WEIGHT * outward_sq.amax(1)

        return self.search(FIRST_WEIGHT, math.inf).run(
            model,
            goal,
            goal.cross_entropy,
            lambda: START_NOISE * random.normal(*xyz.shape[1:]).to(xyz),
            build,
        )
