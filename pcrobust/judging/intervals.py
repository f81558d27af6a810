"""95% confidence intervals."""

import math
from statistics import NormalDist

import numpy as np
from scipy.special import bdtr, stdtrit

_TAIL = 0.025
_Z = NormalDist().inv_cdf(1 - _TAIL)


def wilson_interval(hits: int, total: int) -> tuple[float, float]:
    centre = (hits + _Z**2 / 2) / (total + _Z**2)
    half = _Z * math.sqrt(hits * (total - hits) / total + _Z**2 / 4) / (total + _Z**2)
    return 0.0 if hits == 0 else centre - half, 1.0 if hits == total else centre + half


def paired_interval(gained: int, lost: int, total: int) -> tuple[float, float]:
    """For the change in a rate on the same cases (Bonett and Price, 2012)."""
    up, down = (gained + 1) / (total + 2), (lost + 1) / (total + 2)
    half = _Z * math.sqrt((up + down - (up - down) ** 2) / (total + 2))
    return max(-1.0, up - down - half), min(1.0, up - down + half)


def mean_interval(values: np.ndarray) -> tuple[float, float]:
    """Student's, for two or more values. A few very large ones make it too narrow."""
    half = stdtrit(len(values) - 1, 1 - _TAIL) * values.std(ddof=1) / math.sqrt(len(values))
    return max(0.0 if values.min() >= 0 else -math.inf, float(values.mean() - half)), float(
        values.mean() + half
    )


def median_interval(values: np.ndarray) -> tuple[float, float]:
    """From order statistics, so infinite values are welcome. Fewer than 6 values bound nothing."""
    ordered = np.sort(values)
    rank = int((bdtr(np.arange(len(values)), len(values), 0.5) <= _TAIL).sum())
    return (float(ordered[rank - 1]), float(ordered[-rank])) if rank else (0.0, math.inf)
