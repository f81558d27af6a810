"""The few points that a search has placed, and the clouds that they give."""

import torch
from torch import Tensor
from torch.nn import functional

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

    def widen(self, count: int) -> int:
        """Have at least `count` slots. Returns how many were added."""
        more = max(0, count - self.used.shape[1])
        self.seeds, self.used = functional.pad(self.seeds, (0, more)), functional.pad(self.used, (0, more))
        self.places = functional.pad(self.places, (0, 0, 0, more))
        return more

    def fill(self, wanted: Tensor, scores: Tensor, places: Tensor) -> Tensor:
        """Use `wanted` (B,) slots, if there are seeds for them. Returns which slots are new.

        They take the free seeds with the best `scores` (B, N), and start at those seeds' `places` (B, N, 3).
        """
        before = self.used.clone()
        # Groups are placed one at a time, so that no two share a point.
        for _ in range(1 if self.group == 1 else int((wanted - self.used.sum(1)).max())):
            taken = self._sources_taken().gather(1, self._groups.flatten(1)).view_as(self._groups).any(2)
            free = self.clean.mask & ~taken
            missing = (
                (wanted - self.used.sum(1))
                .minimum(free.sum(1))
                .clamp(max=None if self.group == 1 else 1, min=0)
            )
            new = ~self.used & ((~self.used).cumsum(1) <= missing[:, None])
            by_score = scores.masked_fill(~free, -torch.inf).argsort(dim=1, descending=True, stable=True)
            seeds = by_score.gather(1, (new.cumsum(1) - 1).clamp(min=0))
            self.used, self.seeds = self.used | new, seeds.where(new, self.seeds)
            self.places = take_rows(places, seeds).where(new[..., None], self.places)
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
