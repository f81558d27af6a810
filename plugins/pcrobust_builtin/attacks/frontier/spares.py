"""Finding better points for any model: try spare ones for a few steps, and keep the most useful."""

import torch
from torch import Tensor

from pcrobust import CloudRandom
from pcrobust.attacks import Slots, unit
from pcrobust_builtin.attacks.frontier.aim import Aim
from pcrobust_builtin.attacks.frontier.budgets import Budget

CYCLE, TRIAL_STEPS = 4, 2
SPARE = 0.8  # the share of spare points, per radius of step size


class Spares:
    def __init__(self, aim: Aim, random: CloudRandom) -> None:
        self._aim, self._random = aim, random

    def measure(self, slots: Slots, points: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor]:
        """The margins, and the way uphill for each point. Updates the slots' usefulness."""
        xyz, points = slots.clean.xyz.detach().requires_grad_(), points.detach().requires_grad_()
        loss, margins = self._aim.loss_and_margins(self._aim.model(slots.applied(xyz, points)))
        self._on_clean, uphill = torch.autograd.grad(-loss.sum(), (xyz, points))
        # To first order, this is what the loss would lose if the point went back to the surface.
        gain = (uphill * offsets).sum(-1).unflatten(1, (-1, slots.group)).sum(2)
        slots.usefulness = slots.usefulness.where(slots.usefulness.isfinite(), gain).lerp(gain, 0.4)
        return margins, uphill

    def renew(self, slots: Slots, budget: Budget, step: int, boldness: float) -> None:
        """`boldness` is the step size, or 0 once the search only polishes the points that it has."""
        if step % CYCLE == 0:
            budget.loosen()
            wanted = budget.slots + (SPARE * boldness * (10 + budget.slots)).ceil().long()
            slots.widen(int(wanted.max()))
            slots.fill(wanted, *self._candidates(slots, budget.radius))
        elif step % CYCLE >= TRIAL_STEPS:
            slots.prune(budget.slots)

    def _candidates(self, slots: Slots, radius: Tensor) -> tuple[Tensor, Tensor]:
        """Each clean point's score as a seed, and where it would start: one radius along its gradient.

        The noise brings new seeds in each cycle, and gives points with no gradient a chance and a direction.
        """
        size, strength = slots.xyz.shape[1], self._on_clean.norm(dim=-1)
        gumbel = -(-self._random.uniform(size).clamp(min=1e-9).log()).log()
        scores = (strength + 0.005 * strength.amax(1, keepdim=True) + 1e-30).log() + 0.25 * gumbel
        direction = unit(unit(self._on_clean) + 0.2 * self._random.normal(size, 3))
        return scores, slots.xyz + radius[:, None, None] * direction
