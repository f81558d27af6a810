"""HiT-ADV, of Lou et al. (CVPR 2024): smooth deformations that hide where the surface is complex."""

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional

from pcrobust import Classifier, CloudRandom, Clouds, Goal, Threat
from pcrobust.attacks import (
    curvature,
    curvature_spread,
    farthest_points,
    hinge,
    k_nearest,
    surface_normals,
    surroundings,
    take_rows,
)
from pcrobust_builtin.attacks.saliency import saliency
from pcrobust_builtin.attacks.weighted import WeightSearchAttack

NEIGHBOURS, SEEDS = 16, 256
SALIENCY_WEIGHT = 0.001
WEIGHTS = 10, 80  # the first, and the upper end of the bisection
NARROWEST, WIDEST = 0.1, 1.2
WIDTH_RATE = 0.6  # of the pushes' rate; Adam ignores a gradient's scale, so the variable is scaled instead


class HitAdv(WeightSearchAttack):
    """Deforms the whole shape by a blend of pushes, each with its own centre and width."""

    name = "hit_adv"

    centres: int = Field(192, ge=1, le=SEEDS)
    """How many pushes there are."""
    budget: PositiveFloat = 0.55
    """The largest push along each axis."""
    confidence: NonNegativeFloat = 30.0
    """How far past the boundary it keeps pushing, in logits."""
    rounds: PositiveInt = 10
    """Bisections of the penalty's weight."""
    steps: PositiveInt = 100
    """Adam steps in each round."""
    learning_rate: PositiveFloat = 0.05
    """Adam's rate for the pushes. That of their widths is 0.6 of it."""

    def run(
        self, model: Classifier, clouds: Clouds, labels: Tensor, threat: Threat, random: CloudRandom
    ) -> Clouds:
        goal, xyz, normals = self.goal(model, labels), clouds.filled()[..., :3], surface_normals(clouds)
        rows = self._centre_rows(model, clouds, goal, normals)
        distances = torch.cdist(xyz, take_rows(xyz, rows), compute_mode="donot_use_mm_for_euclid_dist")
        bends = _stretched(curvature(surroundings(clouds, NEIGHBOURS)[0], normals).gather(1, rows))
        low = xyz.new_tensor([-self.budget] * 3 + [NARROWEST / WIDTH_RATE])
        high = xyz.new_tensor([self.budget] * 3 + [WIDEST / WIDTH_RATE])

        def build(variables: Tensor) -> tuple[Clouds, Tensor]:
            pushes, widths = variables[..., :3], WIDTH_RATE * variables[..., 3]
            closeness = (distances * (-0.5 / widths.square())[:, None]).clamp(min=-60)  # denormals are slow
            moved = clouds.with_xyz(clouds.xyz + closeness.softmax(2) @ pushes * clouds.mask[..., None])
            size = (pushes.flatten(1).norm(dim=1) + (1 - widths).norm(dim=1)) / self.centres
            exposure = functional.cosine_similarity(widths - NARROWEST, bends)
            # Both are minimised, but the best success is chosen by its size alone.
            return moved, size + exposure - exposure.detach()

        return self.search(*WEIGHTS).run(
            model,
            goal,
            loss=lambda logits: hinge(goal.margin(logits) + self.confidence),
            start=lambda: low.clamp(min=0).lerp(high, random.uniform(self.centres, 4).to(xyz)),
            build=build,
            confine=lambda variables: variables.clamp(low, high),
        )

    def _centre_rows(self, model: Classifier, clouds: Clouds, goal: Goal, normals: Tensor) -> Tensor:
        """The best point near each of some spread-out seeds, and then the best of those."""
        xyz = clouds.filled()[..., :3]
        spread, salience = (
            _stretched(values.where(clouds.mask, values[:, :1]))
            for values in (curvature_spread(clouds, normals, NEIGHBOURS), saliency(model, clouds, goal))
        )
        scores = spread + SALIENCY_WEIGHT * salience
        near = k_nearest(xyz, clouds.mask, NEIGHBOURS + 1, take_rows(xyz, farthest_points(xyz, SEEDS)))
        highest, which = scores.gather(1, near.flatten(1)).view_as(near).max(2, keepdim=True)
        order = highest[..., 0].argsort(dim=1, descending=True, stable=True)[:, : self.centres]
        return near.gather(2, which)[..., 0].gather(1, order)


def _stretched(values: Tensor) -> Tensor:
    """Each cloud's values (B, K), mapped on [0, 1]."""
    low, high = values.aminmax(dim=1, keepdim=True)
    return (values - low) / (high - low + 1e-7)
