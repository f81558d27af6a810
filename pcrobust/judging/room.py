"""Whether a threat leaves an attacker any room. Under one that does not, every model looks robust."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from pcrobust.geometry.frame import to_unit_ball
from pcrobust.threat import Threat

LEAST_RADIUS = 1e-3
_SAMPLED_CLOUDS = 32


def lack_of_room(threat: Threat, clouds: Sequence[np.ndarray]) -> str | None:
    """Why the threat allows almost no change to these clouds, if it does not."""
    if min(threat.radius or math.inf, math.radians(threat.angle or 180)) < LEAST_RADIUS:
        return f"no point can move by even {LEAST_RADIUS:g} of a cloud's radius"
    if threat.mode != "drop" or not threat.radius:
        return None
    sample = clouds[:: max(1, len(clouds) // _SAMPLED_CLOUDS)]
    size = float(np.median(list(map(len, sample))))
    enough = min(threat.points / 2, size / 3) if threat.points else size / 10
    room = float(np.median([_droppable(cloud, threat.radius, enough) for cloud in sample]))
    if room >= enough:
        return None
    return f"a typical cloud can lose only about {room:.0f} points before a hole is wider than the radius"


def _droppable(cloud: np.ndarray, radius: float, enough: float) -> int:
    """Each point that stays lets those near it go. Counting stops at `enough`."""
    xyz = to_unit_ball(cloud)[:, :3]
    tree, decided, dropped = KDTree(xyz), np.zeros(len(xyz), bool), 0
    for row in range(len(xyz)):
        if not decided[row] and dropped < enough:
            near = tree.query_ball_point(xyz[row], radius)
            dropped += int((~decided[near]).sum()) - 1
            decided[near] = True
    return dropped
