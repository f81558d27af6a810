"""A suite's `require`, tested against the cautious end of each figure's interval."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import Field, NonNegativeFloat, model_validator

from pcrobust.errors import InputError
from pcrobust.judging.intervals import median_interval, paired_interval
from pcrobust.judging.referee import Records, points_to_break, stays_right
from pcrobust.results.figures import summarise
from pcrobust.support.settings import Settings
from pcrobust.threat import POINT_MODES, Threat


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


class Baseline(Settings):
    path: Path
    """The output folder of an earlier run of the same suite."""
    max_drop: float = Field(0.05, ge=0, le=1)
    """How far robust accuracy may fall below that run's."""


class Requirements(Settings):
    clean_accuracy: Bounds | None = None
    robust_accuracy: Bounds | None = None
    median_points: Bounds | None = None
    baseline: Baseline | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name, bounds in self.stated():
            if name != "median_points" and max(bounds.min or 0, bounds.max or 0) > 1:
                raise ValueError(f"{name} is a fraction: write 0.5 for 50%")
        return self

    def stated(self) -> Iterator[tuple[str, Bounds]]:
        return ((name, bounds) for name, bounds in self if isinstance(bounds, Bounds))

    def check_threat(self, threat: Threat) -> None:
        if (self.robust_accuracy or self.baseline) and threat.unbounded:
            raise InputError(
                "robust_accuracy cannot be required without a limit: set points, radius or angle"
            )
        if self.median_points and threat.mode not in POINT_MODES:
            raise InputError(f"median_points says nothing in {threat.mode} mode")

    def verdicts(self, records: Records | None, no_gradients: bool) -> dict[str, tuple[bool, str]]:
        """For each but the baseline, whether it holds on `records` (None if a cell did not run), and why."""
        return {
            f"{figure} {bounds.label}": _check_figure(figure, bounds, records, no_gradients)
            for figure, bounds in self.stated()
        }

    @property
    def needs_attacks(self) -> bool:
        return bool(self.robust_accuracy or self.median_points or self.baseline)


def _check_figure(
    figure: str, bounds: Bounds, records: Records | None, no_gradients: bool
) -> tuple[bool, str]:
    if reason := _obstacle(records, no_gradients and figure != "clean_accuracy"):
        return False, reason
    assert records
    if figure == "median_points":
        points = points_to_break(records)[records["attacked"]]
        value, (low, high) = float(np.median(points)), median_interval(points)
    else:
        figures = summarise(records, Threat())
        value, (low, high) = figures[figure], figures[f"{figure}_interval"]
    return _verdict(bounds.contain, value, low, high)


def check_baseline(
    baseline: Baseline, before: Records, records: Records | None, no_gradients: bool
) -> tuple[bool, str]:
    """Whether robust accuracy has kept up with `before`, which holds the same clouds."""
    if reason := _obstacle(records, no_gradients):
        return False, reason
    assert records
    was, now = (stays_right(part)[np.argsort(part["id"])] for part in (before, records))
    gained, lost = int((now & ~was).sum()), int((was & ~now).sum())
    interval = paired_interval(gained, lost, len(now))
    passed, reason = _verdict(lambda low, _: low >= -baseline.max_drop, (gained - lost) / len(now), *interval)
    return passed, f"{lost} clouds lost and {gained} gained; the change {reason}"


def _obstacle(records: Records | None, no_gradients: bool) -> str | None:
    if records is None:
        return "a cell did not run"
    if not records["attacked"].any():
        return "no cloud was attacked, because the model gets every clean cloud wrong"
    if no_gradients:
        return (
            "the model gave no gradients, and a gradient-free search is too weak to show robustness; "
            "attack a differentiable form of it, or name random_search alone to accept that"
        )
    return None


def _verdict(
    holds: Callable[[float, float], bool], value: float, low: float, high: float
) -> tuple[bool, str]:
    hint = "; more clouds are needed to show it" if holds(value, value) and not holds(low, high) else ""
    return holds(low, high), f"measured {value:.3g}, 95% interval {low:.3g} to {high:.3g}{hint}"
