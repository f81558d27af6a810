"""Input gradients, and the ascent along them that several attacks share."""

from collections.abc import Callable

import torch
from torch import Tensor

from pcrobust.attacks.goal import Goal
from pcrobust.clouds import Clouds, best_first
from pcrobust.models.classifier import Classifier
from pcrobust.ops.neighbours import offsets_to_nearest

_SURROUNDINGS = 16  # points


def uphill(model: Classifier, clouds: Clouds, goal: Goal) -> tuple[Tensor, Tensor]:
    """The direction (B, N, 3) in which the goal's cross-entropy improves fastest, and the logits."""
    xyz = clouds.xyz.detach().requires_grad_()
    logits = model(clouds.with_xyz(xyz))
    (gradient,) = torch.autograd.grad(-goal.log_odds(logits).sum(), xyz)
    return gradient * clouds.mask[..., None], logits.detach()


def length(vectors: Tensor, whole_cloud: bool = False) -> Tensor:
    """Of each point's vector in (B, N, 3), or of each cloud's; never 0, and shaped to divide by."""
    norms = torch.linalg.vector_norm(vectors, dim=(1, 2) if whole_cloud else 2, keepdim=True)
    return norms.clamp(min=1e-18)


def unit(vectors: Tensor, whole_cloud: bool = False) -> Tensor:
    """`vectors` (B, N, 3) scaled to length 1, each by itself or each cloud's as one. Zero stays zero."""
    return vectors / length(vectors, whole_cloud)


def capped(vectors: Tensor, most: float | Tensor, whole_cloud: bool = False) -> Tensor:
    """`vectors` (B, N, 3) shortened to the length `most`, each by itself or each cloud's as one."""
    return vectors * (most / length(vectors, whole_cloud)).clamp(max=1)


def outward(clouds: Clouds) -> Tensor:
    """(B, N, 3): the direction from each point's surroundings to it."""
    return -unit(offsets_to_nearest(clouds.filled()[..., :3], clouds.mask, _SURROUNDINGS)[0].mean(2))


def top_rows(scores: Tensor, mask: Tensor, count: int) -> Tensor:
    """(B, count): the real points by falling score. A cloud with fewer repeats them."""
    order = best_first(scores, mask)
    return order.gather(1, torch.arange(count, device=mask.device) % mask.sum(1, keepdim=True))


def ascend(
    model: Classifier, clouds: Clouds, goal: Goal, steps: int, update: Callable[[Tensor, Tensor], Tensor]
) -> Tensor:
    """Apply `update(shifts, uphill)` `steps` times. Returns each cloud's shifts with the lowest margin."""
    shifts = best = torch.zeros_like(clouds.xyz)
    lowest = shifts.new_full((len(clouds),), torch.inf)
    direction, _ = uphill(model, clouds, goal)
    for _ in range(steps):
        shifts = update(shifts, direction)
        direction, logits = uphill(model, clouds.with_xyz(clouds.xyz + shifts), goal)
        margins = goal.margin(logits)
        best, lowest = shifts.where((margins < lowest)[:, None, None], best), lowest.minimum(margins)
    return best
