"""The distances of Kim et al.'s tables, and the longest move."""

import numpy as np

from pcrobust import CloudPair, Metric


class ChamferSq(Metric):
    """The mean squared distance from each point to the other cloud, in the direction where it is larger."""

    name = "chamfer_sq"
    header = "Chamfer"
    unit = "radii"
    squared = True
    scale = 1e4
    always = True

    def measure(self, pair: CloudPair) -> float:
        return max(
            np.square(pair.outward).sum() / len(pair.attacked), np.square(pair.inward).sum() / len(pair.clean)
        )


class HausdorffSq(Metric):
    """The largest squared distance from a point of either cloud to the other cloud."""

    name = "hausdorff_sq"
    header = "Hausdorff"
    unit = "radii"
    squared = True
    scale = 1e2
    always = True

    def measure(self, pair: CloudPair) -> float:
        return pair.hausdorff**2


class Displacement(Metric):
    """The longest move of a point. For an added point, its distance from the clean cloud."""

    name = "displacement"
    unit = "radii"
    always = True

    def measure(self, pair: CloudPair) -> float:
        return pair.displacement
