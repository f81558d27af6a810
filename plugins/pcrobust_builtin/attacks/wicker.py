"""The point selections of Wicker and Kwiatkowska (CVPR 2019), and their iterative salience occlusion."""

from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor

from pcrobust import Classifier, CloudRandom, Clouds, Goal, Threat
from pcrobust.attacks import Selection, most_points, neighbour_distances
from pcrobust_builtin.attacks.selection import SelectionAttack


class Wicker(SelectionAttack):
    """Chooses the model's critical points, or points at random."""

    name = "wicker"

    rank: Literal["critical", "random"] = "critical"
    """The points that win a pooled channel, the most isolated first; or any points."""
    queries: PositiveInt = 1000
    """When dropping critical points: the most single points to try."""

    @property
    def needs(self) -> frozenset[str]:
        return frozenset({"critical_points"} if self.rank == "critical" else ())

    def scores(self, model: Classifier, clouds: Clouds, goal: Goal) -> Tensor:
        if self.rank == "random":
            return torch.zeros_like(clouds.xyz[..., 0])
        return (model.critical_points(clouds) > 0) * (1 + neighbour_distances(clouds, 1)[..., 0])

    def run(
        self, model: Classifier, clouds: Clouds, labels: Tensor, threat: Threat, random: CloudRandom
    ) -> Clouds:
        if threat.mode != "drop" or self.rank == "random":
            return super().run(model, clouds, labels, threat, random)
        selection = Selection(clouds, "drop", torch.zeros_like(clouds.mask), torch.zeros_like(clouds.xyz))
        goal = self.goal(model, labels)
        with torch.no_grad():
            reached = self._occlude(model, selection, goal, most_points(clouds, threat))
            if self.stop_early:
                _restore_what_is_not_needed(model, selection, goal, reached)
        return selection.applied()

    def _occlude(self, model: Classifier, selection: Selection, goal: Goal, most: Tensor) -> Tensor:
        """Drop critical points one at a time, undoing each drop that does harm. (B,): where it succeeded."""
        odds = goal.log_odds(model(selection.clean))
        queue = torch.zeros_like(selection.shifts[..., 0])  # the scores of the points still to try
        reached, stuck = (torch.zeros_like(odds, dtype=torch.bool) for _ in range(2))
        counts_at_refill = torch.full_like(most, -1)
        for _ in range(self.queries):
            counts = selection.chosen.sum(1)
            going = ~(reached & self.stop_early) & (counts < most)
            if not (active := _indices(going)):
                break
            if empty := _indices(going & (queue.amax(1) == 0)):
                part = selection.select(empty)
                scores = part.on_clean_rows(self.scores(model, part.applied(), goal.select(empty)))
                queue[empty] = scores * (part.clean.mask & ~part.chosen)
                # After a whole pass without a drop, the same pass would repeat for ever.
                stuck[empty], counts_at_refill[empty] = (
                    counts[empty] == counts_at_refill[empty],
                    counts[empty],
                )
            rows = queue[active].argmax(1)
            queue[active, rows], selection.chosen[active, rows] = 0, True
            logits, aim = model(selection.select(active).applied()), goal.select(active)
            kept = (aim.log_odds(logits) <= odds[active]) | aim.reached(logits) | stuck[active]
            selection.chosen[active, rows], stuck[active] = kept, False
            odds[active] = aim.log_odds(logits).where(kept, odds[active])
            reached[active] = aim.reached(logits).where(kept, reached[active])
        return reached


def _restore_what_is_not_needed(model: Classifier, selection: Selection, goal: Goal, reached: Tensor) -> None:
    untried = selection.chosen & reached[:, None]
    while active := _indices(untried.any(1)):
        rows = untried[active].int().argmax(1)
        untried[active, rows] = selection.chosen[active, rows] = False
        selection.chosen[active, rows] = ~goal.select(active).reached(
            model(selection.select(active).applied())
        )


def _indices(flags: Tensor) -> list[int]:
    return flags.nonzero()[:, 0].tolist()
