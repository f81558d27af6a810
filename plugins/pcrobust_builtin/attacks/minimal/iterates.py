"""From shifts to clouds and their distances, with work for the changed points only."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from pcrobust import Clouds, Threat
from pcrobust.attacks import set_distances, take_rows, true_rows

START_NOISE = 1e-7
# The open gates, which only get fewer, are counted this often: a GPU has to wait for the count.
COUNTING_STEPS = 25


@dataclass(frozen=True)
class Iterate:
    shifts: Tensor  # (B, N, 3)
    clouds: Clouds
    distance: Tensor  # (B,): the loss's distance term
    points: Tensor  # (B,): how many the result would change
    within_threat: Tensor  # (B,)


class Iterates:
    """With `drops_noise`, a moved point that carries only its start noise goes back in the result."""

    def __init__(
        self,
        clean: Clouds,
        threat: Threat,
        distance: Literal["hausdorff", "chamfer", "euclidean"],
        drops_noise: bool,
    ) -> None:
        self.clean, self._threat, self._distance = clean, threat, distance
        self._drops_noise, self._most_open = drops_noise and threat.mode == "move", clean.xyz.shape[1]

    def at(self, step: int, shifts: Tensor, is_open: Tensor) -> Iterate:
        if step % COUNTING_STEPS == 0:
            self._most_open = int(is_open.sum(1).max())
        clean, threat = self.clean, self._threat
        shifted = self._shifted(shifts, is_open, self._most_open)
        rows, present = true_rows(self._survive_rounding(shifts), self._most_open)
        sources, moves = take_rows(clean.xyz, rows), take_rows(shifts, rows)
        between = set_distances(
            clean, shifted, sources + moves, sources if threat.mode == "move" else None, present
        )
        lengths = moves.norm(dim=-1) * present
        distance = {
            "hausdorff": between.hausdorff_sq,
            "chamfer": between.chamfer_sq,
            "euclidean": lengths.sum(1) / clean.lengths,
        }[self._distance]
        by_row = threat.bound == "displacement" and threat.mode == "move"
        reach = lengths.amax(1) if by_row else between.hausdorff_sq.sqrt()
        points = self._changed(shifts).sum(1)
        within = (points <= (threat.points or torch.inf)) & (reach <= (threat.radius or torch.inf))
        return Iterate(shifts, shifted, distance, points, within)

    def result(self, shifts: Tensor) -> Clouds:
        return self._shifted(shifts, self._changed(shifts))

    def _changed(self, shifts: Tensor) -> Tensor:
        if self._drops_noise:
            return shifts.detach().abs().amax(-1) > 3 * START_NOISE
        return self._survive_rounding(shifts)

    def _survive_rounding(self, shifts: Tensor) -> Tensor:
        return (self.clean.xyz + shifts.detach() != self.clean.xyz).any(-1)

    def _shifted(self, shifts: Tensor, chosen: Tensor, most: int | None = None) -> Clouds:
        """The chosen points moved, or moved copies of them added."""
        moved = torch.where(chosen[..., None], self.clean.xyz + shifts, self.clean.xyz)
        if self._threat.mode == "move":
            return self.clean.with_xyz(moved)
        rows, present = true_rows(chosen, most)
        return self.clean.append(take_rows(moved, rows), present)
