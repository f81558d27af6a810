"""A clean cloud beside what an attack made of it."""

from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from pcrobust.geometry.frame import centre_and_radius
from pcrobust.geometry.matching import match_rows


class CloudPair:
    """What a metric measures. Coordinates and distances are in the clean cloud's unit frame."""

    def __init__(self, clean: np.ndarray, attacked: np.ndarray, rows_correspond: bool) -> None:
        self._clean, self._attacked, self._rows_correspond = clean[:, :3], attacked[:, :3], rows_correspond
        self._extra = clean[:, 3:]
        self._centre, self.radius = centre_and_radius(clean)
        matches = match_rows(clean, attacked)
        self._arrived = self._attacked[matches < 0]
        self._left = np.delete(self._clean, matches[matches >= 0], axis=0)
        self.added, self.removed = len(self._arrived), len(self._left)

    @cached_property
    def clean(self) -> np.ndarray:
        """(n, 3)."""
        return self._framed(self._clean)

    @cached_property
    def attacked(self) -> np.ndarray:
        """(m, 3)."""
        return self._framed(self._attacked)

    @property
    def clean_extra(self) -> np.ndarray:
        """(n, C): the clean cloud's other channels, such as its normals."""
        return self._extra

    @property
    def arrived(self) -> np.ndarray:
        """(added, 3): the points that are new."""
        return self._framed(self._arrived)

    @property
    def left(self) -> np.ndarray:
        """(removed, 3): the clean points that are gone."""
        return self._framed(self._left)

    @cached_property
    def sources(self) -> np.ndarray:
        """(m,): each attacked point's clean row: its own where points were moved, or else the nearest."""
        if self._rows_correspond:
            return np.arange(len(self._clean))
        return np.asarray(KDTree(self._clean).query(self._attacked)[1])

    @cached_property
    def outward(self) -> np.ndarray:
        """For each point that is new, its distance from the clean cloud."""
        return _distances(self._arrived, self._clean) / self.radius

    @cached_property
    def inward(self) -> np.ndarray:
        """For each clean point that is gone, its distance from the attacked cloud."""
        return _distances(self._left, self._attacked) / self.radius

    @property
    def hausdorff(self) -> float:
        """The largest of `outward` and `inward`."""
        return float(max(self.outward.max(initial=0), self.inward.max(initial=0)))

    @cached_property
    def moves(self) -> np.ndarray:
        """(m, 3): from each attacked point's source to it."""
        return (self._attacked.astype(np.float64) - self._clean[self.sources]) / self.radius

    @property
    def displacement(self) -> float:
        """The longest move of a point or, where points were added, the largest of `outward`."""
        lengths = np.linalg.norm(self.moves, axis=1) if self._rows_correspond else self.outward
        return float(lengths.max(initial=0))

    @property
    def linf(self) -> float:
        """The largest coordinate of `moves`."""
        return float(np.abs(self.moves).max())

    @property
    def l2(self) -> float:
        """The norm of all `moves` together."""
        return float(np.linalg.norm(self.moves))

    def _framed(self, points: np.ndarray) -> np.ndarray:
        return (points - self._centre) / self.radius


def _distances(points: np.ndarray, cloud: np.ndarray) -> np.ndarray:
    return KDTree(cloud).query(points)[0] if len(points) else np.zeros(0)
