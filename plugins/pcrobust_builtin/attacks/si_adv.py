"""SI-Adv, the shape-invariant attack of Huang et al. (CVPR 2022)."""

import copy
import math
from functools import cached_property
from pathlib import Path
from typing import Any, Self, get_args

import torch
from pydantic import PositiveFloat, PositiveInt, model_validator
from torch import Tensor

from pcrobust import Classifier, CloudRandom, Clouds, Goal, InputError, TargetableAttack, Threat, load_model
from pcrobust.attacks import Bound, best_first, bounded, most_points, surface_normals, unit
from pcrobust.models import digest_tensors


class SIAdv(TargetableAttack):
    """Slides the points along the surface, and stops at the first success."""

    name = "si_adv"
    bounds = get_args(Bound)
    keeps_limits = False

    steps: PositiveInt = 50
    """The most gradient steps."""
    step_size: PositiveFloat = 0.007
    """A step's length over the whole cloud is this times the square root of 3,072."""
    budget: PositiveFloat = 0.16
    """The largest move along each axis."""
    surrogate: str | None = None
    """A model such as `dgcnn`, whose gradient orders the points. Then only the victim's scores are used."""
    surrogate_weights: Path | None = None
    """Default: the surrogate's shipped ones."""
    slide: PositiveFloat = 0.32
    """With a surrogate, how far each point slides. `steps`, `step_size` and `budget` then do nothing."""

    @model_validator(mode="after")
    def _surrogate_loads(self) -> Self:
        if self.surrogate_weights and not self.surrogate:
            raise ValueError("surrogate_weights needs a surrogate")
        try:
            _ = self._guide
        except InputError as error:
            raise ValueError(f"the surrogate cannot be loaded: {error}") from None
        return self

    @cached_property
    def _guide(self) -> Classifier | None:
        return load_model(self.surrogate, self.surrogate_weights) if self.surrogate else None

    @property
    def needs_gradients(self) -> bool:  # type: ignore[override]
        return not self.surrogate

    @property
    def identifying_params(self) -> dict[str, Any]:
        return self.params | {"surrogate_weights": self._guide and digest_tensors(self._guide.state_dict())}

    @property
    def model_calls(self) -> int:
        return 200 if self.surrogate else self.steps

    def run(
        self, model: Classifier, clouds: Clouds, labels: Tensor, threat: Threat, random: CloudRandom
    ) -> Clouds:
        goal = self.goal(model, labels)
        if self._guide is None:
            return self._by_gradients(model, clouds, goal, threat)
        downhill = _borrowed_gradient(self._guide, clouds, goal, self._guide.class_names == model.class_names)
        return self._by_scores(model, clouds, goal, threat, _along_surface(downhill, surface_normals(clouds)))

    def _by_gradients(self, model: Classifier, clouds: Clouds, goal: Goal, threat: Threat) -> Clouds:
        xyz, active = clouds.xyz.clone(), list(range(len(clouds)))
        for step in range(self.steps):
            moved, aim = clouds.with_xyz(xyz).select(active), goal.select(active)
            points = moved.xyz.detach().requires_grad_()
            logits = model(moved.with_xyz(points))
            # A random model's first answer may be wrong by chance, so every cloud takes one step.
            going = ~aim.reached(logits) | (step == 0)
            if not going.any():
                break
            (downhill,) = torch.autograd.grad(-aim.margin(logits).sum(), points)
            along = _along_surface(downhill, surface_normals(moved, estimate=step > 0)) * going[:, None, None]
            size = points.shape[1]
            clean = clouds.xyz[active, :size]
            shifts = (
                points.detach() - clean + self.step_size * math.sqrt(3072) * unit(along, whole_cloud=True)
            )
            shifts = bounded(shifts.clamp(-self.budget, self.budget), threat.bound, threat.radius)
            xyz[active, :size] = clean + shifts
            active = [row for row, goes in zip(active, going.tolist(), strict=True) if goes or model.random]
        return clouds.with_xyz(xyz)

    @torch.no_grad()
    def _by_scores(
        self, model: Classifier, clouds: Clouds, goal: Goal, threat: Threat, along: Tensor
    ) -> Clouds:
        """Try each point once, the steepest first: one way and, if that does not help, the other."""
        steepness, shifts = along.norm(dim=-1) * clouds.mask, torch.zeros_like(along)
        order, counts = best_first(steepness, clouds.mask), (steepness > 0).sum(1)
        margins, most = goal.margin(model(clouds)), most_points(clouds, threat)
        tries, moved = torch.zeros_like(counts), torch.zeros_like(counts)  # two tries for each point
        unbroken = torch.ones_like(counts, dtype=torch.bool)
        while active := (unbroken & (tries < 2 * counts) & (moved < most)).nonzero()[:, 0].tolist():
            rows, back = order[active, tries[active] // 2], tries[active] % 2
            tried, slide = shifts[active], self.slide * unit(along[active, rows][:, None])[:, 0]
            tried[range(len(active)), rows] = slide * (1 - 2 * back[:, None])
            tried, xyz, aim = (
                bounded(tried, threat.bound, threat.radius),
                clouds.xyz.clone(),
                goal.select(active),
            )
            xyz[active] += tried
            logits = model(clouds.with_xyz(xyz).select(active))
            helps = aim.margin(logits) < margins[active]
            shifts[active] = tried.where(helps[:, None, None], shifts[active])
            margins[active] = margins[active].minimum(aim.margin(logits))
            unbroken[active] = ~(helps & aim.reached(logits))
            tries[active] += 1 + helps * (1 - back)
            moved[active] += helps
        return clouds.with_xyz(clouds.xyz + shifts)


def _borrowed_gradient(surrogate: Classifier, clouds: Clouds, goal: Goal, same_classes: bool) -> Tensor:
    """The way down the surrogate's margin. With other classes than the victim, that of its own answer."""
    xyz = clouds.xyz.detach().requires_grad_()
    logits = copy.deepcopy(surrogate).to(xyz)(clouds.with_xyz(xyz))
    goal = goal if same_classes and surrogate.class_names else Goal(logits.argmax(1))
    return torch.autograd.grad(-goal.margin(logits).sum(), xyz)[0]


def _along_surface(vectors: Tensor, normals: Tensor) -> Tensor:
    return vectors - (vectors * normals).sum(-1, keepdim=True) * normals
