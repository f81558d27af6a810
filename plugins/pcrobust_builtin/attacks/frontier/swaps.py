"""Finding better points where they meet only in max-pools: price hundreds, and swap the best in."""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from pcrobust import CloudRandom, Clouds
from pcrobust.attacks import (
    Pools,
    Slots,
    best_first,
    capped,
    nearest_rows,
    neighbour_distances,
    outward,
    ranks,
    take_rows,
    unit,
)
from pcrobust_builtin.attacks.frontier.aim import Aim
from pcrobust_builtin.attacks.frontier.budgets import Budget
from pcrobust_builtin.attacks.frontier.spares import CYCLE

CANDIDATES, FINALISTS = 256, 24
CLIMBS, CLIMB_SIZE = 2, 0.6  # each finalist's own gradient steps, in radii
SOFTNESS = 0.02


class Swaps:
    def __init__(self, aim: Aim, clean: Clouds, random: CloudRandom) -> None:
        self._aim, self._random, self._pools = aim, random, Pools(aim.model, clean)
        self._clean, self._outward = clean, outward(clean)

    @cached_property
    def _hole(self) -> Tensor:
        """(B, N): the gap that each point would leave, even if its nearest neighbour left too."""
        return neighbour_distances(self._clean, 2)[..., 1]

    def measure(self, slots: Slots, points: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor]:
        """The margins, and the way uphill for each point. Updates the slots' usefulness."""
        points, kept, rows = points.detach().requires_grad_(), slots.clean.mask, slots.seeds
        if slots.threat.mode == "move":
            kept = kept & ~slots.sources_taken()
        elif slots.clean.extra is not None:
            rows = nearest_rows(points, slots.xyz)
        loss, margins = self._aim.loss_and_margins(self._pools.logits(kept, points, rows, slots.used))
        uphill = self._pools.uphill(loss, points)
        slots.usefulness = self._pools.usefulness().to(slots.usefulness)
        return margins, uphill

    def renew(self, slots: Slots, budget: Budget, step: int, boldness: float) -> None:
        """`boldness` is the step size, or 0 once the search only polishes the points that it has."""
        slots.prune(budget.slots)
        if step % CYCLE == 0:
            budget.loosen()
            before = slots.used
            slots.prune(budget.slots - (1 + budget.slots // 6 if boldness else 0))
            if missing := int((budget.slots - slots.used.sum(1)).max()):
                candidates = self._candidates(slots, before & ~slots.used, budget.radius, missing)
                slots.widen(int(budget.slots.max()))
                slots.fill(budget.slots, *candidates)
        elif step % (2 * CYCLE) == CYCLE // 2 and slots.threat.mode == "move" and not slots.tethered:
            self._change_sources(slots, budget.radius)

    def _candidates(
        self, slots: Slots, leaving: Tensor, radius: Tensor, wanted: int
    ) -> tuple[Tensor, Tensor]:
        """Each clean point's score as a seed, and its place. The `leaving` slots compete to stay."""
        size, limit, maxima = slots.xyz.shape[1], radius[:, None, None], self._pools.maxima(slots.used)
        places = slots.xyz + limit * unit(1.5 * self._outward + self._random.normal(size, 3))
        own = slots.seeds.where(leaving, size)  # the others go to a spare row
        scores = functional.pad(self._random.uniform(size), (0, 1)).scatter(1, own, 1)[:, :size]
        places = functional.pad(places, (0, 0, 0, 1))
        places = places.scatter(1, own[..., None].expand(-1, -1, 3), slots.places)[:, :size]
        free = slots.clean.mask & ~slots.sources_taken()

        rows = best_first(scores, free)[:, :CANDIDATES]
        gains = self._pools.gains(self._within(slots, take_rows(places, rows), rows, limit), rows, maxima)
        rows = rows.gather(1, best_first(gains, free.gather(1, rows)))
        finalists, others = rows[:, :FINALISTS], rows[:, FINALISTS:]
        climbed = self._climbed(slots, take_rows(places, finalists), finalists, limit, maxima)
        places.scatter_(1, finalists[..., None].expand_as(climbed), climbed)
        order = self._pools.greedy_ranking(
            climbed, finalists, free.gather(1, finalists), maxima, min(wanted, FINALISTS // 2)
        )
        rows = torch.cat([finalists.gather(1, order), others], 1)
        # Above the score of any point that was not priced.
        merit = torch.arange(rows.shape[1] + 1, 1, -1).to(scores)
        return scores.scatter(1, rows, merit.expand_as(rows)), places

    def _climbed(
        self, slots: Slots, points: Tensor, rows: Tensor, limit: Tensor, maxima: list[Tensor]
    ) -> Tensor:
        best, highest = points, torch.full_like(points[..., 0], -torch.inf)
        for climb in range(CLIMBS + 1):
            points = self._within(slots, points, rows, limit).requires_grad_(climb < CLIMBS)
            gains = self._pools.gains(points, rows, maxima)
            best = points.detach().where((gains > highest)[..., None], best)
            highest = highest.maximum(gains.detach())
            if climb < CLIMBS:
                (uphill,) = torch.autograd.grad(gains.sum(), points)
                points = points.detach() + CLIMB_SIZE * limit * unit(uphill)
        return best

    def _within(self, slots: Slots, points: Tensor, rows: Tensor, limit: Tensor) -> Tensor:
        anchors = slots.anchors(points, rows)
        return anchors + capped(points - anchors, limit)

    def _change_sources(self, slots: Slots, radius: Tensor) -> None:
        """A point that may roam can come from anywhere, so take it from where its absence helps most."""
        free = slots.clean.mask & ~slots.sources_taken() & (self._hole <= 0.9 * radius[:, None])
        if not free.any():
            return
        removals = self._pools.removal_gains(SOFTNESS, free.any(1)).masked_fill(~free, -torch.inf)
        sources = take_rows(slots.xyz, slots.seeds)
        returns = self._pools.gains(sources, slots.seeds, self._pools.maxima(slots.used))
        # The source that is missed most is paired with the point that is missed least, and so on.
        partners = best_first(removals, free).gather(
            1, ranks(returns, slots.used).clamp(max=removals.shape[1] - 1)
        )
        slots.seeds = partners.where(slots.used & (returns + removals.gather(1, partners) > 0), slots.seeds)
