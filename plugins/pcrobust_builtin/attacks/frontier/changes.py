"""The few points in which one cloud differs from its clean form, kept within the threat. In NumPy."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from pcrobust import Threat

_COVERING_POINTS = 12  # the nearest ones, among which a point that stays is looked for first
_INSIDE = 1 - 1e-5  # of the radius, so that rounding cannot take a point beyond it


class Change(NamedTuple):
    sources: np.ndarray  # (K,): the clean rows that are moved or dropped; in add mode, they mean nothing
    places: np.ndarray  # (K, 3): where points are moved or added; in drop mode, they mean nothing

    def without(self, slots: np.ndarray) -> Change:
        return Change(np.delete(self.sources, slots), np.delete(self.places, slots, 0))

    def with_point(self, slot: int, source: int, place: np.ndarray) -> Change:
        """One slot past the last is a new point."""
        change = Change(
            *(
                np.concatenate([part, np.zeros((1, *part.shape[1:]), part.dtype)])[: max(len(part), slot + 1)]
                for part in self
            )
        )
        change.sources[slot], change.places[slot] = source, place
        return change


class CleanCloud:
    def __init__(self, points: np.ndarray, threat: Threat) -> None:
        self.points = points.astype(np.float32)
        self.xyz, self.mode = self.points[:, :3], threat.mode
        self.tethered = threat.mode == "move" and threat.bound == "displacement"
        self._tree = KDTree(self.xyz)
        self.gaps, self.neighbours = self._tree.query(
            self.xyz, list(range(1, 1 + min(_COVERING_POINTS, len(points))))
        )

    def change_to(self, attacked: np.ndarray) -> Change:
        """The inverse of `applied`."""
        xyz = attacked[:, :3].astype(np.float32)
        if self.mode == "add":
            places = xyz[1 : 1 + len(xyz) - len(self.xyz)]
            return Change(np.zeros(len(places), int), places)
        if self.mode == "move":
            sources = np.flatnonzero((xyz != self.xyz).any(1))
            return Change(sources, xyz[sources])
        sources = np.flatnonzero(KDTree(xyz).query(self.xyz)[0] > 0)
        return Change(sources, self.xyz[sources])

    def applied(self, change: Change) -> np.ndarray:
        if self.mode == "drop":
            return np.delete(self.points, change.sources, 0)
        if self.mode == "move":
            moved = self.points.copy()
            moved[change.sources, :3] = change.places
            return moved
        extra = self.points[self._tree.query(change.places)[1], 3:]
        return np.concatenate([self.points[:1], np.hstack([change.places, extra]), self.points[1:]])

    def split(self, values: np.ndarray, change: Change) -> tuple[np.ndarray, np.ndarray]:
        """`values` on `applied(change)`, as those on the clean points and those on the changed ones."""
        if self.mode == "add":
            added = np.arange(1, 1 + len(change.sources))
            return np.delete(values, added, 0), values[added]
        on_clean = np.zeros_like(self.xyz)
        stays = np.delete(np.arange(len(self.xyz)), change.sources)
        on_clean[stays] = values[stays] if self.mode == "move" else values
        return on_clean, values[change.sources] if self.mode == "move" else on_clean[change.sources]

    def within(self, change: Change, radius: float) -> Change:
        """`change`, with its points pulled in. A point that cannot be dropped stays."""
        if self.mode == "drop":
            return change.without(np.flatnonzero(self._holes(change) > radius))
        anchors = self.xyz[change.sources if self.tethered else self._tree.query(change.places)[1]]
        if self.mode == "move":  # a point that would leave too wide a hole has to stay near it
            anchors = np.where(self._holes(change)[:, None] > radius, self.xyz[change.sources], anchors)
        offsets = change.places - anchors
        lengths = np.linalg.norm(offsets, axis=1, keepdims=True)
        pulled = anchors + offsets * (_INSIDE * radius / lengths.clip(1e-30))
        return Change(
            change.sources, np.where(lengths > radius, pulled, change.places).astype(self.xyz.dtype)
        )

    def reach(self, change: Change) -> float:
        """A radius that `change` keeps to."""
        if self.mode == "drop":
            return float(self._holes(change).max(initial=0))
        own = np.linalg.norm(change.places - self.xyz[change.sources], axis=1)
        nearest = self._tree.query(change.places)[0]
        if self.mode == "move":
            nearest = own if self.tethered else np.maximum(nearest, np.minimum(own, self._holes(change)))
        return float(nearest.max(initial=0))

    def _holes(self, change: Change) -> np.ndarray:
        """(K,): from each source to the nearest clean point that stays."""
        leaves = np.zeros(len(self.xyz), bool)
        leaves[change.sources] = True
        holes = np.where(leaves[self.neighbours[change.sources]], np.inf, self.gaps[change.sources]).min(1)
        if (wide := np.isinf(holes)).any() and not leaves.all():
            holes[wide] = KDTree(self.xyz[~leaves]).query(self.xyz[change.sources[wide]])[0]
        return holes
