"""The search for a few points to add or move."""

import itertools
import math

from pcrobust import CloudRandom, Clouds, Threat
from pcrobust.attacks import Best, Slots, most_points, unit
from pcrobust_builtin.attacks.frontier.aim import Aim
from pcrobust_builtin.attacks.frontier.budgets import FewestPoints, LeastDistance
from pcrobust_builtin.attacks.frontier.spares import Spares
from pcrobust_builtin.attacks.frontier.swaps import Swaps

EXPLORING = 0.85  # the share of a search in which it looks for better points
FRESH_STEPS, REFINING_STEPS = (0.35, 0.08), (0.15, 0.03)  # the first and the last, in radii
# Where the margin jumps, long steps do better: momentum averages the gradient over a wide region.
STRIDES = 1.5, 0.25
MOMENTUM = 0.7
# A network of neighbourhoods can be weaker near the surface than far from it, so later searches look there.
RUNGS = (math.inf, 0.13, 0.22)


class Placing:
    """Searches with points in groups of `group`. Every step is offered to `best`."""

    def __init__(
        self, aim: Aim, clean: Clouds, threat: Threat, group: int, random: CloudRandom, best: Best
    ) -> None:
        self._aim, self._best = aim, best
        self._most = most = (most_points(clean, threat) // group).clamp(min=1)
        self._budget = (
            FewestPoints(clean, threat.radius, most) if threat.radius else LeastDistance(clean, most)
        )
        self._finder = Swaps(aim, clean, random) if aim.prices_points and group == 1 else Spares(aim, random)
        self._rungs = itertools.cycle([math.inf] if aim.prices_points else RUNGS)
        self._empty = Slots(clean, threat, 1, group)
        self._leader = self._empty.copy()

    def search_afresh(self, steps: int) -> None:
        self._budget.restart(next(self._rungs))
        self._search(self._empty.copy(), steps, *FRESH_STEPS)

    def stride(self, steps: int) -> None:
        self._search(self._empty.copy(), steps, *STRIDES)

    def refine(self, steps: int) -> None:
        """Go on from each cloud's best result."""
        self._budget.restart()
        self._search(self._leader.copy(), steps, *REFINING_STEPS)

    def _search(self, slots: Slots, steps: int, first_size: float, last_size: float) -> None:
        budget = self._budget
        for step in range(steps):
            points, offsets = slots.points_within(budget.radius)
            margins, uphill = self._finder.measure(slots, points, offsets)

            count = slots.used.sum(1)
            allowed = (count <= self._most) & (count > 0)
            cost = budget.cost(count * slots.group, margins)
            improved = self._best.offer(slots.applied(slots.clean.xyz, points), allowed, cost, margins)
            self._leader.adopt(slots, improved)
            budget.update(allowed, count, margins, self._aim.in_logits((uphill * offsets).sum((1, 2))))

            slots.velocity = MOMENTUM * slots.velocity + unit(uphill.unflatten(1, (-1, slots.group)).sum(2))
            size = last_size + (first_size - last_size) * (1 + math.cos(math.pi * step / steps)) / 2
            slots.places = slots.places + size * budget.radius[:, None, None] * unit(slots.velocity)
            self._finder.renew(slots, budget, step, size if step < EXPLORING * steps else 0)
