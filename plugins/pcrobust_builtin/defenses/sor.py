"""Statistical outlier removal."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from pydantic import Field, NonNegativeFloat

from pcrobust import Classifier, Clouds, Defense, preprocess
from pcrobust.attacks import neighbour_distances


class Preset(NamedTuple):
    neighbours: int
    deviations: float
    power: int  # of the distances
    correction: int  # 1 for the sample's standard deviation, 0 for the population's


PRESETS = {"if_defense": Preset(2, 1.1, 2, 1), "liu": Preset(10, 1.0, 1, 0)}


class OutlierRemoval(Defense):
    """Drops the points that are unusually far from their nearest neighbours."""

    name = "sor"

    preset: Literal["if_defense", "liu"] = "if_defense"
    """IF-Defense's 2 neighbours, 1.1 deviations and squared distances; or Liu et al.'s 10, 1 and plain."""
    neighbours: int | None = Field(None, ge=1, le=256)
    """How many nearest other points to average over. Default: the preset's."""
    deviations: NonNegativeFloat | None = None
    """How far above the cloud's mean a point may be, in standard deviations. Default: the preset's."""

    def defend(self, model: Classifier) -> Classifier:
        defended = preprocess(model, self.cleaner(), random=False)
        defended.inlier_group = 1 + (self.neighbours or PRESETS[self.preset].neighbours)
        return defended

    def cleaner(self) -> Callable[[Clouds], Clouds]:
        return self.inliers

    def inliers(self, clouds: Clouds) -> Clouds:
        preset, mask, sizes = PRESETS[self.preset], clouds.mask, clouds.lengths[:, None]
        distances = neighbour_distances(clouds, self.neighbours or preset.neighbours)
        isolation = distances.double().pow(preset.power).mean(2) * mask
        mean = isolation.sum(1, keepdim=True) / sizes
        squares = ((isolation - mean) * mask).square().sum(1, keepdim=True)
        spread = (squares / (sizes - preset.correction).clamp(min=1)).sqrt()
        deviations = preset.deviations if self.deviations is None else self.deviations
        # On an even grid the spread is rounding alone, which must not decide.
        return clouds.keep(isolation <= mean * (1 + 1e-5) + deviations * spread)
