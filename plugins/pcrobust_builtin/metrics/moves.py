"""How far the points went. An added point counts as moved from the nearest clean one."""

import numpy as np
import scipy

from pcrobust import CloudPair, InputError, Metric

MOST_MATCHED = 4096  # the matching's time grows with the cube


class L2(Metric):
    """The Euclidean norm of all moves together."""

    name = "l2"
    header = "L2"
    unit = "radii"

    def measure(self, pair: CloudPair) -> float:
        return pair.l2


class Linf(Metric):
    """The largest move along one axis."""

    name = "linf"
    header = "Linf"
    unit = "radii"

    def measure(self, pair: CloudPair) -> float:
        return pair.linf


class EMD(Metric):
    """The earth mover's distance: the mean distance between partners in the best one-to-one matching."""

    name = "emd"
    header = "EMD"
    unit = "radii"
    scale = 1e2

    def measure(self, pair: CloudPair) -> float:
        if min(pair.added, pair.removed) > MOST_MATCHED:
            raise InputError(f"emd matches at most {MOST_MATCHED:,} moved points, not {pair.added:,}")
        # A point that stayed is best matched with itself, by the triangle inequality.
        costs = scipy.spatial.distance.cdist(pair.arrived, pair.left)
        new, gone = scipy.optimize.linear_sum_assignment(costs)
        surplus = np.delete(pair.outward, new).sum() + np.delete(pair.inward, gone).sum()
        return float(costs[new, gone].sum() + surplus) / max(len(pair.clean), len(pair.attacked))
