"""How a network is trained."""

import math
from typing import Any, Literal, Self

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from pcrobust.geometry.normals import with_normals_mapped
from pcrobust.support.settings import Settings


class Recipe(Settings):
    """The defaults are a short recipe: few points at first, and all of them at the end."""

    fine_tune: bool = False
    """Start from the network's weights, given or shipped, and not from random ones."""
    epochs: PositiveInt = 60
    """Passes over the training clouds."""
    points: int = Field(default=1024, ge=8)
    """Random points per cloud at the end of training. Unless it is set, the dataset's size, up to 2,048."""
    half_from: float = Field(default=0.85, ge=0, lt=1)
    """The share of updates that use a quarter of `points`. Later ones use half."""
    full_from: float = Field(default=0.95, ge=0, lt=1)
    """The share of updates after which all `points` are used."""
    batch_size: int = Field(default=32, ge=2)
    """Clouds per update."""
    optimiser: Literal["adamw", "adam", "sgd"] = "adamw"
    """`sgd` has momentum 0.9."""
    learning_rate: PositiveFloat = 1.5e-3
    """The highest rate of the schedule."""
    schedule: Literal["one_cycle", "cosine", "step"] = "one_cycle"
    """`cosine` and `step` stop falling at 1% of `learning_rate`."""
    step_factor: float = Field(default=0.7, gt=0, le=1)
    """What the `step` schedule multiplies the rate by."""
    step_epochs: PositiveFloat = 20
    """Epochs between those steps."""
    weight_decay: NonNegativeFloat = 0.05
    """Decoupled for `adamw`; added to the gradient for `adam` and `sgd`."""
    label_smoothing: float = Field(default=0, ge=0, lt=1)
    """The share of the target that is spread over all classes."""
    mixed_precision: bool = False
    """Multiply in bfloat16. It is faster only on hardware that has bfloat16 instructions."""
    rotate: bool = True
    """Whether to turn each cloud about y by a random angle."""
    scale: float = Field(default=1.15, ge=1)
    """Each axis is stretched by a random factor between 1/scale and scale."""
    shift: NonNegativeFloat = 0.05
    """Each cloud is shifted by up to this much along each axis."""
    jitter: NonNegativeFloat = 0
    """The standard deviation of the noise on each coordinate, which is clipped at 5 times this."""
    point_dropout: float = Field(default=0, ge=0, lt=1)
    """Up to this share of each cloud's points become copies of its first."""

    def changed(self, **changes: Any) -> Self:
        return self.model_validate(self.model_dump(exclude_unset=True) | changes)

    def points_at(self, progress: float) -> int:
        """Most of the learning needs only the rough shape, which costs a quarter as much."""
        if progress >= self.full_from:
            return self.points
        return self.points // (2 if progress >= self.half_from else 4)

    def augment(self, points: Tensor) -> Tensor:
        """A random variant of `points` (B, N, 3 + C). Normals turn and stretch with it."""
        count = len(points)
        stretch = self.scale ** (2 * torch.rand(count, 1, 3) - 1)
        angle = 2 * math.pi * torch.rand(count, 1) * self.rotate

        def mapped(vectors: Tensor) -> Tensor:
            x, y, z = (vectors * stretch).unbind(-1)
            return torch.stack([x * angle.cos() + z * angle.sin(), y, z * angle.cos() - x * angle.sin()], -1)

        xyz = mapped(points[..., :3])
        xyz += self.shift * (2 * torch.rand(count, 1, 3) - 1)
        if self.jitter:
            xyz += self.jitter * torch.randn_like(xyz).clamp(-5, 5)
        points = with_normals_mapped(torch.cat([xyz, points[..., 3:]], -1), mapped(torch.eye(3)).mT)
        if self.point_dropout:
            dropped = torch.rand_like(xyz[..., :1]) < self.point_dropout * torch.rand(count, 1, 1)
            points = points[:, :1].where(dropped, points)
        return points
