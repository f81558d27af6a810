"""Calling the model in only some steps, and following the margin's tangent in between."""

import torch
from torch import Tensor

from pcrobust import Classifier, Clouds, Goal
from pcrobust.attacks import SAFE_MARGIN
from pcrobust_builtin.attacks.minimal.iterates import Iterate, Iterates

EXACT_STEPS = 15  # the first ones, which move too fast for a tangent
CONFIRMING_STEPS = 50  # this often, the model sees the best success that the tangents promised


class Schedule:
    def __init__(self, steps: int, stride: int, keeps_best: bool) -> None:
        self.steps, self.keeps_best = steps, keeps_best
        self.calling = {*range(min(EXACT_STEPS, steps)), *range(steps, -1, -stride)}
        self.confirming = (
            range(steps, EXACT_STEPS, -CONFIRMING_STEPS) if stride > 1 and keeps_best else range(0)
        )
        self.model_calls = len(self.calling) + len(self.confirming)


class StridedMargins:
    """With a stride of 1 they are the model's own. `best` holds only successes that it has confirmed."""

    def __init__(self, model: Classifier, goal: Goal, iterates: Iterates, schedule: Schedule) -> None:
        self._model, self._goal, self._iterates, self._schedule = model, goal, iterates, schedule
        self.best, self._promised = BestShifts(iterates.clean), BestShifts(iterates.clean)
        self._tangent: Tangent | None = None

    def at(self, step: int, iterate: Iterate, cost: Tensor) -> Tensor:
        schedule = self._schedule
        if step in schedule.calling:
            margins = self._goal.margin(self._model(iterate.clouds))
            skips_next = step + 1 not in schedule.calling and step < schedule.steps
            self._tangent = Tangent(margins, iterate.shifts) if skips_next else None
        if self._tangent:
            margins = self._tangent.at(iterate.shifts)
        if schedule.keeps_best:
            record = self.best if step in schedule.calling else self._promised
            record.offer(iterate.shifts, cost, margins < -SAFE_MARGIN, iterate.within_threat)
        if step in schedule.confirming:
            self._confirm()
        return margins

    def _confirm(self) -> None:
        promised, self._promised = self._promised, BestShifts(self._iterates.clean)
        succeeds = self._goal.reached(self._model(self._iterates.result(promised.shifts)))
        self.best.offer(promised.shifts, promised.cost, succeeds, promised.within_threat)


class Tangent:
    """The plane that touches `margins` (B,) at `shifts` (B, N, 3), of which they are a function."""

    def __init__(self, margins: Tensor, shifts: Tensor) -> None:
        (self._slope,) = torch.autograd.grad(margins.sum(), shifts, retain_graph=True, materialize_grads=True)
        self._margins, self._shifts = margins.detach(), shifts.detach()

    def at(self, shifts: Tensor) -> Tensor:
        return self._margins + (self._slope * (shifts - self._shifts)).sum((1, 2))


class BestShifts:
    """Per cloud, the cheapest successful shifts. Those within the threat beat all others."""

    def __init__(self, clouds: Clouds) -> None:
        self.shifts = torch.zeros_like(clouds.xyz)
        self.cost = clouds.xyz.new_full((len(clouds),), torch.inf)
        self.within_threat = torch.zeros_like(self.cost, dtype=torch.bool)

    @torch.no_grad()
    def offer(self, shifts: Tensor, cost: Tensor, succeeds: Tensor, within_threat: Tensor) -> None:
        better = succeeds & torch.where(within_threat == self.within_threat, cost < self.cost, within_threat)
        self.shifts = torch.where(better[:, None, None], shifts, self.shifts)
        self.cost = torch.where(better, cost, self.cost)
        self.within_threat = torch.where(better, within_threat, self.within_threat)

    def shifts_or(self, fallback: Tensor) -> Tensor:
        return torch.where(self.cost.isfinite()[:, None, None], self.shifts, fallback)
