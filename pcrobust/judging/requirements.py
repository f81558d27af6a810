"""A suite's `require`, tested against the cautious end of each figure's interval."""

import math
from collections.abc import Iterator
from typing import Self

import numpy as np
from pydantic import NonNegativeFloat, model_validator

from pcrobust.judging.intervals import median_interval
from pcrobust.judging.referee import Records, points_to_break
from pcrobust.judging.summary import summarise
from pcrobust.settings import Settings


class Bounds(Settings):
    min: NonNegativeFloat | None = None
    max: NonNegativeFloat | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give min, max or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max")
        return self

    def contain(self, low: float, high: float) -> bool:
        return low >= (self.min or 0) and high <= (math.inf if self.max is None else self.max)

    @property
    def label(self) -> str:
        return " and ".join(f"{name} {value:g}" for name, value in self if value is not None)


class Requirements(Settings):
    clean_accuracy: Bounds | None = None
    robust_accuracy: Bounds | None = None
    median_points: Bounds | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name, bounds in self.stated():
            if name != "median_points" and max(bounds.min or 0, bounds.max or 0) > 1:
                raise ValueError(f"{name} is a fraction: write 0.5 for 50%")
        return self

    def stated(self) -> Iterator[tuple[str, Bounds]]:
        return ((name, bounds) for name, bounds in self if bounds is not None)


def check_requirement(figure: str, bounds: Bounds, records: Records | None) -> tuple[bool, str]:
    """Whether it holds on `records` (None if a cell did not run), and why."""
    if records is None:
        return False, "a cell did not run"
    if not records["attacked"].any():
        return False, "no cloud was attacked, because the model gets every clean cloud wrong"
    if figure == "median_points":
        points = points_to_break(records)[records["attacked"]]
        value, (low, high) = float(np.median(points)), median_interval(points)
    else:
        figures = summarise(records)
        value, (low, high) = figures[figure], figures[f"{figure}_interval"]
    passed = bounds.contain(low, high)
    hint = "; more clouds are needed to show it" if not passed and bounds.contain(value, value) else ""
    return passed, f"measured {value:.3g}, 95% interval {low:.3g} to {high:.3g}{hint}"
