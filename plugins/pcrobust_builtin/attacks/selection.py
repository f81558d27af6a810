"""Attacks that rank the points, then move, copy or drop them in that order until the goal is reached."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Self

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from pcrobust import Classifier, CloudRandom, Clouds, Goal, TargetableAttack, Threat
from pcrobust.clouds import true_rows
from pcrobust.nn.kernels import take_rows
from pcrobust.threat import Mode
from pcrobust_builtin.attacks.gradients import capped, top_rows, unit

DEFAULT_CAP = 0.05


@dataclass(frozen=True)
class Edits:
    """Clean clouds, the points chosen in each (B, N), and their shifts (B, N, 3)."""

    clean: Clouds
    mode: Mode
    chosen: Tensor
    shifts: Tensor

    def select(self, indices: list[int]) -> Self:
        return type(self)(self.clean.select(indices), self.mode, self.chosen[indices], self.shifts[indices])

    def applied(self) -> Clouds:
        if self.mode == "drop":
            return self.clean.keep(~self.chosen)
        moved = self.clean.xyz + self.shifts
        if self.mode == "move":
            return self.clean.with_xyz(moved)
        rows, present = true_rows(self.chosen)
        return self.clean.append(take_rows(moved, rows), present)

    def on_clean_rows(self, values: Tensor) -> Tensor:
        """`values` (B, N') for the points of `applied()`, as (B, N). Dropped points and padding get any."""
        kept = self.clean.mask & ~self.chosen if self.mode == "drop" else self.clean.mask
        return values.gather(1, (kept.cumsum(1) - 1).clamp(min=0))


def most_points(clouds: Clouds, threat: Threat) -> Tensor:
    """(B,): how many points may be chosen. A cloud keeps at least one."""
    return (clouds.lengths - int(threat.mode == "drop")).clamp(max=threat.points or clouds.xyz.shape[1])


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
        edits = Edits(clouds, threat.mode, torch.zeros_like(clouds.mask), torch.zeros_like(clouds.xyz))
        shuffled = random.uniform(clouds.xyz.shape[1]).argsort(1)
        active = list(range(len(clouds)))
        while active:
            part, aim = edits.select(active), goal.select(active)
            self._choose(model, part, aim, shuffled[active], most[active])
            for _ in range(self.steps if threat.mode != "drop" else 0):
                _push(model, part, aim, cap)
            edits.chosen[active], edits.shifts[active] = part.chosen, part.shifts
            done = part.chosen.sum(1) >= most[active]
            if self.stop_early:
                with torch.no_grad():
                    done |= aim.reached(model(part.applied()))
            active = [index for index, finished in zip(active, done.tolist(), strict=True) if not finished]
        return edits.applied()

    def _choose(self, model: Classifier, edits: Edits, goal: Goal, shuffled: Tensor, most: Tensor) -> None:
        scores = edits.on_clean_rows(self.scores(model, edits.applied(), goal))
        free = edits.clean.mask & ~edits.chosen
        count = min(self.per_round, free.shape[1])
        rows = shuffled.gather(1, top_rows(scores.gather(1, shuffled), free.gather(1, shuffled), count))
        allowed = torch.arange(count, device=rows.device) < (most - edits.chosen.sum(1))[:, None]
        edits.chosen.scatter_(1, rows.where(allowed, rows[:, :1]), True)


def _push(model: Classifier, edits: Edits, goal: Goal, cap: float) -> None:
    xyz, shifts = edits.clean.xyz.clone().requires_grad_(), edits.shifts.clone().requires_grad_()
    logits = model(Edits(edits.clean.with_xyz(xyz), edits.mode, edits.chosen, shifts).applied())
    with_source, alone = torch.autograd.grad(-goal.log_odds(logits).sum(), (xyz, shifts))
    # A fresh copy ties with its source, and a pool may give all their gradient to the source.
    direction = with_source.where((edits.shifts == 0).all(-1, keepdim=True), alone)
    edits.shifts.copy_(capped(edits.shifts + cap / 2 * unit(direction) * edits.chosen[..., None], cap))
