"""How many of the points that an attack chose are the model's critical points."""

import numpy as np
from scipy.spatial import KDTree

from pcrobust.geometry.matching import match_rows
from pcrobust.threat import Mode

NEAR = 5  # a point is near a critical point if it is among that point's nearest, the point itself included
OVERLAPS = ("critical_share", "near_critical_share", "critical_chance", "near_critical_chance")


def critical_overlap(clean: np.ndarray, changed: np.ndarray, critical: np.ndarray, mode: Mode) -> list[float]:
    """`OVERLAPS` for one cloud: among its chosen points (NaN if there are none), then among all its points.

    The chosen points are those moved or dropped, or the clean points nearest to those added.
    """
    tree, matches = KDTree(clean[:, :3]), match_rows(clean, changed)
    near = critical.copy()
    near[tree.query(clean[critical, :3], min(NEAR, len(clean)))[1]] = True
    if mode == "add":
        chosen = tree.query(changed[matches < 0, :3])[1]
    else:
        chosen = np.setdiff1d(np.arange(len(clean)), matches)
    shares = [flags[chosen].mean() if len(chosen) else np.nan for flags in (critical, near)]
    return [*shares, critical.mean(), near.mean()]
