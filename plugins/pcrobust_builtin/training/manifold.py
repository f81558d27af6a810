"""Manifold Adversarial Learning (Huang, Chen and Fang, ECCV 2022), from Algorithm 1 of its supplement."""

import math

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor
from torch.nn import functional

from pcrobust import Classifier, Goal, Learner, Samples, Validation
from pcrobust.attacks import (
    exponential,
    geodesic_distance,
    projected_gradient,
    random_vectors,
    rotated,
    turned,
)
from pcrobust_builtin.training.memory import Memory
from pcrobust_builtin.training.meta_learning import MetaScheme
from pcrobust_builtin.training.thinning import THINNINGS, thinned


class Manifold(MetaScheme):
    """Meta-learning over random rotations, with a memory of adversarial ones."""

    name = "manifold"

    angle: float = Field(180, gt=0, le=180)
    """The largest random rotation, in degrees. 180 is every rotation alike."""
    thinning: bool = False
    """Whether each task also applies a random transformation of `metasets`."""
    memory: NonNegativeInt = 512
    """The most adversarial clouds to keep. 0 makes none."""
    admitted: PositiveInt = 16
    """How many of each update's adversarial clouds enter the memory (N)."""
    steps: PositiveInt = 2
    """Retractions that make an adversarial cloud."""
    step_angle: float = Field(15, gt=0, le=90)
    """The size of each, in degrees."""
    stop_below: NonNegativeFloat = 0.05
    """Training ends early once the validation loss is below this (epsilon)."""

    @property
    def cost(self) -> float:
        return 2 * super().cost + self.steps / 2 if self.memory else super().cost

    def loss(self, learner: Learner, samples: Samples) -> Tensor:
        memory, losses = Memory(learner.state, self.memory, learner.points), []
        # A memory smaller than a batch would otherwise never be used.
        replayed = min(len(samples), self.memory)
        for _ in range(self.tasks):
            points, labels = learner.batch(thinned(samples, self._thinning()) if self.thinning else samples)
            task = points, labels = self._turned(points), labels
            if 0 < replayed <= len(memory):
                old_points, old_labels = (part.to(learner.device) for part in memory.draw(replayed))
                task = torch.cat([points, old_points]), torch.cat([labels, old_labels])
            losses.append(self.task_loss(learner, *task))
        if self.memory:
            with learner.frozen() as network:
                rotations, harm = self.worst_rotations(network, points, labels)
            worth = harm * geodesic_distance(points[..., :3], rotations)
            memory.admit(turned(points, rotations), labels, worth, self.admitted)
        return torch.stack(losses).sum()

    def worst_rotations(self, network: Classifier, points: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Per cloud, the retraction with the highest cross-entropy: its rotation (B, 3, 3), and that loss."""
        best = rotations = exponential(points.new_zeros(len(points), 3))
        highest, goal = points.new_full((len(points),), -torch.inf), Goal(labels)
        for step in range(self.steps + 1):
            current = turned(points, rotations).requires_grad_(step < self.steps)
            logits = network(current)
            if step:
                losses = -goal.cross_entropy(logits.detach())
                best, highest = (
                    rotations.where((losses > highest)[:, None, None], best),
                    highest.maximum(losses),
                )
            if step < self.steps:
                (gradient,) = torch.autograd.grad(-goal.log_odds(logits).sum(), current)
                direction = projected_gradient(current.detach()[..., :3], gradient[..., :3])
                turn = math.radians(self.step_angle) * functional.normalize(direction, eps=1e-30)
                rotations = exponential(turn) @ rotations
        return best, highest

    def after_epoch(self, learner: Learner) -> Validation:
        loss = learner.validation_loss(
            lambda cloud: self._turned(THINNINGS[self._thinning()](cloud)[None])[0]
        )
        return Validation(loss, stop=loss < self.stop_below)

    def _turned(self, points: Tensor) -> Tensor:
        # One rotation per cloud: batch norm would learn to undo one that the whole batch shared.
        return rotated(points, random_vectors(len(points), self.angle).to(points.device))

    def _thinning(self) -> int:
        return int(torch.randint(len(THINNINGS), ())) if self.thinning else 0
