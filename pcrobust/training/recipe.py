"""How a network is trained."""

import math

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from pcrobust.settings import Settings


class Recipe(Settings):
    """AdamW under a one-cycle schedule, on few points at first and on all of them at the end."""

    epochs: PositiveInt = 60
    """Passes over the training clouds."""
    points: int = Field(1024, ge=8)
    """Points per cloud in the last 5% of epochs. The 10% before use half, and the rest a quarter."""
    batch_size: int = Field(32, ge=2)
    """Clouds per update."""
    learning_rate: PositiveFloat = 1.5e-3
    """The peak of the schedule."""
    weight_decay: NonNegativeFloat = 0.05
    """AdamW's decoupled decay."""
    rotate: bool = True
    """Whether to turn each cloud about y by a random angle."""
    scale: float = Field(1.15, ge=1)
    """Each axis is stretched by a random factor between 1/scale and scale."""
    shift: NonNegativeFloat = 0.05
    """Each cloud is shifted by up to this much along each axis."""

    def points_in(self, epoch: int) -> int:
        """Most of the learning needs only the rough shape, which costs a quarter as much."""
        left = self.epochs - epoch
        if left <= math.ceil(0.05 * self.epochs):
            return self.points
        return self.points // (2 if left <= math.ceil(0.15 * self.epochs) else 4)

    def augment(self, points: Tensor) -> Tensor:
        """A random variant of `points` (B, N, 3 + C). Extra channels are left alone."""
        count = len(points)
        stretch = self.scale ** (2 * torch.rand(count, 1, 3) - 1)
        x, y, z = (points[..., :3] * stretch).unbind(-1)
        angle = 2 * math.pi * torch.rand(count, 1) * self.rotate
        turned = torch.stack([x * angle.cos() + z * angle.sin(), y, z * angle.cos() - x * angle.sin()], -1)
        return torch.cat([turned + self.shift * (2 * torch.rand(count, 1, 3) - 1), points[..., 3:]], -1)
