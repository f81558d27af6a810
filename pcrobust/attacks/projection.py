"""Bringing shifts back within a threat."""

import torch
from torch import Tensor

from pcrobust.attacks.chosen import Selection, most_points
from pcrobust.attacks.gradients import capped
from pcrobust.clouds import Clouds, ranks
from pcrobust.geometry.distances import nearest_sq
from pcrobust.threat import Bound, Threat


def bounded(shifts: Tensor, bound: Bound, radius: float | Tensor | None) -> Tensor:
    """`shifts` (B, N, 3) within `radius`, if there is one. Under `hausdorff`, none is longer than that."""
    if radius is None:
        return shifts
    if bound == "linf":
        return torch.clamp(shifts, -radius, radius)  # type: ignore[arg-type]
    return capped(shifts, radius, whole_cloud=bound == "l2")


def project(shifts: Tensor, clouds: Clouds, threat: Threat, scores: Tensor | None = None) -> Tensor:
    """`shifts` (B, N, 3) within the threat: `bounded` by its radius, and only as many as it allows.

    Those are the ones with the highest `scores` (B, N), or else the longest shifts.
    """
    scores = shifts.detach().norm(dim=-1) if scores is None else scores
    kept = ranks(scores, clouds.mask) < most_points(clouds, threat)[:, None]
    return bounded(shifts * kept[..., None], threat.bound, threat.radius)


def apply_shifts(shifts: Tensor, clouds: Clouds, threat: Threat) -> Clouds:
    """By the threat's mode, each point with a shift is moved, gets a moved copy, or is dropped.

    A point stays if dropping it would leave a hole wider than the radius.
    """
    chosen = shifts.detach().any(-1) & clouds.mask
    if threat.mode == "drop" and threat.radius:
        chosen = chosen & (nearest_sq(clouds.xyz, clouds.keep(~chosen)) <= threat.radius**2)
    return Selection(clouds, threat.mode, chosen, shifts).applied()
