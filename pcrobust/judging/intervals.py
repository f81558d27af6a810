"""95% confidence intervals."""

import math
from statistics import NormalDist

import numpy as np
from scipy.special import bdtr, betainc, stdtrit

_TAIL = 0.025
_Z = NormalDist().inv_cdf(1 - _TAIL)


def wilson_interval(hits: float, total: float) -> tuple[float, float]:
    centre = (hits + _Z**2 / 2) / (total + _Z**2)
    half = _Z * math.sqrt(hits * (total - hits) / total + _Z**2 / 4) / (total + _Z**2)
    return 0.0 if hits == 0 else centre - half, 1.0 if hits == total else centre + half


def paired_interval(gained: float, lost: float, total: int) -> tuple[float, float]:
    """For the change in a rate on the same cases (Bonett and Price, 2012)."""
    up, down = (gained + 1) / (total + 2), (lost + 1) / (total + 2)
    half = _Z * math.sqrt((up + down - (up - down) ** 2) / (total + 2))
    return max(-1.0, up - down - half), min(1.0, up - down + half)


def sign_test(gained: float, lost: float) -> float:
    """The chance of a split at least this uneven, if gains and losses were equally likely."""
    fewer, more = sorted((gained, lost))
    return min(1.0, 2 * float(betainc(more, fewer + 1, 0.5))) if more else 1.0


def class_mean_interval(mean: float, sizes: np.ndarray) -> tuple[float, float]:
    """For the mean of the rates in classes of these sizes: Wilson's, at Kish's effective number of cases."""
    total = float(len(sizes) ** 2 / (1 / sizes).sum())
    return wilson_interval(mean * total, total)


def mean_interval(values: np.ndarray, least: float = 0, most: float = math.inf) -> tuple[float, float]:
    """Student's, for two or more values. A few very large ones make it too narrow.

    It is cut at `least` and `most`, the range of such values. A figure that has negative ones has no least.
    """
    half = stdtrit(len(values) - 1, 1 - _TAIL) * values.std(ddof=1) / math.sqrt(len(values))
    mean = float(values.mean())
    low = max(least if values.min() >= 0 else -math.inf, mean - half)
    # Rounding can put the mean itself just outside the range.
    return float(min(low, mean)), float(max(min(most, mean + half), mean))


def median_interval(values: np.ndarray) -> tuple[float, float]:
    """From order statistics, so infinite values are welcome. Fewer than 6 values bound nothing."""
    ordered = np.sort(values)
    rank = int((bdtr(np.arange(len(values)), len(values), 0.5) <= _TAIL).sum())
    return (float(ordered[rank - 1]), float(ordered[-rank])) if rank else (0.0, math.inf)
