"""The search for a few points to drop."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from pcrobust import CloudRandom, Clouds, Threat
from pcrobust.attacks import Best, Pools, Selection, most_points, nearest_sq, offsets_to_nearest, ranks
from pcrobust_builtin.attacks.frontier.aim import Aim

STAND_INS = 4  # a dropped point acts like one moved to the mean of this many neighbours
SOFTNESS = 0.3
GROWTH = 12  # a step drops one point, and one more for every this many that are gone
OVERSHOOT = 2  # how many times the allowed points may go before some are restored


def drop_points(aim: Aim, clean: Clouds, threat: Threat, steps: int, random: CloudRandom, best: Best) -> None:
    """Drop the points that promise most until it succeeds, then restore all that it can do without."""
    selection = Selection(clean, "drop", torch.zeros_like(clean.mask), torch.zeros_like(clean.xyz))
    most = most_points(clean, threat)
    # Without a radius, each search has to leave narrower holes than the best before it.
    radius = torch.full_like(best.cost, threat.radius) if threat.radius else 0.95 * best.cost

    def judge(chosen: Tensor, margins: Tensor) -> Tensor:
        clouds, count = clean.keep(~chosen), chosen.sum(1)
        widest = (nearest_sq(clean.xyz, clouds) * chosen).amax(1).sqrt()
        best.offer(
            clouds,
            (count > 0) & (count <= most) & (widest <= radius),
            count if threat.radius else widest,
            margins,
        )
        return margins < 0

    to_beat = best.cost.clamp(max=clean.xyz.shape[1]).long() if threat.radius else clean.lengths
    furthest = (OVERSHOOT * most).minimum(to_beat + to_beat // 4).minimum(clean.lengths - 1)
    promise = _drop_until_success(aim, selection, furthest, radius, random, judge)
    untried, block = selection.chosen.clone(), (selection.chosen.sum(1) // GROWTH).clamp(min=1)
    for _ in range(steps):
        if not untried.any():
            break
        tried = _highest(-promise, untried, block)
        with torch.no_grad():
            holds = judge(
                selection.chosen & ~tried,
                aim.loss_and_margins(aim.model(clean.keep(~selection.chosen | tried)))[1],
            )
        selection.chosen.masked_fill_(tried & holds[:, None], False)
        untried &= ~(tried & (holds | (block == 1))[:, None])
        block = (block + 1).where(holds, (block // 2).clamp(min=1))


def _drop_until_success(
    aim: Aim,
    selection: Selection,
    most: Tensor,
    radius: Tensor,
    random: CloudRandom,
    judge: Callable[[Tensor, Tensor], Tensor],
) -> Tensor:
    """Returns what each dropped point promised, (B, N). Where it fails, `selection` is left with none."""
    clean, promise = selection.clean, torch.zeros_like(selection.shifts[..., 0])
    free, tie_breaks = clean.mask, 1e-12 * random.uniform(clean.xyz.shape[1])
    while True:
        margins, gains_for = _appraise(aim, selection)
        succeeds, count = judge(selection.chosen, margins), selection.chosen.sum(1)
        wanted = (1 + count // GROWTH).minimum(most - count) * ~succeeds * free.any(1)
        if not wanted.any():
            selection.chosen.masked_fill_(~succeeds[:, None], False)
            return promise
        scores = gains_for(wanted > 0) + tie_breaks
        taken = _highest(scores, free, wanted)
        promise, free = scores.where(taken, promise), free & ~taken
        gone = selection.chosen | taken
        # If a hole has grown too wide, the points that it belongs to stay for good.
        selection.chosen[:] = gone & (nearest_sq(clean.xyz, clean.keep(~gone)).sqrt() <= radius[:, None])


def _appraise(aim: Aim, selection: Selection) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """The margins (B,), and a function of some clouds: how much dropping each point (B, N) would help."""
    clean = selection.clean
    if aim.prices_points:
        pools, nothing = Pools(aim.model, clean), torch.zeros_like(clean.mask[:, :1])
        loose = clean.xyz[:, :1].detach().requires_grad_()
        loss, margins = aim.loss_and_margins(
            pools.logits(clean.mask & ~selection.chosen, loose, nothing.long(), nothing)
        )
        pools.uphill(loss, loose)
        return margins, partial(pools.removal_gains, SOFTNESS)
    clouds = selection.applied()
    xyz = clouds.xyz.detach().requires_grad_()
    loss, margins = aim.loss_and_margins(aim.model(clouds.with_xyz(xyz)))
    (uphill,) = torch.autograd.grad(-loss.sum(), xyz)
    inward = offsets_to_nearest(clouds.filled()[..., :3], clouds.mask, 1 + STAND_INS)[0].mean(2)
    return margins, lambda _: selection.on_clean_rows((uphill * inward).sum(-1))


def _highest(scores: Tensor, among: Tensor, counts: Tensor) -> Tensor:
    """(B, N): each cloud's `counts` (B,) highest scores among the given points."""
    return among & (ranks(scores, among) < counts[:, None])
