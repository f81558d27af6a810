"""How datasets bring a cloud to its number of points."""

import numpy as np

from pcrobust.data import MAX_POINTS, derive_seed, farthest_thinned, thinned

_CANDIDATES = 10  # per point that is kept


def candidates(points: int, sampling: str, default: str) -> int:
    """How many points to read by the `default` rule, for `sampling` to choose from."""
    return points if sampling == default else min(_CANDIDATES * points, MAX_POINTS)


def sampled(cloud: np.ndarray, points: int | None, sampling: str, name: str) -> np.ndarray:
    """At most that many points. A random choice depends on the cloud's `name` alone."""
    if sampling == "random":
        return thinned(cloud, points, np.random.default_rng(derive_seed(name)))
    return farthest_thinned(cloud, points) if sampling == "farthest" else cloud[:points]
