"""What a suite may `require`. One that no model could fail is refused."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from pydantic import Field, NonNegativeFloat, model_validator

from pcrobust.errors import InputError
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
    max_drop: float = Field(0.05, ge=0, lt=1)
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
            if bounds.contain(*((1, math.inf) if name == "median_points" else (0, 1))):
                raise ValueError(f"{name} {bounds.label} holds for every model, so it could never fail")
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

    @property
    def needs_attacks(self) -> bool:
        return bool(self.robust_accuracy or self.median_points or self.baseline)
