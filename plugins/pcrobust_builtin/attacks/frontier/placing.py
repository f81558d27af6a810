"""The search for a few points to add or move."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from pcrobust import CloudRandom, Clouds, Threat
from pcrobust_builtin.attacks.frontier.aim import Aim
from pcrobust_builtin.attacks.frontier.best import Best
from pcrobust_builtin.attacks.frontier.budgets import FewestPoints, LeastDistance
from pcrobust_builtin.attacks.gradients import unit
from pcrobust_builtin.attacks.slots import Slots

# Each cycle tries spare points for its first steps, then keeps the most useful.
CYCLE, TRIAL_STEPS = 4, 2
TRYING = 0.9  # the share of the steps in which it does so
FIRST_STEP, LAST_STEP = 0.4, 0.07  # in radii
MOMENTUM = 0.5


def place_points(
    aim: Aim, clean: Clouds, threat: Threat, group: int, steps: int, random: CloudRandom, best: Best
) -> None:
    """Tighten the budget after each success and loosen it after each cycle, offering every step to `best`."""
    most = (clean.lengths // group).clamp(max=threat.points // group if threat.points else None, min=1)
    budget = FewestPoints(clean, threat.radius, most) if threat.radius else LeastDistance(clean, most)
    slots = Slots(clean, threat, 1, group)
    velocity, usefulness = torch.zeros_like(slots.places), torch.zeros_like(slots.places[..., 0])

    for step in range(steps):
        points, offsets = slots.points_within(budget.radius)
        xyz, points = clean.xyz.detach().requires_grad_(), points.requires_grad_()
        clouds = slots.applied(xyz, points)
        loss, margins = aim.loss_and_margins(clouds)
        on_clean, on_points = torch.autograd.grad(-loss.sum(), (xyz, points))

        count = slots.used.sum(1)
        allowed = (count <= most) & (count > 0)
        best.offer(clouds, allowed, budget.cost(count * group), margins)
        budget.tighten(allowed & (margins < 0), count)

        # To first order, this is what the loss would lose if the point went back to the surface.
        gain = (on_points * offsets).sum(-1).unflatten(1, (-1, group)).sum(2)
        usefulness = usefulness.where(usefulness.isfinite(), gain).lerp(gain, 0.7)
        velocity = MOMENTUM * velocity + unit(on_points.unflatten(1, (-1, group)).sum(2))
        size = LAST_STEP + (FIRST_STEP - LAST_STEP) * (1 + math.cos(math.pi * step / steps)) / 2
        slots.places = slots.places + size * budget.radius[:, None, None] * unit(velocity)

        if step % CYCLE == 0:
            budget.loosen()
            wanted = budget.slots + (3 + budget.slots // 2 if step < TRYING * steps else 0)
            more = slots.widen(int(wanted.max()))
            velocity, usefulness = (
                functional.pad(velocity, (0, 0, 0, more)),
                functional.pad(usefulness, (0, more)),
            )
            new = slots.fill(wanted, *_candidates(clean, on_clean, budget.radius, random))
            velocity[new], usefulness[new] = 0, torch.inf
        elif step % CYCLE >= TRIAL_STEPS:
            slots.prune(budget.slots, usefulness)


def _candidates(clean: Clouds, uphill: Tensor, radius: Tensor, random: CloudRandom) -> tuple[Tensor, Tensor]:
    """Each clean point's score as a seed, and where it would start: one radius along its gradient.

    The noise brings new seeds in each cycle, and gives points without a gradient a chance and a direction.
    """
    size, strength = clean.xyz.shape[1], uphill.norm(dim=-1)
    gumbel = -(-random.uniform(size).clamp(min=1e-9).log()).log()
    scores = (strength + 0.005 * strength.amax(1, keepdim=True) + 1e-30).log() + 0.25 * gumbel
    direction = unit(unit(uphill) + 0.2 * random.normal(size, 3))
    return scores, clean.xyz + radius[:, None, None] * direction
