"""A sparse attack that needs only scores, after Sparse-RS (Croce et al., AAAI 2022)."""

import math
from typing import get_args

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor

from pcrobust import Classifier, CloudRandom, Clouds, TargetableAttack, Threat
from pcrobust.attacks import (
    SAFE_MARGIN,
    Best,
    Bound,
    Slots,
    most_points,
    nearest_sq,
    outward,
    ranks,
    take_rows,
    unit,
)

DEFAULT_POINTS, DEFAULT_RADIUS = 50, 1.0
NUDGE = 0.4  # in radii
SHEDDING = 20  # queries


class RandomSearch(TargetableAttack):
    """Changes the threat's points at random, and keeps each random change that helps."""

    name = "random_search"
    version = 2
    modes = ("move", "add", "drop")
    bounds = get_args(Bound)
    needs_gradients = False
    default_threat = Threat(points=DEFAULT_POINTS, radius=0.1)

    queries: PositiveInt = 10_000
    """The most calls of the model per cloud."""
    patience: NonNegativeInt = 0
    """After each success, for how many queries it tries to succeed with fewer points."""

    @property
    def model_calls(self) -> int:
        return self.queries

    def most_points(self, threat: Threat) -> int:
        return threat.points or DEFAULT_POINTS

    @torch.no_grad()
    def run(
        self, model: Classifier, clouds: Clouds, labels: Tensor, threat: Threat, random: CloudRandom
    ) -> Clouds:
        goal, best, away = self.goal(model, labels), Best(clouds), outward(clouds)
        wanted = most_points(clouds, threat).clamp(max=self.most_points(threat))
        slots = Slots(clouds, threat, int(wanted.max()), group=1)
        radius = clouds.xyz.new_full((len(clouds),), threat.radius or DEFAULT_RADIUS)
        lowest, deadline = torch.full_like(radius, torch.inf), torch.full_like(wanted, self.queries)
        shedding = torch.zeros_like(wanted)

        for query in range(self.queries):
            if not (active := [row for row, last in enumerate(deadline.tolist()) if last > query]):
                break
            before = slots.copy()
            _mutate(slots, wanted, query, radius, away, random)
            tried = _applied(slots, radius)
            logits, aim = model(tried.select(active)), goal.select(active)
            odds, margins = torch.full_like(lowest, torch.inf), torch.full_like(lowest, torch.inf)
            odds[active], margins[active] = (
                aim.log_odds(logits).to(odds),
                aim.margin(logits).to(odds) + SAFE_MARGIN,
            )
            count, succeeds = slots.used.sum(1), margins < 0
            best.offer(tried, deadline > query, count, margins)
            slots.adopt(before, (odds > lowest) & ~succeeds)
            # Some points were never needed, so for a while after a success only another one is progress.
            shedding = (shedding - 1).masked_fill(succeeds, SHEDDING)
            lowest = (
                lowest.minimum(odds).masked_fill(succeeds, -torch.inf).masked_fill(shedding == 0, torch.inf)
            )
            wanted = (count - 1 - count // 4).where(succeeds, wanted)
            deadline = ((wanted > 0) * (query + 1 + self.patience)).where(succeeds, deadline)
        return best.clouds


def _mutate(
    slots: Slots, wanted: Tensor, query: int, radius: Tensor, away: Tensor, random: CloudRandom
) -> None:
    size, count, limit = slots.xyz.shape[1], slots.used.shape[1], radius[:, None, None]
    if slots.threat.bound == "linf":  # out to the corners
        limit = limit * math.sqrt(3)
    if slots.threat.bound == "l2":  # an even share for each point
        limit = limit / wanted.clamp(min=1).sqrt()[:, None, None]
    changing = (wanted // (4 + query // 8)).clamp(min=1)  # many points at first, and single ones later
    slots.usefulness[:] = random.uniform(count)
    if query % 3 == 2 and slots.threat.mode != "drop":
        nudged = ranks(slots.usefulness, slots.used) < changing[:, None]
        slots.places += NUDGE * limit * random.normal(count, 3) * nudged[..., None]
        slots.prune(wanted)
    else:
        slots.prune(wanted - changing)
        slots.fill(
            wanted, random.uniform(size), slots.xyz + limit * unit(away + 0.5 * random.normal(size, 3))
        )


def _applied(slots: Slots, radius: Tensor) -> Clouds:
    clean = slots.clean
    if slots.threat.mode != "drop":
        return slots.applied(clean.xyz, slots.points_within(radius)[0])
    holes = nearest_sq(take_rows(slots.xyz, slots.seeds), clean.keep(~slots.sources_taken())).sqrt()
    slots.used = slots.used & (holes <= (slots.threat.radius or torch.inf))
    return clean.keep(~slots.sources_taken())
