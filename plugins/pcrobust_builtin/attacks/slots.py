"""The few points that a search has placed, and the clouds that they give."""

import torch
from torch import Tensor

from pcrobust import Clouds, Threat
from pcrobust.clouds import ranks
from pcrobust.geometry.distances import nearest_sq
from pcrobust.geometry.neighbours import nearest_rows, offsets_to_nearest
from pcrobust.nn.kernels import take_rows
from pcrobust_builtin.attacks.gradients import length


class Slots:
    """`count` places per cloud, (B, K), each of which holds `group` points while it is in use.

    In add mode those points are new. In move mode they are the place's seed, which is the clean point at
    which it started, and the seed's nearest neighbours.
    """

    def __init__(self, clean: Clouds, threat: Threat, count: int, group: int) -> None:
        self.clean, self.threat, self.group = clean, threat, group
        self.xyz = clean.filled()[..., :3]
        self._groups = torch.arange(self.xyz.shape[1], device=self.xyz.device).expand(len(clean), -1)[
            ..., None
        ]
        if group > 1:
            self._groups = offsets_to_nearest(self.xyz, clean.mask, group)[1]
        self.seeds = torch.zeros(len(clean), count, dtype=torch.long, device=self.xyz.device)
        self.used = torch.zeros_like(self.seeds, dtype=torch.bool)
        self.places = take_rows(self.xyz, self.seeds)

    def fill(self, wanted: Tensor, scores: Tensor, places: Tensor) -> Tensor:
        """Use `wanted` (B,) slots. New ones take the free seeds with the best `scores` (B, N), and start at
        their `places` (B, N, 3). Returns which slots are new."""
        before, clouds = self.used.clone(), torch.arange(len(wanted), device=wanted.device)
        for _ in range(int((wanted - self.used.sum(1)).max())):
            taken = self._sources_taken().gather(1, self._groups.flatten(1)).view_as(self._groups).any(2)
            score, seed = scores.masked_fill(taken | ~self.clean.mask, -torch.inf).max(1)
            filling = (self.used.sum(1) < wanted) & ~self.used.all(1) & (score > -torch.inf)
            where = clouds[filling], self.used.int().argmin(1)[filling]
            self.used[where], self.seeds[where] = True, seed[filling]
            self.places[where] = places[clouds, seed][filling]
        return self.used & ~before

    def prune(self, wanted: Tensor, usefulness: Tensor) -> None:
        self.used &= ranks(usefulness, self.used) < wanted[:, None]

    def copy(self) -> tuple[Tensor, ...]:
        return self.seeds.clone(), self.used.clone(), self.places.clone()

    def revert(self, copy: tuple[Tensor, ...], clouds: Tensor) -> None:
        """Put the slots of the `clouds` (B,) that are true back as they were in `copy`."""
        for now, before in zip((self.seeds, self.used, self.places), copy, strict=True):
            now[clouds] = before[clouds]

    def points_within(self, radius: Tensor) -> tuple[Tensor, Tensor]:
        """Pull the places in, so that the clouds keep to `radius` (B,).

        Returns the points (B, K * group, 3), and their offsets from where their distance is measured.
        """
        places, limit = self.places.repeat_interleave(self.group, 1), radius[:, None, None]
        anchors = sources = take_rows(self.xyz, self._sources())
        if self.threat.mode == "add" or self.threat.bound == "hausdorff":
            anchors = take_rows(self.xyz, nearest_rows(self.places, self.xyz)).repeat_interleave(
                self.group, 1
            )
        if self.threat.mode == "move" and self.threat.bound == "hausdorff":
            # A point that would leave too wide a hole has to stay near it.
            rest = self.clean.keep(~self._sources_taken())
            roams = (nearest_sq(sources, rest)[..., None] <= limit.square()) & (rest.lengths > 0)[
                :, None, None
            ]
            anchors = anchors.where(roams, sources)
        offsets = places - anchors
        offsets = offsets * (limit / length(offsets)).clamp(max=1)
        self.places = (anchors + offsets)[:, :: self.group].clone()
        return anchors + offsets, offsets

    def applied(self, xyz: Tensor, points: Tensor) -> Clouds:
        """The clean clouds, with coordinates `xyz`, changed by the `points` of the slots in use."""
        clouds, present = self.clean.with_xyz(xyz), self.used.repeat_interleave(self.group, 1)
        if self.threat.mode == "add":
            # PointNet++ starts sampling at the first point, and ignores those that come after a ball is full.
            return clouds.append(points, present, at=1)
        rows = self._sources().where(present, xyz.shape[1])[..., None].expand(-1, -1, 3)
        return clouds.with_xyz(torch.cat([xyz, xyz[:, :1]], 1).scatter(1, rows, points)[:, :-1])

    def _sources(self) -> Tensor:
        return take_rows(self._groups, self.seeds).flatten(1)

    def _sources_taken(self) -> Tensor:
        """(B, N)."""
        present = self.used.repeat_interleave(self.group, 1).long()
        return (
            torch.zeros_like(self.clean.mask, dtype=torch.long).scatter_add(1, self._sources(), present) > 0
        )
