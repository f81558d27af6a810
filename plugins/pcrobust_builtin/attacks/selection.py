"""Attacks that rank the points, then move, copy or drop them in that order until the goal is reached."""

from abc import abstractmethod

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from pcrobust import Classifier, CloudRandom, Clouds, Goal, TargetableAttack, Threat
from pcrobust.attacks import Selection, capped, most_points, top_rows, unit

DEFAULT_CAP = 0.05


class SelectionAttack(TargetableAttack):
    modes = ("move", "add", "drop")
    keeps_limits = False  # only the hole that dropping leaves can exceed the threat

    per_round: PositiveInt = 10
    """How many points are chosen before the ranking is made again."""
    steps: PositiveInt = 2
    """In move and add mode, gradient steps per round on all chosen points, each of half the cap."""
    cap: PositiveFloat | None = None
    """The longest shift. Default: the threat's radius, or else 0.05."""
    stop_early: bool = True
    """Whether to stop at the first success, or to go on to the threat's number of points."""

    @property
    def model_calls(self) -> int:
        return 50 * (self.steps + 1)

    @abstractmethod
    def scores(self, model: Classifier, clouds: Clouds, goal: Goal) -> Tensor:
        """(B, N): the highest is chosen first. Ties are broken at random."""

    def run(
        self, model: Classifier, clouds: Clouds, labels: Tensor, threat: Threat, random: CloudRandom
    ) -> Clouds:
        goal, most = self.goal(model, labels), most_points(clouds, threat)
        cap = min(self.cap or threat.radius or DEFAULT_CAP, threat.radius or torch.inf)
        selection = Selection(
            clouds, threat.mode, torch.zeros_like(clouds.mask), torch.zeros_like(clouds.xyz)
        )
        shuffled = random.uniform(clouds.xyz.shape[1]).argsort(1)
        active = list(range(len(clouds)))
        while active:
            part, aim = selection.select(active), goal.select(active)
            self._choose(model, part, aim, shuffled[active], most[active])
            for _ in range(self.steps if threat.mode != "drop" else 0):
                _push(model, part, aim, cap)
            selection.chosen[active], selection.shifts[active] = part.chosen, part.shifts
            done = part.chosen.sum(1) >= most[active]
            if self.stop_early:
                with torch.no_grad():
                    done |= aim.reached(model(part.applied()))
            active = [index for index, finished in zip(active, done.tolist(), strict=True) if not finished]
        return selection.applied()

    def _choose(
        self, model: Classifier, selection: Selection, goal: Goal, shuffled: Tensor, most: Tensor
    ) -> None:
        scores = selection.on_clean_rows(self.scores(model, selection.applied(), goal))
        free = selection.clean.mask & ~selection.chosen
        count = min(self.per_round, free.shape[1])
        rows = shuffled.gather(1, top_rows(scores.gather(1, shuffled), free.gather(1, shuffled), count))
        allowed = torch.arange(count, device=rows.device) < (most - selection.chosen.sum(1))[:, None]
        selection.chosen.scatter_(1, rows.where(allowed, rows[:, :1]), True)


def _push(model: Classifier, selection: Selection, goal: Goal, cap: float) -> None:
    xyz, shifts = selection.clean.xyz.clone().requires_grad_(), selection.shifts.clone().requires_grad_()
    logits = model(
        Selection(selection.clean.with_xyz(xyz), selection.mode, selection.chosen, shifts).applied()
    )
    with_source, alone = torch.autograd.grad(-goal.log_odds(logits).sum(), (xyz, shifts))
    # A fresh copy ties with its source, and a pool may give all their gradient to the source.
    direction = with_source.where((selection.shifts == 0).all(-1, keepdim=True), alone)
    selection.shifts.copy_(
        capped(selection.shifts + cap / 2 * unit(direction) * selection.chosen[..., None], cap)
    )
