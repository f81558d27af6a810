"""The loss that a search follows, and when it counts as a success."""

import torch
from torch import Tensor

from pcrobust import Classifier, Clouds, Goal
from pcrobust.attacks import SAFE_MARGIN, Best

# Of the maximum over rival classes, in standard deviations of the clean logits. Pushing several rivals at
# once finds the one that gives way most, which is often not the nearest.
TEMPERATURE = 0.3
# A random model's margin has to be this many of its own standard deviations below zero: over
# hundreds of steps, some draws are lucky.
_CAUTION, _NOISE_DRAWS = 4, 8


class Aim:
    """It does not depend on the scale of the logits."""

    def __init__(self, model: Classifier, clean: Clouds, goal: Goal, prices_points: bool) -> None:
        self.model, self.goal = model, goal
        self.prices_points = prices_points
        with torch.no_grad():
            draws = [model(clean) for _ in range(_NOISE_DRAWS if model.random else 1)]
        noise = torch.stack([goal.margin(logits) for logits in draws]).std(0, correction=0)
        self._needed = SAFE_MARGIN + _CAUTION * noise
        self.latest_logits = logits = draws[0]
        self._scale = TEMPERATURE * logits.nan_to_num(neginf=0).std(1, keepdim=True).clamp(min=1e-12)
        self._is_label = torch.zeros_like(logits, dtype=torch.bool).scatter(1, goal.labels[:, None], True)
        self._avoided = torch.zeros_like(self._is_label)
        self.clean_margins = goal.margin(logits)

    def select(self, clean: Clouds, rows: list[int]) -> Aim:
        """For some of the `clean` clouds that it was made for."""
        if len(rows) == len(clean):
            return self
        return Aim(self.model, clean.select(rows), self.goal.select(rows), self.prices_points)

    def avoid_rival(self, logits: Tensor) -> None:
        """So that the next search tries another class than these favour. When none is left, all return."""
        if self.goal.target is None:
            rival = logits.masked_fill(self._avoided | self._is_label, -torch.inf).argmax(1, keepdim=True)
            self._avoided = self._avoided.scatter(1, rival, True) & ~self._is_label
            self._avoided &= ~(self._avoided | self._is_label).all(1, keepdim=True)

    def allow_all_rivals(self) -> None:
        self._avoided = torch.zeros_like(self._avoided)

    def in_logits(self, loss_change: Tensor) -> Tensor:
        return loss_change * self._scale[:, 0]

    def scores(self, logits: Tensor, rows: list[int]) -> tuple[Tensor, Tensor]:
        """The losses and margins of any clouds, which are forms of the clean ones at `rows`."""
        goal = self.goal.select(rows)
        return goal.log_odds(logits / self._scale[rows]), goal.margin(logits.detach()) + self._needed[rows]

    def loss_and_margins(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """(B,) each. A margin is negative once the success is safe."""
        self.latest_logits = logits.detach()
        loss = self.goal.log_odds((logits / self._scale).masked_fill(self._avoided, -torch.inf))
        return loss, self.goal.margin(self.latest_logits) + self._needed

    @torch.no_grad()
    def confirms(self, best: Best) -> bool:
        """Whether the model itself gives the margins that the search went by."""
        error = (self.loss_and_margins(self.model(best.clouds))[1] - best.margins).abs()
        return bool((error <= 0.1 * self._scale[:, 0])[best.margins.isfinite()].all())
