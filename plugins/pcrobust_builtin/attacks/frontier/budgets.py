"""What a search may spend on each cloud: a number of `slots` and a `radius`, each (B,)."""

import torch
from torch import Tensor

from pcrobust import Clouds

FIRST_SLOTS = 8
FIRST_RADIUS, LARGEST_RADIUS = 0.2, 4.0


class FewestPoints:
    def __init__(self, clean: Clouds, radius: float, most: Tensor) -> None:
        self.radius = clean.xyz.new_full((len(clean),), radius)
        self.slots = torch.full_like(clean.lengths, FIRST_SLOTS)
        self._most = most  # fewer than in any success

    def cost(self, points: Tensor) -> Tensor:
        return points

    def tighten(self, succeeds: Tensor, count: Tensor) -> None:
        self._most = self._most.minimum((count - 1).clamp(min=1)).where(succeeds, self._most)
        self.slots = self.slots.minimum(self._most - count // 8).clamp(min=1).where(succeeds, self.slots)

    def loosen(self) -> None:
        halfway = (self.slots + self._most + 1) // 2
        self.slots = self._most.minimum(halfway).minimum(self.slots + 1 + self.slots // 2)


class LeastDistance:
    def __init__(self, clean: Clouds, most: Tensor) -> None:
        self.radius = clean.xyz.new_full((len(clean),), FIRST_RADIUS)
        self.slots = most
        self._largest = torch.full_like(self.radius, LARGEST_RADIUS)  # less than in any success

    def cost(self, points: Tensor) -> Tensor:
        return self.radius

    def tighten(self, succeeds: Tensor, count: Tensor) -> None:
        self._largest = (0.99 * self.radius).where(succeeds, self._largest)
        self.radius = (0.92 * self.radius).where(succeeds, self.radius)

    def loosen(self) -> None:
        growth = torch.where(self._largest < LARGEST_RADIUS, 1.03, 1.2)
        self.radius = self._largest.minimum(growth * self.radius)
