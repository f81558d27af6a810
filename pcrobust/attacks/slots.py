"""The few points that a search has placed, and the clouds that they give."""

import copy
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from pcrobust.attacks.projection import bounded
from pcrobust.clouds import Clouds, best_first, ranks
from pcrobust.geometry.distances import nearest_sq
from pcrobust.ops.kernels import take_rows
from pcrobust.ops.neighbours import nearest_rows, offsets_to_nearest
from pcrobust.threat import Threat


class Slots:
    """`count` places per cloud, (B, K), each of which holds `group` points while it is in use.

    In add mode those points are new. In move mode they are the place's seed, which is a clean point, and the
    seed's nearest neighbours.
    """

    _STATE = ("seeds", "used", "places", "velocity", "usefulness")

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
        self.velocity = torch.zeros_like(self.places)
        self.usefulness = torch.zeros_like(self.places[..., 0])  # infinite until it has been measured

    @property
    def tethered(self) -> bool:
        """Whether a point's distance is measured from its source, and not from the nearest clean point."""
        return self.threat.mode == "move" and self.threat.bound != "hausdorff"

    def widen(self, count: int) -> None:
        """Have at least `count` slots."""
        more = max(0, count - self.used.shape[1])
        for name in self._STATE:
            state = getattr(self, name)
            setattr(self, name, functional.pad(state, (0, 0) * (state.ndim - 2) + (0, more)))

    def fill(self, wanted: Tensor, scores: Tensor, places: Tensor) -> None:
        """Use `wanted` (B,) slots, if there are as many, and seeds for them.

        They take the free seeds with the best `scores` (B, N), and start at those seeds' `places` (B, N, 3).
        """
        # Groups are placed one at a time, so that no two share a point.
        for _ in range(1 if self.group == 1 else int((wanted - self.used.sum(1)).max())):
            taken = self.sources_taken().gather(1, self._groups.flatten(1)).view_as(self._groups).any(2)
            free = self.clean.mask & ~taken
            missing = (
                (wanted - self.used.sum(1))
                .minimum(free.sum(1))
                .clamp(max=None if self.group == 1 else 1, min=0)
            )
            new = ~self.used & ((~self.used).cumsum(1) <= missing[:, None])
            by_score = best_first(scores, free)
            seeds = by_score.gather(1, (new.cumsum(1) - 1).clamp(min=0))
            self.used, self.seeds = self.used | new, seeds.where(new, self.seeds)
            self.places = take_rows(places, seeds).where(new[..., None], self.places)
            self.velocity = self.velocity.masked_fill(new[..., None], 0)
            self.usefulness = self.usefulness.masked_fill(new, torch.inf)

    def prune(self, wanted: Tensor) -> None:
        """Keep only the `wanted` (B,) most useful."""
        self.used = self.used & (ranks(self.usefulness, self.used) < wanted[:, None])

    def copy(self) -> Self:
        twin = copy.copy(self)
        for name in self._STATE:
            setattr(twin, name, getattr(self, name).clone())
        return twin

    def adopt(self, other: Self, clouds: Tensor) -> None:
        """Take `other`'s slots for the `clouds` (B,) that are true."""
        self.widen(other.used.shape[1])
        self.used = self.used & ~clouds[:, None]
        for name in self._STATE:
            theirs = getattr(other, name)
            own = getattr(self, name)[:, : theirs.shape[1]]
            own.copy_(theirs.where(clouds.view(-1, *[1] * (theirs.ndim - 1)), own))

    def points_within(self, radius: Tensor) -> tuple[Tensor, Tensor]:
        """Pull the places in, so that the clouds keep to `radius` (B,).

        Returns the points (B, K * group, 3), and their offsets from where their distance is measured.
        """
        places, limit = self.places.repeat_interleave(self.group, 1), radius[:, None, None]
        sources, anchors = take_rows(self.xyz, self._sources()), self.anchors(self.places, self._sources())
        if self.threat.mode == "move" and not self.tethered:
            # A point that would leave too wide a hole has to stay near it.
            rest = self.clean.keep(~self.sources_taken())
            roams = (nearest_sq(sources, rest)[..., None] <= limit.square()) & (rest.lengths > 0)[
                :, None, None
            ]
            anchors = anchors.where(roams, sources)
        if self.threat.bound == "l2":  # idle slots must not use up the shared radius
            places = places.where(self.used.repeat_interleave(self.group, 1)[..., None], anchors)
        offsets = bounded(places - anchors, self.threat.bound, limit)
        self.places = (anchors + offsets)[:, :: self.group].clone()
        return anchors + offsets, offsets

    def anchors(self, places: Tensor, sources: Tensor) -> Tensor:
        """The clean points from which `places` are measured, if those came from the rows `sources`."""
        rows = sources if self.tethered else nearest_rows(places, self.xyz).repeat_interleave(self.group, 1)
        return take_rows(self.xyz, rows)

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

    def sources_taken(self) -> Tensor:
        """(B, N)."""
        present = self.used.repeat_interleave(self.group, 1).long()
        return (
            torch.zeros_like(self.clean.mask, dtype=torch.long).scatter_add(1, self._sources(), present) > 0
        )
