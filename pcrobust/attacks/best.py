"""Each cloud's best result so far."""

import torch
from torch import Tensor
from torch.nn import functional

from pcrobust.clouds import Clouds

_FAILURE = 1e6  # above the cost of any success


class Best:
    """The success with the lowest cost or, until there is one, the attempt with the lowest margin."""

    def __init__(self, clean: Clouds) -> None:
        self.clouds = clean
        self.cost = torch.full((len(clean),), torch.inf, dtype=torch.float64, device=clean.xyz.device)
        self.margins = self.cost.clone()

    def offer(self, clouds: Clouds, allowed: Tensor, cost: Tensor, margins: Tensor) -> Tensor:
        """All are (B,). A negative margin is a success. Returns which clouds are the new best."""
        cost = cost.double().where(margins < 0, _FAILURE + margins.double())
        better = allowed & (cost < self.cost)
        size = max(clouds.xyz.shape[1], self.clouds.xyz.shape[1])
        new, old = (
            functional.pad(c.points.detach(), (0, 0, 0, size - c.xyz.shape[1])) for c in (clouds, self.clouds)
        )
        points = new.where(better[:, None, None], old)
        extra = None if clouds.extra is None else points[..., 3:]
        self.clouds = Clouds(
            points[..., :3], clouds.lengths.where(better, self.clouds.lengths), clouds.ids, extra
        )
        self.cost, self.margins = cost.where(better, self.cost), margins.where(better, self.margins)
        return better
