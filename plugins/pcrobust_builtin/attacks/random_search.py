"""A sparse attack that needs only scores, after Sparse-RS (Croce et al., AAAI 2022)."""

import torch
from pydantic import PositiveInt
from torch import Tensor

from pcrobust import Classifier, CloudRandom, Clouds, TargetableAttack, Threat
from pcrobust.clouds import ranks
from pcrobust_builtin.attacks.gradients import outward, unit
from pcrobust_builtin.attacks.slots import Slots

DEFAULT_POINTS, DEFAULT_RADIUS = 50, 1.0
NUDGE = 0.4  # in radii


class RandomSearch(TargetableAttack):
    """Places the threat's points at random, and keeps each random change that helps."""

    name = "random_search"
    modes = ("move", "add")
    needs_gradients = False
    default_threat = Threat(points=DEFAULT_POINTS, radius=0.1)

    queries: PositiveInt = 10_000
    """The most calls of the model per cloud. The search of a cloud ends at its first success."""

    @property
    def model_calls(self) -> int:
        return self.queries

    @torch.no_grad()
    def run(
        self, model: Classifier, clouds: Clouds, labels: Tensor, threat: Threat, random: CloudRandom
    ) -> Clouds:
        goal, size = self.goal(model, labels), clouds.xyz.shape[1]
        slots = Slots(clouds, threat, threat.points or DEFAULT_POINTS, group=1)
        count = slots.used.shape[1]
        radius = clouds.xyz.new_full((len(clouds),), threat.radius or DEFAULT_RADIUS)
        away = outward(clouds)
        lowest, active = torch.full_like(radius, torch.inf), list(range(len(clouds)))

        for query in range(self.queries):
            before = slots.copy()
            # Many points change at first, and single ones later.
            changing = torch.full_like(clouds.lengths, max(1, count // (4 + query // 8)))
            if query % 3 == 2:
                nudged = ranks(random.uniform(count), slots.used) < changing[:, None]
                slots.places += NUDGE * radius[:, None, None] * random.normal(count, 3) * nudged[..., None]
            else:
                slots.usefulness[:] = random.uniform(count)
                slots.prune(slots.used.sum(1) - changing)
                places = clouds.xyz + radius[:, None, None] * unit(away + 0.5 * random.normal(size, 3))
                slots.fill(torch.full_like(clouds.lengths, count), random.uniform(size), places)
            tried = slots.applied(clouds.xyz, slots.points_within(radius)[0])
            logits, aim = model(tried.select(active)), goal.select(active)
            odds, reached = aim.log_odds(logits), aim.reached(logits)
            better = torch.zeros_like(lowest, dtype=torch.bool)
            better[active] = (odds <= lowest[active]) | reached
            lowest[active] = lowest[active].minimum(odds.to(lowest.dtype))
            slots.adopt(before, ~better)
            active = [index for index, done in zip(active, reached.tolist(), strict=True) if not done]
            if not active:
                break
        return slots.applied(clouds.xyz, slots.points_within(radius)[0])
