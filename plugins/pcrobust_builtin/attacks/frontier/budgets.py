"""What a search may spend on each cloud: a number of `slots` and a `radius`, each (B,)."""

import math

import torch
from torch import Tensor

from pcrobust import Clouds

FIRST_SLOTS = 8
FIRST_RADIUS, LARGEST_RADIUS = 0.2, 4.0


class FewestPoints:
    def __init__(self, clean: Clouds, radius: float, most: Tensor) -> None:
        self.radius = clean.xyz.new_full((len(clean),), radius)
        self.slots = most.clamp(max=FIRST_SLOTS)
        self._most = self._fewest = most  # fewer than in this search's successes; as few as in any
        self._shortfall = torch.zeros_like(self.radius)

    def cost(self, count: Tensor, margins: Tensor) -> Tensor:
        return count + margins.sigmoid()  # of two with as many points, the safer can spare one sooner

    def update(self, allowed: Tensor, count: Tensor, margins: Tensor, slope: Tensor) -> None:
        succeeds = allowed & (margins < 0)
        self._shortfall = (margins / slope.clamp(min=1e-12)).clamp(0, 0.5)
        self._fewest = self._fewest.minimum(count).where(succeeds, self._fewest)
        self._most = self._most.minimum((count - 1).clamp(min=1)).where(succeeds, self._most)
        self.slots = self.slots.minimum(self._most - count // 8).clamp(min=1).where(succeeds, self.slots)

    def loosen(self) -> None:
        halfway = (self.slots + self._most + 1) // 2
        self.slots = self._most.minimum(halfway).minimum(
            self.slots + 1 + (self._shortfall * self.slots).long()
        )

    def restart(self, rung: float = math.inf) -> None:
        """Allow what the best success took."""
        self.slots = self._fewest.where(self._most < self._fewest, self.slots)
        self._most = self._fewest


class LeastDistance:
    def __init__(self, clean: Clouds, most: Tensor) -> None:
        self.radius = clean.xyz.new_full((len(clean),), FIRST_RADIUS)
        self.slots = most
        self._least = torch.full_like(self.radius, torch.inf)
        self._ceiling = torch.full_like(self.radius, LARGEST_RADIUS)

    def cost(self, count: Tensor, margins: Tensor) -> Tensor:
        return self.radius

    def update(self, allowed: Tensor, count: Tensor, margins: Tensor, slope: Tensor) -> None:
        """A damped Newton step to just past the boundary. `slope` is the margin's fall per log radius."""
        self._least = self._least.minimum(self.radius).where(allowed & (margins < 0), self._least)
        change = (0.7 * (margins / slope.clamp(min=1e-12) + 0.004)).clamp(-0.2, 0.1)
        self.radius = (self.radius * (change * allowed).exp().to(self.radius.dtype)).minimum(self._ceiling)

    def loosen(self) -> None:
        pass

    def restart(self, rung: float = math.inf) -> None:
        """Go back to the least radius so far. If that is well above `rung`, stay within `rung` instead."""
        radius = self._least.where(self._least.isfinite(), self.radius)
        self._ceiling = torch.where(radius > 1.3 * rung, rung, LARGEST_RADIUS).to(radius)
        self.radius = radius.minimum(self._ceiling)


Budget = FewestPoints | LeastDistance
