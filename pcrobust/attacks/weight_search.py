"""Adam on a goal plus a weighted distance, with a bisection of each cloud's weight."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from pcrobust.attacks.goal import Goal
from pcrobust.clouds import Clouds
from pcrobust.models.classifier import Classifier


@dataclass(frozen=True)
class WeightSearch:
    """Finds the smallest distance that succeeds: `rounds` runs of Adam, with a bisection of its weight."""

    rounds: int
    steps: int
    learning_rate: float
    first_weight: float
    highest_weight: float  # if it is infinite, the weight doubles until a round fails

    def run(
        self,
        model: Classifier,
        goal: Goal,
        loss: Callable[[Tensor], Tensor],
        start: Callable[[], Tensor],
        build: Callable[[Tensor], tuple[Clouds, Tensor]],
        confine: Callable[[Tensor], Tensor] | None = None,
    ) -> Clouds:
        """Minimise `loss(logits) + weight * distance` over variables (B, K, C), from `start()` in each round.

        `build` makes the clouds and their distances (B,) from the variables. The result is the successful
        iterate with the least distance, or the last iterate where none succeeded. After each step, `confine`
        brings the variables back within their limits.
        """
        best = start()
        least = best.new_full((len(best),), torch.inf)
        low, weight, high = (torch.full_like(least, w) for w in (0, self.first_weight, self.highest_weight))
        for _ in range(self.rounds):
            variables = start().clone().requires_grad_()
            optimiser = torch.optim.Adam([variables], lr=self.learning_rate, fused=True)
            succeeded = torch.zeros_like(least, dtype=torch.bool)
            for step in range(self.steps + 1):
                clouds, distance = build(variables)
                logits = model(clouds)
                reached = goal.reached(logits)
                succeeded |= reached
                better = reached & (distance < least)
                least = distance.detach().where(better, least)
                best = variables.detach().where((better | least.isinf())[:, None, None], best)
                if step < self.steps:
                    optimiser.zero_grad()
                    (loss(logits) + weight * distance).sum().backward()
                    optimiser.step()
                    if confine:
                        variables.detach().copy_(confine(variables.detach()))
            low, high = weight.where(succeeded, low), high.where(succeeded, weight)
            weight = ((low + high) / 2).where(high.isfinite(), 2 * weight)
        return build(best)[0]
